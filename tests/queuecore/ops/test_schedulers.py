import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from queuecore import InvalidInput, SchedulerNotFound, WrongState, ops
from queuecore.ops.inspect.status import exists
from tests.queuecore.ops.helpers import claim, complete_next, finish_all, nonzero_counts

MINUTE = 60_000
UPSERTER = """
import sys
from queuecore import Queue
queue = Queue("jobs", sys.argv[1], sys.argv[2])
for _ in range(60):
    queue.upsert_job_scheduler("tick", every=0.01)
"""


def pending(queue):
    return queue.get_jobs(["delayed", "waiting", "prioritized"])


def run_early(queue):
    queue.promote_jobs()
    return complete_next(queue)


def test_claiming_a_run_makes_the_next(queue):
    first = queue.upsert_job_scheduler("tick", every=600, name="sync", data={"a": 1}, attempts=2)
    due = queue.get_job_scheduler("tick").next_run_at
    assert claim(queue)[0].id == first.id
    (second,) = pending(queue)
    assert (second.name, second.data, second.attempts) == ("sync", {"a": 1}, 2)
    assert second.run_at == due + timedelta(seconds=600)
    scheduler = queue.get_job_scheduler("tick")
    assert (scheduler.iterations, scheduler.tz, scheduler.health) == (2, "UTC", "ok")


def test_a_cron_scheduler_in_its_zone(queue):
    queue.upsert_job_scheduler("nine", "0 9 * * *", tz="Europe/Berlin", start="2037-03-28T00:00Z")
    assert queue.next_runs("nine", 2) == [
        datetime(2037, 3, 28, 8, tzinfo=UTC),
        datetime(2037, 3, 29, 7, tzinfo=UTC),
    ]


def test_missed_slots_give_one_late_run(queue, raw):
    run = queue.upsert_job_scheduler("tick", every=600)
    late = queue.get_job_scheduler("tick").due - 35 * MINUTE
    raw.rename(ops.ref(queue).key(run.id), ops.ref(queue).key(f"repeat:tick:{late}"))
    raw.lset(ops.ref(queue).key("wait"), 0, f"repeat:tick:{late}")
    raw.zadd(ops.ref(queue).key("repeat"), {"tick": late})
    assert queue.get_job_scheduler("tick").health == "overdue"
    assert len(finish_all(queue)) == 1
    assert queue.get_job_scheduler("tick").due == late + 40 * MINUTE


def test_limit_and_end(queue):
    queue.upsert_job_scheduler("twice", "0 0 * * *", limit=2, immediately=True)
    assert len(queue.next_runs("twice")) == 2
    run_early(queue), run_early(queue)
    assert (pending(queue), queue.get_job_scheduler("twice").health) == ([], "ended")
    assert len(queue.recent_runs("twice")) == 2
    soon = datetime.now(UTC) + timedelta(seconds=30)
    assert queue.upsert_job_scheduler("never", "0 0 29 2 *", end=soon) is None


def test_an_unchanged_upsert_keeps_the_due_time(queue):
    queue.upsert_job_scheduler("tick", every=600)
    complete_next(queue)
    (before,) = pending(queue)
    queue.upsert_job_scheduler("tick", every=600, data={"new": True})
    (after,) = pending(queue)
    assert (after.id, after.data) == (before.id, {"new": True})


def test_a_slot_that_ran_early_does_not_run_again(queue):
    first = queue.upsert_job_scheduler("nightly", "0 3 * * *")
    run_early(queue)
    assert queue.upsert_job_scheduler("nightly", "0 03 * * *").run_at > first.run_at


def test_four_processes_upsert_while_it_runs(queue, redis_url, prefix):
    command = [sys.executable, "-c", UPSERTER, redis_url, prefix]
    upserters = [subprocess.Popen(command) for _ in range(4)]
    while any(process.poll() is None for process in upserters):
        claim(queue)
    assert [process.returncode for process in upserters] == [0] * 4
    assert [job.id for job in pending(queue)] == [queue.get_job_scheduler("tick").pending_job_id]


