"""Groups: turns and limits, driven by hand as a worker would."""

import re
import time
import uuid
from datetime import timedelta

import pytest

from queuecore import GroupLimits, InvalidInput, QueueFull, RateLimit, WrongState, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from queuecore.ops.inspect.listing import cursor_after, list_ids
from queuecore.ops.manage.groups import set_group_limits
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    fail_next,
    fill,
    finish,
    finish_all,
    keys_of,
    nonzero_counts,
)
from tests.support import wait_until
from tests.support.groups import abandon, add, beat, group_keys, names


def test_groups_and_the_jobs_without_one_take_turns(queue):
    add(queue, "a1 a2 a3 b1 b2")
    fill(queue, 3)
    assert names(complete_next(queue) for _ in range(8)) == "a1 b1 0 a2 b2 1 a3 2"


def test_one_claim_goes_round_the_groups(queue):
    add(queue, "a1 a2 a3 b1 c1 c2")
    assert names(claim(queue, 10)) == "a1 b1 c1 a2 c2 a3"


def test_a_new_group_gets_the_next_free_slot(queue):
    fill(queue, 2000, group="noisy")
    claim(queue, 5)
    add(queue, "b1")
    assert names(claim(queue)) == "b1"


def test_a_group_that_keeps_coming_back_starves_nobody(queue):
    add(queue, "a1 a2 a3")
    served = []
    for number in range(6):
        if not queue.get_group("b").backlog:
            add(queue, f"b{number}")
        served.append(complete_next(queue).group)
    assert served == list("ababab")


def test_priority_orders_the_jobs_of_one_group_only(queue):
    add(queue, "a1", priority=5)
    add(queue, "b1", priority=900)
    add(queue, "a2 a3", priority=1)
    add(queue, "a4")
    add(queue, "a5", lifo=True)
    assert nonzero_counts(queue) == {"waiting": 2, "prioritized": 4}
    assert queue.get_counts_per_priority([0, 1, 900]) == {0: 2, 1: 2, 900: 1}
    assert names(claim(queue, 10)) == "a5 b1 a4 a2 a3 a1"


def test_concurrency_has_a_default_and_overrides_and_spares_ungrouped_jobs(queue):
    queue.set_group_limits(concurrency=1)
    queue.set_group_limits("b", concurrency=2)
    add(queue, "a1 a2 b1 b2 b3")
    fill(queue, 3)
    running = claim(queue, 10)
    assert names(running) == "a1 b1 0 b2 1 2"
    assert claim(queue, 10) == []
    assert queue.get_job("2").held_reason == (
        "The group 'a' runs as many jobs as its concurrency allows."
    )
    finish(queue, outcomes.completed(running[0], None))
    assert names(claim(queue, 10)) == "a2"
    queue.set_group_limits("b", concurrency=3)
    (last,) = claim(queue, 10)
    assert (last.name, last.attempts_started) == ("b3", 1)


def test_limits_are_changed_one_by_one(queue):
    assert queue.set_group_limits(concurrency=2, rate=(100, 60))
    assert queue.set_group_limits(ordered=True)
    assert not queue.set_group_limits(ordered=True)
    queue.set_group_limits("a", concurrency=10, max_size=5, ordered=False)
    queue.set_group_limits("a", concurrency=None)
    rate = RateLimit(100, timedelta(minutes=1))
    assert queue.get_group_limits() == GroupLimits(2, rate, ordered=True)
    assert queue.get_group_limits("a") == GroupLimits(max_size=5, ordered=False)
    assert queue.get_group("a").limits == GroupLimits(2, rate, 5, False)
    assert queue.remove_group_limits("a")
    assert queue.remove_group_limits()
    assert (queue.get_groups(), queue.get_group_limits()) == ([], GroupLimits())


@pytest.mark.parametrize(
    "limits",
    [
        {"concurrency": 0},
        {"concurrency": "2"},
        {"rate": 5},
        {"rate": (5, 0)},
        {"max_size": -1},
        {"ordered": 1},
        {"on_failure": "skip"},
        {"concurency": 1},
    ],
)
def test_a_wrong_limit_changes_nothing(queue, raw, limits):
    with pytest.raises(InvalidInput, match=next(iter(limits))):
        queue.set_group_limits("a", **limits)
    assert keys_of(raw, queue) == set()


def test_undoing_what_was_never_set_creates_no_queue(queue, raw):
    undone = queue.resume_group("a"), queue.remove_group_limits(), queue.resume_job_name("x")
    assert undone == (False, False, False)
    assert keys_of(raw, queue) == set()


