import asyncio
import threading
import time

import pytest

from queuecore import ops
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.reading import read_jobs
from tests.queuecore.worker.helpers import actions, add_many, wait_for, wait_for_count, workers_of
from tests.support import wait_until


class Probe:
    """Handlers that run until they are stopped, and note why."""

    def __init__(self):
        self.started, self.stopped = [], []

    async def waits(self, job):
        self.started.append(job.id)
        try:
            await asyncio.sleep(600)
        finally:
            self.stopped.append(job.stop_reason)

    def sleeps(self, job):
        self.started.append(job.id)
        try:
            job.sleep(600)
        finally:
            self.stopped.append(job.stop_reason)

    def returns(self, job):
        self.started.append(job.id)
        wait_until(lambda: job.should_stop)
        self.stopped.append(job.stop_reason)
        return "half done"


@pytest.fixture
def probe():
    return Probe()


every_style = pytest.mark.parametrize("style", ["waits", "sleeps", "returns"])


@every_style
def test_a_cancelled_job_stops_and_stays_cancelled(worker, start, queue, probe, style):
    worker.register("jobs", getattr(probe, style), name="long")
    worker.register("jobs", lambda job: None)
    job = queue.add("long", attempts=5)
    start(worker)
    wait_until(lambda: probe.started)
    queue.cancel_job(job.id)
    wait_for(queue, queue.add("next"), "completed")
    assert (probe.started, probe.stopped) == ([job.id], ["cancelled"])
    assert queue.get_job_state(job.id) == "cancelled"


@every_style
def test_a_timeout_spends_an_attempt_and_shows_where_it_hung(worker, queue, probe, style):
    worker.register("jobs", getattr(probe, style), timeout=600)
    job = queue.add("job", timeout=0.15, attempts=2)
    worker.run(burst=True)
    job = queue.get_job(job.id)
    assert (job.state, job.error, job.attempts_made) == ("failed", "Timed out after 0.15 s.", 2)
    assert probe.stopped[-1] == "timeout"
    assert f"in {style}" in job.traces[-1]


def test_a_timeout_counts_from_the_jobs_own_start(worker, queue):
    @worker.handler("jobs", concurrency=5, timeout=0.2)
    async def block(job):
        time.sleep(0.1)

    add_many(queue, 5)
    worker.run(burst=True)
    assert queue.counts()["completed"] == 5


def test_pause_leaves_running_jobs_and_other_workers_alone(make_worker, start, queue, gate):
    paused, other = make_worker(name="paused"), make_worker(name="other")
    paused.register("jobs", lambda job: gate.wait(), concurrency=5)
    other.register("jobs", lambda job: None)
    running = queue.add("job")
    start(paused)
    wait_until(lambda: [w for w in workers_of(queue) if w.running])
    paused.pause()
    added = queue.add("job")
    gate.set()
    assert wait_for(queue, running, "completed").worker == "paused"
    other.run(burst=True)
    assert queue.get_job(added.id).worker == "other"
    paused.resume()
    wait_for(queue, queue.add("job"), "completed")


def test_stop_lets_running_jobs_finish_and_claims_no_more(worker, start, queue, gate):
    started = threading.Event()
    worker.register("jobs", lambda job: started.set() or gate.wait())
    add_many(queue, 3)
    ended = start(worker)
    assert started.wait(30)
    worker.stop()
    gate.set()
    assert ended.result(30) == "stopped"
    assert (queue.counts()["completed"], queue.counts()["waiting"]) == (1, 2)
    assert workers_of(queue) == []


@every_style
def test_past_the_grace_period_jobs_go_back_unspent(make_worker, start, queue, probe, style):
    worker = make_worker(grace=0.05)
    worker.register("jobs", getattr(probe, style))
    job, _ = add_many(queue, 2)
    ended = start(worker)
    wait_until(lambda: probe.started)
    worker.stop()
    ended.result(30)
    back = queue.get_job(job.id)
    assert (back.state, back.attempts_made, back.stalls) == ("waiting", 0, 0)
    assert ops.run(queue, list_ids, "waiting").items[0] == job.id
    assert probe.stopped == ["shutdown"]


def test_a_stop_before_the_start_is_not_lost(worker, queue):
    worker.register("jobs", lambda job: None)
    queue.add("job")
    worker.stop()
    assert worker.run() == "stopped"
    assert queue.counts()["waiting"] == 1


def test_max_jobs_is_exact(make_worker, queue):
    worker = make_worker(max_jobs=25)
    worker.register("jobs", lambda job: None, concurrency=20)
    add_many(queue, 60)
    assert worker.run() == "recycled"
    assert (queue.counts()["completed"], queue.counts()["waiting"]) == (25, 35)


def test_leases_outlast_a_blocked_loop_and_a_busy_thread(make_worker, queue):
    worker = make_worker(lease=1)

    def burn(job):
        until = time.monotonic() + 2
        while time.monotonic() < until:
            pass

    @worker.handler("jobs", name="block", concurrency=5)
    async def block(job):
        # Block just when Redis has answered a claim, so that its reply lies unread.
        jobs.append(queue.add("unread"))
        while queue.get_job_state(jobs[-1].id) == "waiting":
            await asyncio.sleep(0)
        time.sleep(2)

    worker.register("jobs", burn, name="burn")
    worker.register("jobs", lambda job: None, name="unread")
    jobs = [queue.add("block"), queue.add("burn")]
    worker.run(burst=True)
    done = ops.run(queue, read_jobs, [job.id for job in jobs])
    assert [(job.state, job.attempts_started) for job in done] == [("completed", 1)] * 3


def test_a_run_that_lost_its_lease_is_stopped_but_not_its_successor(
    worker, start, queue, raw, gate, caplog
):
    runs = []

    @worker.handler("jobs", concurrency=2)
    def run(job):
        runs.append(job)
        gate.wait()
        return len(runs) if job is runs[-1] else "stale"

    job = queue.add("job")
    start(worker)
    wait_until(lambda: runs)
    raw.delete(ops.ref(queue).key(f"{job.id}:lock"))
    queue.recover()
    wait_until(lambda: len(runs) == 2 and "lease_lost" in actions(caplog))
    assert [run.stop_reason for run in runs] == ["lost", None]
    gate.set()
    wait_for_count(queue, "completed", 1)
    assert queue.get_job(job.id).result == 2
