"""Waits and signals."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest

from queuecore import (
    InvalidInput,
    JobNotFound,
    LimitExceeded,
    Signal,
    SignalTimeout,
    WrongState,
)
from tests.queuecore.worker.helpers import add_many, wait_for, wait_for_count
from tests.support import wait_until


def test_a_waiting_job_holds_no_slot_and_spends_no_attempt(queue, worker, handle, start, ran):
    def flow(job):
        yield job.step("charge", ran, "charge")
        try:
            return (yield job.wait_for("approved", timeout=timedelta(days=3)))
        except Exception:
            ran("swallowed")

    handle(flow, concurrency=1, attempts=1)
    first, second = add_many(queue, 2)
    start(worker)
    wait_for_count(queue, "delayed", 2)
    waiting = queue.get_job(first.id)
    assert (waiting.attempts_made, waiting.waiting_for.signals) == (0, ("approved",))
    assert 2 < (waiting.waiting_for.until - datetime.now(UTC)) / timedelta(days=1) <= 3
    queue.signal(first.id, "another")
    assert queue.get_job_state(first.id) == "delayed"
    queue.signal(second.id, "approved", {"pages": 3})
    done = wait_for(queue, second, "completed")
    assert (done.result, done.waiting_for, ran.counts()) == ({"pages": 3}, None, {"charge": 2})


def test_signals_that_come_early_or_while_it_runs_are_kept_in_order(queue, worker, handle):
    def flow(job):
        yield job.step("send", queue.signal, job.id, "vote", "while it runs")
        return [(yield job.wait_for("vote", timeout=0)), (yield job.wait_for("vote", timeout=0))]

    handle(flow)
    job = queue.add("poll")
    queue.signal(job.id, "vote", "early")
    worker.run(burst=True)
    done = queue.get_job(job.id)
    assert (done.result, done.attempts_started) == (["early", "while it runs"], 1)


def test_a_signal_between_the_last_look_and_the_suspension_is_not_missed(queue, worker):
    @worker.handler("jobs")
    def flow(job):
        try:
            return job.wait_for("go")
        finally:
            queue.signal(job.id, "go", job.attempts_started)

    job = queue.add("race")
    worker.run(burst=True)
    assert queue.get_job(job.id).result == 1


def test_signals_that_race_the_worker_each_arrive_once(queue, worker, start):
    @worker.handler("jobs", concurrency=20)
    async def collect(job):
        return [await job.wait_for("n") for _ in range(8)]

    jobs = add_many(queue, 40)
    start(worker)
    order = [job.id for job in jobs] * 8
    random.Random(1).shuffle(order)
    for number, job_id in enumerate(order):
        queue.signal(job_id, "n", number)
    for job in jobs:
        sent = [number for number, job_id in enumerate(order) if job_id == job.id]
        assert wait_for(queue, job, "completed").result == sent


def test_several_names(queue, worker):
    worker.register("jobs", lambda job: [job.wait_for("yes", "no"), job.wait_for(["yes"]).name])
    job = queue.add("order")
    worker.run(burst=True)
    assert queue.get_job(job.id).waiting_for.until is None
    queue.signal(job.id, "no", "too dear")
    queue.signal(job.id, "yes")
    worker.run(burst=True)
    assert queue.get_job(job.id).result == [list(Signal("no", "too dear")), "yes"]


def test_a_caught_timeout_stays_a_timeout(queue, worker, handle, start):
    def flow(job):
        try:
            return (yield job.wait_for("approved", timeout=0.05))
        except SignalTimeout:
            yield job.wait("cool-off", 0.05)
            return ["timed out", (yield job.wait_for("escalated"))]

    handle(flow)
    job = queue.add("order")
    start(worker)
    wait_until_waiting(queue, job, "escalated")
    queue.signal(job.id, "approved", "late")
    queue.signal(job.id, "escalated", "boss")
    assert wait_for(queue, job, "completed").result == ["timed out", "boss"]


def wait_until_waiting(queue, job, step):
    wait_until(lambda: getattr(queue.get_job(job.id).waiting_for, "step", None) == step)


def test_an_uncaught_timeout_fails_for_good_and_a_retry_waits_anew(queue, worker):
    worker.register("jobs", lambda job: job.wait_for("ok", timeout=job.data), attempts=5)
    job = queue.add("order", 0)
    worker.run(burst=True)
    failed = queue.get_job(job.id)
    assert (failed.state, failed.error) == ("failed", "No signal 'ok' came in time.")
    queue.update_data(job.id, 60)
    queue.retry_job(job.id)
    worker.run(burst=True)
    queue.signal(job.id, "ok", 1)
    worker.run(burst=True)
    assert queue.get_job(job.id).result == 1


def test_promoting_ends_a_wait_for_time_but_not_for_a_signal(queue, worker):
    worker.register("jobs", lambda job: (job.wait("nap", 3600), job.wait_for("go", timeout=3600)))
    job = queue.add("order")
    worker.run(burst=True)
    queue.cancel_job(job.id)
    queue.retry_job(job.id)
    worker.run(burst=True)
    assert queue.get_job(job.id).waiting_for.step == "nap"
    deadlines = set()
    for _ in range(2):
        queue.promote_job(job.id)
        worker.run(burst=True)
        assert queue.get_job(job.id).waiting_for.step == "go"
        deadlines.add(queue.get_job(job.id).run_at)
    assert len(deadlines) == 1


def test_a_signal_does_not_cut_a_backoff_short(queue, worker):
    @worker.handler("jobs", attempts=2, backoff=3600)
    def flow(job):
        assert job.attempts_started == 1
        job.wait_for("go")

    job = queue.add("order")
    worker.run(burst=True)
    queue.promote_job(job.id)
    worker.run(burst=True)
    queue.signal(job.id, "go")
    backing_off = queue.get_job(job.id)
    assert (backing_off.state, backing_off.waiting_for) == ("delayed", None)


def test_a_suspension_cannot_be_swallowed_and_runs_no_cleanup_step(queue, worker, ran):
    @worker.handler("jobs")
    def flow(job):
        try:
            try:
                job.wait_for("go")
            finally:
                job.step("clean up", ran, "clean up")
        except BaseException:
            return "swallowed"

    job = queue.add("order")
    worker.run(burst=True)
    assert (queue.get_job_state(job.id), ran.counts()) == ("delayed", {})


def test_branches_get_as_far_as_they_can_before_the_job_is_suspended(queue, worker, ran):
    async def slow(name):
        await asyncio.sleep(0.02)
        return ran(name, name)

    @worker.handler("jobs")
    async def flow(job):
        async def work():
            return [await job.step(name, slow, name) for name in "ab"]

        return await asyncio.gather(job.wait_for("legal"), work(), job.wait_for("finance"))

    job = queue.add("order")
    worker.run(burst=True)
    assert set(queue.get_job(job.id).waiting_for.signals) == {"legal", "finance"}
    assert ran.counts() == {"a": 1, "b": 1}
    for name in ("finance", "legal"):
        queue.signal(job.id, name, name)
        worker.run(burst=True)
    assert queue.get_job(job.id).result == ["legal", ["a", "b"], "finance"]


def test_a_duplicate_does_not_replace_a_job_that_has_begun(queue, worker):
    worker.register("jobs", lambda job: job.wait_for("go"))
    rule = {"id": "order", "replace": True}
    job = queue.add("order", 1, deduplication=rule)
    worker.run(burst=True)
    assert queue.add("order", 2, deduplication=rule, delay=5).id == job.id
    assert queue.get_job(job.id).waiting_for


def test_a_signal_that_cannot_be_kept_is_refused(queue, worker):
    worker.register("jobs", lambda job: job.wait_for("go"))
    job = queue.add("order")
    with pytest.raises(JobNotFound):
        queue.signal("nobody", "go")
    with pytest.raises(InvalidInput, match="not valid JSON"):
        queue.signal(job.id, "go", float("nan"))
    with pytest.raises(LimitExceeded, match="65,536"):
        queue.signal(job.id, "go", "x" * 70_000)
    for _ in range(3):
        queue.signal(job.id, "go", "x" * 60_000, idempotency_key="once")
    for _ in range(7):
        queue.signal(job.id, "noise", "x" * 60_000)
    with pytest.raises(LimitExceeded, match="unread"):
        queue.signal(job.id, "noise", "x" * 60_000)
    worker.run(burst=True)
    queue.signal(job.id, "go", idempotency_key="once")
    with pytest.raises(WrongState, match="has finished"):
        queue.signal(job.id, "go")
    assert queue.get_job(job.id).fields["ext.unreadSignals"] == "7"