def test_any_text_or_primary_key_names_a_group(queue, raw):
    key = uuid.uuid4()
    groups = ["a:b", "a%3Ab", "meta", "{x}", "ü\0/\\", '"group"', 7, key]
    queue.set_group_limits(concurrency=1)
    for group in groups * 2:
        queue.add("job", group=group, priority=1)
    assert all(key.count(":") == 1 for key in group_keys(raw, queue) - {"de"})
    assert [job.group for job in claim(queue, 50)] == list(map(str, groups))
    for wrong in ("", True, 1.5, ["a"]):
        with pytest.raises(InvalidInput, match="group"):
            queue.add("job", group=wrong)


WAYS_TO_BECOME_READY = {
    "due": lambda queue: (queue.add("a2", group="a", delay=0.001), time.sleep(0.005)),
    "promoted": lambda queue: queue.promote_job(queue.add("a2", group="a", delay=60).id),
    "all promoted": lambda queue: (queue.add("a2", group="a", delay=60), queue.promote_jobs()),
    "retried": lambda queue: queue.retry_job(queue.cancel_job(queue.add("a2", group="a").id).id),
    "reprioritized": lambda queue: queue.change_priority(queue.add("a2", group="a").id, 3),
    "released": lambda queue: (
        queue.add_flow({"name": "a2", "group": "a", "children": [{"name": "child"}]}),
        complete_next(queue),
    ),
    "scheduled": lambda queue: queue.upsert_job_scheduler("s", every=60, name="a2", group="a"),
}


@pytest.mark.parametrize("way", WAYS_TO_BECOME_READY)
def test_every_way_to_become_ready_goes_through_the_group(queue, way):
    queue.set_group_limits(concurrency=1)
    add(queue, "a1")
    (first,) = claim(queue)
    WAYS_TO_BECOME_READY[way](queue)
    assert claim(queue, 5) == []
    assert queue.get_group("a").backlog == 1
    finish(queue, outcomes.completed(first, None))
    assert names(claim(queue, 5)) == "a2"


def test_a_rate_holds_only_its_group_and_counts_retries(queue):
    queue.set_group_limits("a", rate=(2, 600))
    add(queue, "a1", attempts=5)
    fail_next(queue, retry_in_ms=0)
    fail_next(queue, retry_in_ms=0)
    add(queue, "b1 b2 b3")
    reply = ops.run(queue, exchange, [], 10, 30_000, "test")
    assert names(reply.jobs) == "b1 b2 b3"
    assert 500_000 < reply.wait_ms <= 600_000
    group = queue.get_group("a")
    assert (group.held_by, queue.status().held_groups) == ("rate", 1)
    assert group.held_until > group.oldest_ready_at
    queue.set_group_limits("a", rate=(2, 0.001))
    assert names(wait_until(lambda: claim(queue))) == "a1"


def test_a_window_outlasts_its_jobs_and_then_leaves_nothing(queue, raw):
    queue.set_group_limits(rate=(1, 600))
    add(queue, "a1")
    complete_next(queue)
    add(queue, "a2")
    assert claim(queue) == []
    queue.set_group_limits(rate=(1, 0.05))
    wait_until(lambda: finish_all(queue))
    wait_until(lambda: beat(queue) and not group_keys(raw, queue))


def test_rate_limited_holds_only_the_jobs_group(queue):
    add(queue, "a1 a2")
    (job,) = claim(queue)
    finish(queue, outcomes.holding_group(job, 600_000))
    add(queue, "b1")
    assert names(claim(queue, 5)) == "b1"
    assert queue.get_group("a").held_by == "rate_limited"
    assert queue.status().rate_limited_for is None
    assert queue.resume_group("a")
    assert names(claim(queue, 5)) == "a1 a2"


def test_the_queues_own_limits_hold_too(queue):
    add(queue, "a1 a2 b1 b2")
    queue.pause()
    assert claim(queue, 5) == []
    queue.resume()
    queue.set_global_concurrency(1)
    assert names(claim(queue, 5)) == "a1"
    queue.remove_global_concurrency()
    queue.set_global_rate_limit(2, 600)
    assert names(claim(queue, 5)) == "b1 a2"
    assert claim(queue, 5) == []


def test_a_paused_group_waits_and_says_so(queue):
    assert queue.pause_group("a")
    assert not queue.pause_group("a")
    add(queue, "a1 b1 a2")
    assert finish_all(queue) == ["b1"]
    assert queue.get_job("1").held_reason == "The group 'a' is paused."
    assert queue.resume_group("a")
    assert queue.get_job("1").held_reason is None
    assert finish_all(queue) == ["a1", "a2"]


