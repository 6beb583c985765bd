"""Pausing one job name while the rest of its queue runs."""

import pytest

from queuecore import LimitExceeded, ops
from queuecore.model.groups import MAX_PAUSED_NAMES
from queuecore.ops.consume.claims import exchange
from queuecore.ops.manage.groups import resume_job_name
from tests.queuecore.ops.helpers import claim, event_names, finish_all, nonzero_counts
from tests.support.groups import group_keys


def add(queue, names, **options):
    return queue.add_bulk([{"name": name, **options} for name in names])


def claim_ids(queue):
    """As a worker does, it claims again at once while Redis says that there is more to look at."""
    ids = []
    while True:
        reply = ops.run(queue, exchange, [], 500, 30_000, "test")
        ids += [int(job.id) for job in reply.jobs]
        if not reply.jobs and reply.wait_ms != 0:
            return ids


def begin_resume(queue, name):
    def first_call_only():
        yield next(resume_job_name(ops.ref(queue), name))

    ops.client(queue).run(first_call_only())


every_kind = pytest.mark.parametrize(
    "options", [{}, {"priority": 3}, {"group": "a"}, {"group": "a", "priority": 3}]
)


@every_kind
def test_its_jobs_wait_in_order_without_a_bounce(queue, raw, options):
    add(queue, "xyxy", **options)
    assert queue.pause_job_name("x")
    assert not queue.pause_job_name("x")
    assert queue.get_job("1").held_reason == "Jobs named 'x' are paused."
    assert finish_all(queue) == ["y", "y"]
    assert claim(queue) == []
    add(queue, "xy", **options)
    waiting = queue.list_jobs("ready").items
    assert {job.id for job in waiting if job.held_reason} == {"1", "3", "5"}
    assert {job.attempts_started for job in waiting} == {0}
    assert nonzero_counts(queue) == {waiting[0].state: 4, "completed": 2}
    assert event_names(queue).count("waiting") == 6
    assert list(queue.status().paused_job_names) == list(queue.get_paused_job_names()) == ["x"]
    assert queue.resume_job_name("x")
    assert claim_ids(queue) == [1, 3, 5, 6]


def test_a_resumed_queue_is_as_it_was(queue, raw):
    queue.pause_job_name("x")
    add(queue, "xy")
    finish_all(queue)
    queue.resume_job_name("x")
    assert group_keys(raw, queue) == set()
    assert not raw.hexists(ops.ref(queue).meta, "ext.groups")
    assert "ext.line" not in queue.get_job("1").fields


def test_it_gives_no_meaning_to_another_clients_group_option(queue, node):
    queue.pause_job_name("x")
    node.queue(queue.name).add("y", {}, {"group": "their own"})
    assert (len(claim(queue)), queue.get_groups()) == (1, [])


def test_a_long_backlog_is_passed_and_returns_in_order_even_if_the_client_dies(queue):
    queue.pause_job_name("x")
    add(queue, "x" * 1700 + "y")
    assert claim_ids(queue) == [1701]
    add(queue, "y")

    begin_resume(queue, "x")
    assert queue.get_paused_job_names() == {}
    assert claim_ids(queue) == [*range(1, 1701), 1702]


@every_kind
def test_jobs_start_in_order_while_a_backlog_returns(queue, raw, options):
    queue.pause_job_name("x")
    add(queue, "x" * 1100, **options)
    assert claim_ids(queue) == []
    add(queue, "x", **options)
    other = queue.add("x", group="other")
    begin_resume(queue, "x")
    first = [int(job.id) for job in claim(queue, 4)]
    assert sorted(first) == [1, 2, 3, int(other.id)]
    assert claim_ids(queue) == [*range(4, 1102)]


def test_it_holds_an_ordered_group_at_that_job(queue):
    queue.set_group_limits(ordered=True)
    queue.pause_job_name("x")
    add(queue, "yxy", group="a")
    assert finish_all(queue) == ["y"]
    assert queue.get_job("3").held_reason == "The group 'a' is ordered, and waits for job 2."
    queue.resume_job_name("x")
    assert finish_all(queue) == ["x", "y"]


@pytest.mark.parametrize("options", [{}, {"group": "a"}])
def test_parked_jobs_take_every_action(queue, raw, options):
    queue.pause_job_name("x")
    add(queue, "xxxxx", **options)
    assert claim(queue) == []
    queue.cancel_job("1")
    queue.remove_job("2")
    queue.reschedule_job("3", delay=60)
    queue.change_priority("4", 2)
    assert claim(queue) == []
    assert nonzero_counts(queue) == {"cancelled": 1, "delayed": 1, "prioritized": 1, "waiting": 1}
    assert queue.drain(delayed=True) == 3
    queue.resume_job_name("x")
    assert (claim(queue), group_keys(raw, queue)) == ([], set())


def test_only_so_many_names_can_be_paused(queue):
    for number in range(MAX_PAUSED_NAMES):
        queue.pause_job_name(str(number))
    with pytest.raises(LimitExceeded, match="100 paused job names"):
        queue.pause_job_name("one more")
    assert len(queue.get_paused_job_names()) == MAX_PAUSED_NAMES
