"""Cancel and timeout really stop a handler, and are charged to the job that earned them."""

import asyncio
import time

import pytest

from queuecore import ops
from tests.queuecore.worker.helpers import actions, add_many, wait_for, workers_of
from tests.support import wait_until


def unwell(queue):
    return wait_until(lambda: [one for one in workers_of(queue) if one.state == "unwell"])[0]


@pytest.mark.parametrize("how", ["cancelled", "timeout"])
def test_a_def_handler_that_never_looks_is_stopped(worker, start, queue, how):
    seen = []

    @worker.handler("jobs", name="loop")
    def loop(job):
        seen.append("start")
        try:
            while True:
                try:
                    time.sleep(0.001)
                except Exception:
                    seen.append("swallowed")
        finally:
            seen.append(job.stop_reason)

    worker.register("jobs", lambda job: None)
    job = queue.add("loop", timeout=0.1 if how == "timeout" else None)
    start(worker)
    wait_until(lambda: seen)
    if how == "cancelled":
        queue.cancel_job(job.id)
    wait_for(queue, queue.add("next"), "completed")
    assert seen == ["start", how]


@pytest.mark.parametrize("kind", ["def", "to_thread"])
def test_a_timed_out_job_keeps_its_lease_and_slot_until_its_handler_ends(
    make_worker, start, queue, gate, kind
):
    runs, worker = [], make_worker(concurrency=4, grace=600)

    def stuck(job):
        runs.append(job.attempt)
        gate.wait()

    async def stuck_in_a_thread(job):
        await asyncio.to_thread(stuck, job)

    worker.register("jobs", stuck if kind == "def" else stuck_in_a_thread)
    job = queue.add("job", timeout=0.2, attempts=2)
    start(worker)
    wait_until(lambda: [w for w in workers_of(queue) if w.loads[0].overrunning == [job.id]])
    assert (runs, [lease.expired for lease in queue.get_leases()]) == ([1], [False])
    gate.set()
    job = wait_for(queue, job, "completed")
    assert (runs, job.error) == ([1, 2], "Timed out after 0.2 s.")


def test_a_bare_worker_fails_a_stuck_job_for_good_and_is_unwell(make_worker, start, queue, gate):
    worker, runs = make_worker(grace=0), []

    def stuck(job):
        runs.append(job)
        try:
            gate.wait()
        finally:
            job.log("too late")
            job.update_progress("too late")

    worker.register("jobs", stuck, name="stuck", timeout=0.05, attempts=4)
    worker.register("jobs", lambda job: None)
    job, following = queue.add("stuck"), queue.add("next")
    start(worker)
    job = wait_for(queue, job, "failed")
    assert (job.attempts_made, "could not be stopped" in job.error) == (1, True)
    shown = unwell(queue)
    assert f"job {job.id} (stuck) could not be stopped" in shown.problem
    assert (shown.loads[0].can_work, queue.get_job_state(following.id)) == (False, "waiting")
    gate.set()
    wait_for(queue, following, "completed")
    wait_until(lambda: workers_of(queue)[0].state == "running")
    assert (len(runs), queue.get_job(job.id).progress, queue.get_job_logs(job.id).count) == (
        1,
        0,
        0,
    )


def test_logs_and_progress_of_a_run_that_lost_its_lease_are_refused(
    worker, start, queue, raw, gate
):
    runs = []

    @worker.handler("jobs", concurrency=2)
    async def run(job):
        runs.append(job)
        if len(runs) == 1:
            await asyncio.sleep(600)
        await job.update_progress("second")
        await runs[0].update_progress("first")
        await runs[0].log("first")

    job = queue.add("job")
    start(worker)
    wait_until(lambda: runs)
    raw.delete(ops.ref(queue).key(f"{job.id}:lock"))
    queue.recover()
    assert wait_for(queue, job, "completed").progress == "second"
    assert queue.get_job_logs(job.id).count == 0


@pytest.mark.parametrize("in_subtask", [False, True])
def test_a_handler_that_blocks_the_loop_is_the_one_that_times_out(worker, queue, in_subtask):
    async def block():
        time.sleep(600)

    @worker.handler("jobs", name="blocks", concurrency=11)
    async def blocks(job):
        await (asyncio.gather(block()) if in_subtask else block())

    @worker.handler("jobs")
    async def neighbour(job):
        for _ in range(3):
            await asyncio.sleep(0)

    # They wait for a second longer than their timeout, and need next to no time of their own.
    add_many(queue, 10, timeout=1)
    blocker = queue.add("blocks", timeout=1)
    worker.run(burst=True)
    blocker = queue.get_job(blocker.id)
    assert blocker.error == "Timed out after 1 s. It blocked the worker's event loop."
    assert "in block\n" in blocker.traces[0]
    assert (queue.counts()["completed"], queue.counts()["failed"]) == (10, 1)


def test_a_handler_that_returns_late_has_timed_out(worker, queue):
    @worker.handler("jobs", timeout=0.001)
    async def block(job):
        time.sleep(0.005)

    job = queue.add("job")
    worker.run(burst=True)
    assert queue.get_job(job.id).error.startswith("Timed out")


def test_a_blocked_loop_is_shown_with_its_job_to_that_queue_alone(
    worker, start, connection, queue, gate, caplog
):
    @worker.handler("jobs")
    async def block(job):
        job.log("before")
        gate.wait()

    worker.register("other", block)
    job = queue.add("block")
    start(worker)
    assert f"by job {job.id} (block)" in unwell(queue).problem
    assert "by a job of another queue" in unwell(connection.queue("other")).problem
    assert queue.get_job_logs(job.id).lines == ["before"]
    assert "loop_blocked" in actions(caplog)
    gate.set()
    wait_for(queue, job, "completed")


def test_a_worker_with_a_problem_claims_nothing_and_says_why(worker, start, queue):
    worker.register("jobs", lambda job: None)
    worker.report_problem("The disk is full.")
    job = queue.add("job")
    start(worker)
    assert unwell(queue).problem == "The disk is full."
    assert queue.get_job_state(job.id) == "waiting"
    worker.clear_problem("The disk is full.")
    wait_for(queue, job, "completed")