def test_a_slot_follows_its_lease(queue, raw):
    queue.set_group_limits(concurrency=1)
    add(queue, "a1 a2")
    (lost,) = claim(queue)
    abandon(raw, queue, lost)
    assert claim(queue) == []
    assert queue.recover().requeued == [lost.id]
    (again,) = claim(queue, 5)
    assert finish(queue, outcomes.completed(lost, None)) == {lost.id: "lost"}
    assert (again.name, claim(queue)) == ("a1", [])
    queue.cancel_job(again.id)
    assert claim(queue) == []
    queue.resume_group("a")  # Ends the wait for its handler to stop.
    assert names(claim(queue, 5)) == "a2"


def test_a_slot_comes_back_when_its_jobs_record_has_vanished(queue, raw):
    queue.set_group_limits(concurrency=1)
    add(queue, "a1 a2")
    (job,) = claim(queue)
    raw.delete(ops.ref(queue).key(job.id))
    abandon(raw, queue, job)
    queue.recover()
    assert beat(queue).claim_in_ms == 0
    assert names(claim(queue, 5)) == "a2"


def test_a_delayed_job_does_not_put_off_the_end_of_a_window(queue):
    queue.set_group_limits(rate=(1, 60))
    add(queue, "a1 a2")
    queue.add("later", delay=3600)
    assert ops.run(queue, exchange, [], 5, 30_000, "test").wait_ms <= 60_000
    assert 0 < beat(queue).claim_in_ms <= 60_000


def test_a_flow_meets_the_group_limits_of_each_queue(queue, connection):
    other = connection.queue("other")
    other.set_group_limits(rate=(2, 600))
    children = [
        {"name": str(n), "queue": "other", "group": "a", "priority": 3 - n} for n in range(3)
    ]
    queue.add_flow({"name": "parent", "group": "a", "children": children})
    assert finish_all(other) == ["2", "1"]
    assert queue.get_group("a").deferred == 1


def test_retry_all_takes_more_grouped_jobs_than_one_slice(queue):
    fill(queue, 700, group="a")
    finish_all(queue, failing=True)
    assert (queue.retry_jobs(), queue.get_group("a").backlog) == (700, 700)


def test_a_duplicate_joins_no_group_and_a_held_one_keeps_its_own(queue):
    rule = {"id": "x", "keep_last_if_active": True}
    add(queue, "a1 b1", deduplication=rule)
    assert [group.name for group in queue.get_groups()] == ["a"]
    (job,) = claim(queue)
    add(queue, "c1", deduplication=rule)
    finish(queue, outcomes.completed(job, None))
    assert [(group.name, group.backlog) for group in queue.get_groups()] == [("c", 1)]


def test_a_schedule_can_move_to_another_group(queue):
    for group in ("a", "b"):
        queue.upsert_job_scheduler("s", every=3600, group=group)
    assert [(group.name, group.backlog) for group in queue.get_groups()] == [("b", 1)]
    complete_next(queue)
    assert [(group.name, group.deferred) for group in queue.get_groups()] == [("b", 1)]


def test_a_groups_size_counts_every_unfinished_job(queue):
    queue.set_group_limits(max_size=3)
    add(queue, "a1 a2")
    add(queue, "a3", delay=60)
    (job,) = claim(queue)
    with pytest.raises(QueueFull, match="The group 'a'") as full:
        add(queue, "b1 a4")
    assert (full.value.group, full.value.max_size, queue.get_group("b").backlog) == ("a", 3, 0)
    fill(queue, 5)
    finish(queue, outcomes.completed(job, None))
    add(queue, "a4")
    queue.remove_group_limits()
    queue.set_group_limits("b", max_size=1200)
    with pytest.raises(QueueFull):
        fill(queue, 1201, group="b")
    queue.set_max_size(8)
    with pytest.raises(QueueFull, match="holds 8"):
        add(queue, "c1")


def test_groups_are_listed_by_backlog_age_and_running_jobs(queue):
    add(queue, "c1 c2")
    claim(queue, 2)
    add(queue, "a1 b1 b2 b3 c3 c4")

    def order(sort, **page):
        return "".join(group.name for group in queue.get_groups(sort, **page))

    assert [order("backlog"), order("age"), order("running")] == ["bca", "abc", "cab"]
    assert (order("backlog", offset=1, limit=1), order("blocked")) == ("c", "")
    status = queue.status()
    assert (status.groups, status.held_groups) == (3, 0)
    assert status.oldest_ready_at == queue.get_job("3").created_at
    with pytest.raises(InvalidInput, match="sort"):
        queue.get_groups("records")


