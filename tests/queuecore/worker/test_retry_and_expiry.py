"""`retry_on`, a backoff's `max`, `expires` and `overlap`."""

import asyncio
import json
import time
from datetime import timedelta

import pytest

from queuecore import Job
from queuecore.errors import InvalidInput
from queuecore.model.stored_options import to_stored
from queuecore.worker import Handler
from queuecore.worker.engine.expiry import reason_to_expire
from tests.support import wait_until

HOUR = 3_600_000
LONG_AGO = {"timestamp": int(time.time() * 1000) - HOUR}


@pytest.mark.parametrize("isolation", [None, "process"])
def test_only_the_listed_exceptions_are_retried(queue, worker, isolation):
    errors = {"listed": ConnectionResetError, "other": ZeroDivisionError}

    @worker.handler(queue.name, retry_on=[OSError], isolation=isolation)
    def fail(job):
        raise errors[job.name]

    ids = [queue.add(name).id for name in errors]
    worker.run(burst=True)
    ends = [(job.state, job.attempts_made, job.error_class) for job in map(queue.get_job, ids)]
    assert ends == [
        ("failed", 3, "builtins.ConnectionResetError"),
        ("failed", 1, "builtins.ZeroDivisionError"),
    ]


def test_retry_on_sees_into_a_task_group_and_spares_timeouts(queue, worker):
    @worker.handler(queue.name, retry_on=OSError, attempts=2, timeout=0.05)
    async def fail(job):
        if job.name == "slow":
            await asyncio.sleep(60)
        raise ExceptionGroup("", [ConnectionError()])

    ids = [queue.add(name).id for name in ("group", "slow")]
    worker.run(burst=True)
    assert [queue.get_job(one).attempts_made for one in ids] == [2, 2]


@pytest.mark.parametrize("retry_on", ["OSError", [OSError()], [int], 3])
def test_retry_on_takes_exception_classes(retry_on):
    with pytest.raises(InvalidInput, match="retry_on"):
        Handler(print, {"retry_on": retry_on})


def twentieth_wait(handler=None, **options):
    job = Job("jobs", "1", {"opts": json.dumps(to_stored(**options)), "atm": "19"})
    return Handler(print, handler or {}).policy.backoff_ms(job)


def doubling(delay, **more):
    return {"type": "exponential", "delay": delay, **more}


def test_an_exponential_backoff_is_capped():
    assert twentieth_wait(attempts=30, backoff=doubling(10)) == HOUR
    assert twentieth_wait({"attempts": 30}, backoff=doubling(10)) == HOUR
    assert twentieth_wait({"attempts": 2, "backoff": doubling(10)}, attempts=30) == HOUR
    assert twentieth_wait(attempts=30, backoff=doubling(3600)) == 16 * HOUR
    assert twentieth_wait(backoff=doubling(10, max=timedelta(hours=5))) == 5 * HOUR
    assert 300_000 <= twentieth_wait(backoff=doubling(10, max=600, jitter=0.5)) <= 600_000
    with pytest.raises(InvalidInput, match="max"):
        twentieth_wait(backoff=doubling(10, max=5))


def test_a_backoff_in_bullmqs_spelling_keeps_its_meaning():
    assert twentieth_wait(opts={"attempts": 30, "backoff": doubling(10_000)}) == 10_000 * 2**19


def test_a_job_that_starts_too_late_is_cancelled_until_someone_retries_it(queue, worker):
    ran = []
    worker.register(queue.name, lambda job: ran.append(job.name))
    late = queue.add("late", expires=300, deduplication="key", opts=LONG_AGO)
    queue.add("in time", expires=7200, opts=LONG_AGO)
    worker.run(burst=True)
    job = queue.get_job(late.id)
    assert (ran, job.state, job.started_at, job.attempts_made) == (
        ["in time"],
        "cancelled",
        None,
        0,
    )
    assert job.error == "Expired: it was not started within 300 s."
    assert queue.add("next", deduplication="key").id != late.id
    worker.run(burst=True)
    queue.retry_job(late.id)
    worker.run(burst=True)
    assert sorted(ran) == ["in time", "late", "next"]


def test_expiry_counts_from_the_due_time(queue, worker):
    worker.register(queue.name, lambda job: None)
    an_hour_ago = {"timestamp": int(time.time() * 1000) - HOUR}
    job = queue.add("due lately", expires=600, delay=3590, opts=an_hour_ago)
    worker.run(burst=True)
    assert queue.get_job(job.id).state == "completed"


@pytest.mark.parametrize(
    ("fields", "expires"),
    [
        ({"ats": "1"}, True),
        ({"ats": "1", "opts": '{"delay":9000}'}, False),
        ({"ats": "2", "atm": "1"}, False),
        ({"ats": "2", "ext.note": "Try later", "ext.notedOn": "1"}, False),
        ({"ats": "2", "ext.note": "No handler for 'x' so far.", "ext.notedOn": "1"}, True),
    ],
)
def test_only_a_job_that_never_started_expires(fields, expires):
    job = Job("jobs", "1", {"timestamp": "1", "processedOn": "10000", **fields})
    assert bool(reason_to_expire(job, 5000)) is expires


def test_an_expired_child_does_not_strand_its_parent(queue, worker):
    worker.register(queue.name, lambda job: None)
    child = {"name": "child", "expires": 1, "on_failure": "ignore", "opts": LONG_AGO}
    flow = queue.add_flow({"name": "parent", "expires": 300, "opts": LONG_AGO, "children": [child]})
    worker.run(burst=True)
    assert (queue.get_job(flow.job.id).state, queue.counts()["cancelled"]) == ("completed", 1)


def test_runs_are_skipped_while_one_is_unfinished(queue, worker, start, gate):
    running = []

    @worker.handler(queue.name, concurrency=4)
    def poll(job):
        running.append(job.id)
        gate.wait()

    queue.upsert_job_scheduler("poll", every=0.01, overlap="skip")
    start(worker)
    # More than the runs that a scheduler remembers.
    wait_until(lambda: queue.counts()["cancelled"] > 25)
    (first,) = running
    reasons = {job.error for job in queue.get_jobs(["cancelled"])}
    assert reasons == {f"Skipped: the run {first} had not ended."}
    gate.set()
    wait_until(lambda: queue.counts()["completed"] > 2)


def test_overlap_is_checked_and_outlasts_an_edit(queue):
    with pytest.raises(InvalidInput, match="overlap"):
        queue.upsert_job_scheduler("poll", every=60, overlap="queue")
    queue.upsert_job_scheduler("poll", every=60, overlap="skip")
    assert queue.edit_job_scheduler("poll", every=30).opts == {"overlap": "skip"}


def test_an_expired_head_lets_its_ordered_group_go_on(queue, worker):
    worker.register(queue.name, lambda job: None)
    queue.set_group_limits(ordered=True)
    jobs = [queue.add("job", group="acme", expires=limit, opts=LONG_AGO) for limit in (1, 1, None)]
    worker.run(burst=True)
    assert [queue.get_job_state(job.id) for job in jobs] == ["cancelled", "cancelled", "completed"]


def test_a_batch_leaves_out_the_expired_and_obeys_retry_on(queue, worker):
    seen = []

    @worker.handler(queue.name, batch=10, retry_on=[OSError])
    def store(jobs):
        seen.extend(job.name for job in jobs)
        return [{"listed": OSError(), "other": KeyError()}[job.name] for job in jobs]

    queue.add("late", expires=1, opts=LONG_AGO)
    queue.add_bulk([{"name": "listed"}, {"name": "other"}])
    worker.run(burst=True)
    assert sorted(seen) == ["listed"] * 3 + ["other"]
