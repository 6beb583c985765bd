from datetime import UTC, datetime, timedelta

import pytest

from queuecore import JobNotFound, WrongState, ops
from queuecore.model.states import ACTIONS, STATES
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.leases import renew_leases
from queuecore.ops.manage.cleaning import clean_ids, count_cleanable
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


def job_in(queue, state):
    if state == "waiting-children":
        return queue.add_flow({"name": "x", "children": [{"name": "c", "queue": "kids"}]}).job.id
    options = {"prioritized": {"priority": 3}, "delayed": {"delay": 60}}.get(state, {})
    job_id = queue.add("x", **options).id
    if state == "cancelled":
        queue.cancel_job(job_id)
    elif step := {"active": claim, "completed": complete_next, "failed": fail_next}.get(state):
        step(queue)
    return job_id


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize(
    ("action", "arguments", "outcome"),
    [
        ("retry", {}, "waiting"),
        ("cancel", {}, "cancelled"),
        ("reschedule", {"delay": 60}, "delayed"),
        ("promote", {}, "waiting"),
        ("delete", {}, "unknown"),
    ],
)
def test_each_action_in_each_state(queue, state, action, arguments, outcome):
    job_id = job_in(queue, state)
    changes = queue.change_jobs(action, [job_id, "absent"], **arguments)
    assert isinstance(changes.skipped["absent"], JobNotFound)
    if state not in ACTIONS[action]:
        assert f"is {state}" in str(changes.skipped[job_id])
        outcome = state
    assert queue.get_job_state(job_id) == outcome
    assert nonzero_counts(queue) == ({} if outcome == "unknown" else {outcome: 1})


def test_a_cancelled_running_job_stays_cancelled(queue):
    queue.add("x", attempts=5, deduplication="once")
    (job,) = claim(queue)
    queue.cancel_job(job.id)
    assert ops.run(queue, renew_leases, [(job.id, job.token)], None) == {job.id: "cancelled"}
    assert finish(queue, outcomes.failed(job, "boom", "", 0)) == {job.id: "cancelled"}
    assert (queue.retry_jobs(), queue.recover().requeued) == (0, [])
    assert nonzero_counts(queue) == {"cancelled": 1}
    assert queue.get_deduplication_job_id("once") is None


def test_a_stale_cancelled_entry_goes_but_never_the_hash(queue, raw):
    queue.cancel_job(queue.add("old", job_id="reused").id)
    raw.delete(ops.ref(queue).key("reused"))
    raw.hset(ops.ref(queue).key("reused"), mapping={"name": "new", "data": "{}", "timestamp": 1})
    raw.lpush(ops.ref(queue).key("wait"), "reused")
    assert (queue.get_job_state("reused"), nonzero_counts(queue)) == ("waiting", {"waiting": 1})
    assert queue.clean("cancelled") == 0
    assert finish_all(queue) == ["new"]


def test_rescheduling_shows_the_true_due_time(queue):
    queue.add("x", delay=3600)
    nine = (datetime.now(UTC) + timedelta(days=1)).replace(hour=9, minute=0, microsecond=0)
    assert queue.reschedule_job("1", run_at=nine).run_at == nine
    assert queue.reschedule_job("1", run_at="2001-01-01T00:00Z").state == "waiting"


def test_retries_keep_priorities_and_can_be_spread(queue):
    queue.add("low", priority=9)
    queue.add("high", priority=1)
    finish_all(queue, failing=True)
    assert queue.retry_jobs() == 2
    assert finish_all(queue, failing=True) == ["high", "low"]
    queue.change_jobs("retry", ["1", "2"], delay=60, spread=100)
    first, second = (job.run_at for job in queue.get_delayed())
    assert second - first == timedelta(seconds=50)


def test_a_batch_skips_jobs_that_have_run_again(queue):
    queue.add("x")
    fail_next(queue)
    before = queue.get_job("1").finished_at - timedelta(milliseconds=1)
    assert "run again" in str(queue.change_jobs("retry", ["1"], "failed", before).skipped["1"])


def test_changing_priority_moves_a_ready_job(queue):
    fill(queue, 4)
    queue.change_priority("1", 2)
    queue.change_priority("2", 2, lifo=True)
    queue.change_priority("4", 0, lifo=True)
    assert queue.get_counts_per_priority([0, 2]) == {0: 2, 2: 2}
    assert finish_all(queue) == ["3", "2", "1", "0"]


def test_removal_leaves_nothing_and_spares_a_running_job(queue, raw):
    queue.add("x", deduplication="d")
    queue.add_job_log("1", "line")
    claim(queue)
    with pytest.raises(WrongState, match="running"):
        queue.remove_job("1")
    queue.cancel_job("1")
    queue.remove_job("1")
    assert keys_of(raw, queue) <= {"meta", "id", "events", "marker", "ext:receipts"}


def test_clean_spares_young_and_running_jobs(queue):
    old = {"timestamp": 1_000}
    queue.add_bulk([{"name": str(n), "opts": old if n % 3 else {}} for n in range(3000)])
    assert ops.run(queue, count_cleanable, "waiting", 3600) == 2000
    assert ops.run(queue, clean_ids, "waiting", 3600, limit=3) == ["2", "3", "5"]
    assert queue.clean("waiting", 3600) == 1997
    claim(queue)
    assert queue.clean("active") == 0
    assert finish_all(queue) == [str(n) for n in range(3, 3000, 3)]


def test_drain(queue):
    for state in ("completed", "waiting", "prioritized", "delayed"):
        job_in(queue, state)
    assert queue.drain() == 2
    assert queue.drain(delayed=True) == 1
    assert nonzero_counts(queue) == {"completed": 1}


def fill_every_state(queue):
    for state in ("active", "completed", "failed", "cancelled", *STATES[:4]):
        job_in(queue, state)
    queue.upsert_job_scheduler("tick", pattern="0 0 1 1 *")


def test_stop_and_remove_all_jobs_reports_what_it_left(queue):
    fill_every_state(queue)
    assert queue.stop_and_remove_all_jobs() == {"removed": 8, "schedulers": 1, "active": 1}
    assert nonzero_counts(queue) == {"active": 1}


def test_obliterate_leaves_no_key(queue, raw):
    fill_every_state(queue)
    with pytest.raises(WrongState, match="1 running"):
        queue.obliterate()
    assert not queue.is_paused()
    assert queue.obliterate(force=True) == 9
    assert keys_of(raw, queue) == set()


def test_a_backlog_split_by_mixed_versions_is_resumed_whole(queue, raw):
    fill(queue, 9000)
    raw.hset(ops.ref(queue).meta, "version", "bullmq:5.81.6")
    queue.pause()
    queue.add("while paused")
    assert (raw.llen(ops.ref(queue).key("paused")), raw.exists(ops.ref(queue).key("wait"))) == (
        9001,
        0,
    )
    raw.hset(ops.ref(queue).key("v6"), mapping={"name": "by v6", "data": "{}", "timestamp": 1})
    raw.lpush(ops.ref(queue).key("wait"), "v6")
    assert nonzero_counts(queue) == {"waiting": 9002}
    queue.resume()
    assert finish_all(queue) == [*map(str, range(9000)), "while paused", "by v6"]