@pytest.mark.parametrize("priority", [0, 4])
@pytest.mark.parametrize("size", [1, 3, 4, 50])
def test_grouped_jobs_are_in_every_listing(queue, priority, size):
    state = "prioritized" if priority else "waiting"
    jobs = fill(queue, 4, priority=priority) + add(queue, "a1 b1 a2 c1 a3", priority=priority)
    ids = [job.id for job in jobs]
    for name in (state, "ready"):
        listed, cursor = [], None
        while cursor != "":
            page = queue.list_jobs(name, cursor, size)
            listed, cursor = listed + [job.id for job in page.items], page.next or ""
        assert listed == ids
    assert [job.id for job in queue.get_jobs(state, 2, 6, ascending=True)] == ids[2:7]
    assert [job.id for job in queue.get_jobs(state, 2, 6)] == ids[::-1][2:7]
    page = ops.run(queue, list_ids, state, None, size)
    for count in range(1, len(page.items) + 1):
        cursor = ops.run(queue, cursor_after, state, page, count)
        assert ops.run(queue, list_ids, state, cursor).items == ids[count:]


@pytest.mark.parametrize(
    "empty",
    [
        finish_all,
        lambda queue: finish_all(queue, failing=True),
        lambda queue: queue.drain(),
        lambda queue: queue.clean("ready"),
        lambda queue: queue.change_jobs("cancel", ["1", "2", "3"]),
        lambda queue: queue.change_jobs("delete", ["1", "2", "3"]),
    ],
)
def test_an_empty_group_leaves_nothing(queue, raw, empty):
    queue.set_group_limits(concurrency=5)
    add(queue, "a1 b1")
    add(queue, "a2", priority=2)
    empty(queue)
    assert (group_keys(raw, queue), queue.counts()["waiting"]) == (set(), 0)


def test_a_queue_without_groups_touches_none_of_their_keys(queue, raw):
    with raw.monitor() as monitor:
        fill(queue, 3, attempts=2)
        queue.add("later", delay=0.001, priority=1)
        fail_next(queue, retry_in_ms=0)
        finish_all(queue)
        raw.echo("done")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO done"))
    assert any(command.startswith("RPOP") for command in commands)
    assert not [one for one in commands if re.search("ext:(group|line|wait|prio)|ext.line", one)]


def test_obliterate_removes_every_key_of_groups(queue, raw):
    queue.set_group_limits(ordered=True, rate=(1, 600))
    queue.set_group_limits("z", concurrency=1)
    queue.pause_job_name("d1")
    add(queue, "a1 a2 b1 b2 c1 d1 e1", priority=1)
    add(queue, "f1", delay=60)
    fail_next(queue)
    complete_next(queue)
    claim(queue, 5)
    raw.delete(ops.ref(queue).key("2"), ops.ref(queue).key("8"))  # As BullMQ removes jobs.
    raw.zrem(ops.ref(queue).key("delayed"), "8")
    queue.obliterate(force=True)
    assert keys_of(raw, queue) == set()