def test_nothing_takes_the_next_run_away(queue):
    run = queue.upsert_job_scheduler("tick", every=600)
    queue.add("other")
    assert queue.drain(delayed=True) + queue.clean("waiting") == 1
    with pytest.raises(WrongState, match="end the schedule"):
        queue.remove_job(run.id)
    queue.cancel_job(run.id)
    (following,) = pending(queue)
    queue.reschedule_job(following.id, delay=86_400)
    assert queue.get_job_scheduler("tick").next_run_at == following.run_at + timedelta(seconds=600)


def test_a_pause_outlasts_an_upsert(queue):
    run = queue.upsert_job_scheduler("nightly", "0 3 * * *")
    assert queue.pause_job_scheduler("nightly").health == "paused"
    assert queue.upsert_job_scheduler("nightly", "0 3 * * *", data=[2]) is None
    assert pending(queue) == []
    assert queue.resume_job_scheduler("nightly").next_run_at == run.run_at
    assert [job.data for job in pending(queue)] == [[2]]


def test_a_lost_run_is_repaired(queue, raw):
    run = queue.upsert_job_scheduler("nightly", "0 3 * * *")
    raw.delete(ops.ref(queue).key("delayed"), ops.ref(queue).key(run.id))
    assert queue.get_job_scheduler("nightly").health == "lost"
    assert queue.repair_job_scheduler("nightly").pending_job_id == run.id


def test_run_now_leaves_the_schedule_alone(queue):
    run = queue.upsert_job_scheduler("nightly", "0 3 * * *", data=[1])
    extra = queue.run_job_scheduler("nightly")
    assert complete_next(queue).data == [1]
    assert [job.id for job in pending(queue)] == [run.id]
    assert [job.id for job in queue.recent_runs("nightly")] == [extra.id]


def test_removal(queue):
    queue.upsert_job_scheduler("tick", every=600)
    assert [queue.remove_job_scheduler("tick") for _ in range(2)] == [True, False]
    assert nonzero_counts(queue) == {}
    with pytest.raises(SchedulerNotFound):
        queue.pause_job_scheduler("tick")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either"),
        ({"pattern": "61 * * * *"}, "61"),
        ({"pattern": "* * * * *", "tz": "Mars/Olympus"}, "Mars/Olympus"),
        ({"every": 0}, "above 0"),
        ({"every": 1, "end": "2001-01-01T00:00Z"}, "in the past"),
        ({"every": 1, "job_id": "x"}, "cannot have an id"),
        ({"every": 1, "band": "x"}, "no band"),
    ],
)
def test_bad_schedules_change_nothing(queue, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        queue.upsert_job_scheduler("bad", **arguments)
    assert not ops.run(queue, exists)


@pytest.mark.parametrize(("limit", "health"), [(1, "ended"), (None, "ok")])
def test_a_run_that_keeps_killing_its_worker_fails(queue, raw, limit, health):
    run = queue.upsert_job_scheduler("poison", every=3600, limit=limit)
    for _ in range(4):
        # As a worker that dies before it has made the next run.
        raw.lmove(ops.ref(queue).key("wait"), ops.ref(queue).key("active"))
        queue.recover()
    assert queue.get_job_state(run.id) == "failed"
    assert queue.get_job_scheduler("poison").health == health


def test_skipping_a_run_of_an_old_style_repeatable_keeps_its_data(queue, raw):
    run = queue.upsert_job_scheduler("old", pattern="0 9 * * *", data={"to": 7})
    raw.hdel(ops.ref(queue).key("repeat:old"), "ic", "data")
    queue.cancel_job(run.id)
    assert queue.get_job(queue.get_job_scheduler("old").pending_job_id).data == {"to": 7}


def test_a_pause_does_not_give_an_ended_scheduler_another_run(queue):
    queue.upsert_job_scheduler("once", every=60, limit=1, remove_on_complete=True)
    complete_next(queue)
    queue.pause_job_scheduler("once")
    assert queue.resume_job_scheduler("once").health == "ended"
    assert nonzero_counts(queue) == {}


def test_an_absurd_stored_interval_is_held_within_range(queue, raw):
    queue.upsert_job_scheduler("odd", every=60)
    raw.hset(ops.ref(queue).key("repeat:odd"), "every", "1e30")
    complete_next(queue)
    assert nonzero_counts(queue) == {"completed": 1, "delayed": 1}
    assert queue.get_job_scheduler("odd").next_run_at.year > 2100
