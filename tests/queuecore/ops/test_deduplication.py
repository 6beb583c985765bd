import pytest

from queuecore import WrongState, ops
from queuecore.ops.consume import outcomes
from tests.queuecore.ops.helpers import claim, complete_next, fail_next, finish, nonzero_counts


def test_an_id_is_taken_until_its_job_ends(queue):
    jobs = queue.add_bulk([{"name": "x", "deduplication": "d"}] * 3)
    assert [job.id for job in jobs] == ["1", "1", "1"]
    complete_next(queue)
    assert queue.add("x", deduplication="d").id == "4"


def test_a_ttl_outlasts_the_job_and_extend_restarts_it(queue, raw):
    queue.add("x", deduplication={"id": "d", "ttl": 60}, remove_on_complete=True)
    complete_next(queue)
    assert queue.add("x", deduplication={"id": "d", "ttl": 600, "extend": True}).id == "1"
    assert raw.ttl(ops.ref(queue).key("de:d")) > 60
    assert queue.remove_deduplication_key("d")


def test_replace_keeps_only_the_last_delayed_job(queue):
    rule = {"id": "d", "ttl": 60, "replace": True}
    queue.add_bulk([{"name": str(n), "delay": 60, "deduplication": rule} for n in range(3)])
    assert [job.name for job in queue.get_delayed()] == ["2"]
    assert (queue.get_job("1"), queue.get_deduplication_job_id("d")) == (None, "3")


def test_reschedule_moves_the_owner(queue):
    rule = {"id": "d", "reschedule": True}
    first = queue.add("first", delay=60, deduplication=rule)
    queue.add("second", delay=600, deduplication=rule)
    (job,) = queue.get_delayed()
    assert (job.name, job.run_at > first.run_at) == ("first", True)


def test_the_last_add_during_a_run_follows_it(queue):
    rule = {"id": "d", "keep_last_if_active": True}
    queue.add("first", deduplication=rule)
    (running,) = claim(queue)
    queue.add("second", deduplication=rule)
    queue.add("third", "x" * 2_000_000, priority=4, deduplication=rule)
    assert nonzero_counts(queue) == {"active": 1}
    finish(queue, outcomes.completed(running, None))
    (job,) = claim(queue, 5)
    assert (job.name, job.priority, len(job.data)) == ("third", 4, 2_000_000)
    assert queue.get_deduplication_job_id("d") == job.id


def test_a_held_job_keeps_its_run_at(queue):
    rule = {"id": "d", "keep_last_if_active": True}
    queue.add("owner", deduplication=rule)
    (owner,) = claim(queue)
    queue.add("held", deduplication=rule, run_at="2040-01-01T00:00:00+00:00")
    finish(queue, outcomes.completed(owner, None))
    assert [job.run_at.isoformat() for job in queue.get_delayed()] == ["2040-01-01T00:00:00+00:00"]


def test_a_retry_is_refused_while_another_job_holds_the_id(queue):
    for _ in range(3):
        queue.add("x", deduplication="d")
        fail_next(queue)
    assert queue.retry_jobs() == 1
    with pytest.raises(WrongState, match="deduplication id of another job"):
        queue.retry_job("3")
    assert nonzero_counts(queue) == {"waiting": 1, "failed": 2}
    complete_next(queue)
    assert queue.change_jobs("retry", ["3", "2"]).changed == ["3"]


@pytest.mark.parametrize("has_run_out", [False, True])
def test_a_throttle_bars_no_retry_and_keeps_its_ttl(queue, raw, has_run_out):
    rule = {"id": "d", "ttl": 600}
    job = queue.add("x", deduplication=rule)
    fail_next(queue)
    if has_run_out:
        raw.delete(ops.ref(queue).key("de:d"))
    queue.retry_job(job.id)
    assert queue.add("x", deduplication=rule).id == job.id
    assert raw.ttl(ops.ref(queue).key("de:d")) > 0