def test_workers_complete_a_change_of_the_default_whose_client_died(queue):
    queue.set_group_limits(concurrency=1)
    queue.add_bulk([{"name": "job", "group": n // 2} for n in range(2000)])
    assert sum(len(claim(queue, 100)) for _ in range(11)) == 1000

    def first_call_only():
        yield next(set_group_limits(ops.ref(queue), concurrency=2))

    ops.client(queue).run(first_call_only())
    assert 0 < queue.status().held_groups < 1000
    wait_until(lambda: beat(queue) and not queue.status().held_groups)


class TestOrdered:
    @pytest.fixture(autouse=True)
    def ordered(self, queue):
        queue.set_group_limits(ordered=True)

    def test_neither_priority_nor_lifo_changes_the_order(self, queue):
        add(queue, "a1", priority=9)
        add(queue, "a2")
        add(queue, "a3", priority=1)
        add(queue, "a4", lifo=True)
        queue.change_priority("2", 1)
        queue.change_priority("1", 0)
        assert [names(claim_and_complete(queue)) for _ in range(4)] == ["a1", "a2", "a3", "a4"]

    def test_a_backlog_is_served_by_arrival_once_the_group_is_ordered(self, queue):
        queue.set_group_limits("a", ordered=False)
        for number, priority in enumerate([9, 0, 1]):
            add(queue, f"a{number}", priority=priority)
        queue.remove_group_limits("a")
        assert finish_all(queue) == ["a0", "a1", "a2"]

    @pytest.mark.parametrize("setback", ["retry", "backoff", "stall", "postponed", "handed back"])
    def test_the_head_keeps_its_place(self, queue, raw, setback):
        add(queue, "a1 a2", attempts=3)
        (head,) = claim(queue, 5)
        if setback == "stall":
            abandon(raw, queue, head)
            queue.recover()
        else:
            ending = {
                "retry": outcomes.failed(head, "boom", "", 0),
                "backoff": outcomes.failed(head, "boom", "", 60_000),
                "postponed": outcomes.postponed(head, 60_000, "later"),
                "handed back": outcomes.handed_back(head),
            }
            finish(queue, ending[setback])
        if queue.counts()["delayed"]:
            assert claim(queue) == []
            assert (
                queue.get_job("2").held_reason == "The group 'a' is ordered, and waits for job 1."
            )
            queue.promote_jobs()
        assert finish_all(queue) == ["a1", "a2"]

    @pytest.mark.parametrize(
        ("unblock", "rest"),
        [
            (lambda queue: queue.retry_job("1"), ["a1", "a2"]),
            (lambda queue: queue.retry_jobs(), ["a1", "a2"]),
            (lambda queue: queue.cancel_job("1"), ["a2"]),
            (lambda queue: queue.remove_job("1"), ["a2"]),
            (lambda queue: queue.clean("failed"), ["a2"]),
            (lambda queue: queue.unblock_group("a"), ["a2"]),
            (lambda queue: queue.set_group_limits(on_failure="continue"), ["a2"]),
            (lambda queue: queue.set_group_limits("a", ordered=False), ["a2"]),
        ],
    )
    def test_a_final_failure_blocks_the_group(self, queue, unblock, rest):
        add(queue, "a1 a2")
        fail_next(queue)
        assert claim(queue) == []
        (group,) = queue.get_groups("blocked")
        assert (group.held_by, group.head, queue.status().blocked_groups) == ("blocked", "1", 1)
        unblock(queue)
        assert (finish_all(queue), queue.get_groups("blocked")) == (rest, [])

    def test_with_continue_a_failure_blocks_nothing(self, queue):
        queue.set_group_limits(on_failure="continue")
        add(queue, "a1 a2")
        fail_next(queue)
        assert finish_all(queue) == ["a2"]
        with pytest.raises(WrongState):
            queue.cancel_job("1")

    def test_a_job_that_stalls_too_often_blocks_the_group(self, queue, raw):
        add(queue, "a1 a2")
        abandon(raw, queue, *claim(queue))
        queue.recover(max_stalls=0)
        assert queue.get_group("a").held_by == "blocked"

    def test_a_delayed_job_keeps_its_place(self, queue, raw):
        add(queue, "a1")
        add(queue, "a2", delay=600)
        add(queue, "a3", delay=60)
        add(queue, "a4 a5 a6")
        queue.change_delay("2", 900)
        queue.reschedule_job("5", delay=30)
        assert finish_all(queue) == ["a1"]
        assert queue.get_job("4").held_reason == "The group 'a' is ordered, and waits for job 2."
        queue.cancel_job("3")
        queue.promote_jobs()
        assert (finish_all(queue), group_keys(raw, queue)) == (["a2", "a4", "a5", "a6"], set())

    def test_a_job_that_comes_due_does_not_pass_a_retried_head(self, queue):
        add(queue, "a1")
        add(queue, "a2", delay=60)
        add(queue, "a3")
        fail_next(queue, retry_in_ms=0)
        queue.promote_jobs()
        assert finish_all(queue) == ["a1", "a2", "a3"]

    def test_a_schedulers_next_run_holds_nothing_up(self, queue):
        queue.upsert_job_scheduler("s", every=3600, name="run", group="a")
        assert finish_all(queue) == ["run"]
        add(queue, "a1")
        assert finish_all(queue) == ["a1"]

    def test_a_flow_in_one_group_runs_its_children_first(self, queue):
        children = [{"name": name, "group": "a", "on_failure": "fail_parent"} for name in "xy"]
        flow = queue.add_flow({"name": "parent", "group": "a", "children": children})
        failed = fail_next(queue)
        queue.unblock_group("a")
        complete_next(queue)
        assert fail_next(queue).id == flow.job.id
        queue.retry_job(flow.job.id)
        queue.retry_job(failed.id)
        assert finish_all(queue) == ["x", "parent"]


def claim_and_complete(queue):
    jobs = claim(queue, 10)
    finish(queue, *(outcomes.completed(job, None) for job in jobs))
    return jobs
