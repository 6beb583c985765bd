"""A step that is running, or that its attempt ended in, can be seen from outside."""

import asyncio
import time

import pytest

from queuecore.worker.workflows import long_steps
from tests.support import wait_until


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(long_steps, "LOOK_SECONDS", 0.02)


def unfinished(queue):
    return [(s.name, s.status, s.details["tries"]) for s in queue.get_job("1").unfinished_steps]


def test_a_step_shows_while_it_runs_even_if_it_blocks(queue, raw, prefix, worker, handle, start):
    def charge(job):
        while not raw.exists(f"{prefix}-{job.attempts_made}"):
            time.sleep(0.01)
        return 1 / job.attempts_made

    def flow(job):
        yield job.step("reserve", str)
        yield job.step("charge", charge, job)

    handle(flow, attempts=2, backoff=0)
    queue.add("order")
    start(worker)
    for attempt in (0, 1):
        wait_until(lambda tries=attempt + 1: unfinished(queue) == [("charge", "running", tries)])
        job = queue.get_job("1")
        assert job.unfinished_steps[0].started_at >= job.steps[0].finished_at
        raw.set(f"{prefix}-{attempt}", 1, ex=60)
    wait_until(lambda: queue.get_job_state("1") == "completed")
    assert unfinished(queue) == []


def test_a_cancelled_job_keeps_the_step_that_it_was_in_until_it_is_retried(queue, worker, start):
    async def flow(job):
        await job.step("hang", asyncio.Event().wait)

    worker.register("jobs", flow)
    queue.add("order")
    start(worker)
    wait_until(lambda: unfinished(queue))
    queue.cancel_job("1")
    queue.pause()
    assert unfinished(queue) == [("hang", "interrupted", 1)]
    queue.retry_job("1")
    assert unfinished(queue) == []


def test_a_step_that_the_handler_gives_up_on_no_longer_shows(queue, worker, start):
    async def flow(job):
        task = asyncio.create_task(job.step("slow", asyncio.Event().wait))
        await asyncio.to_thread(wait_until, lambda: unfinished(queue))
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: not unfinished(queue))

    worker.register("jobs", flow)
    queue.add("order")
    start(worker)
    wait_until(lambda: queue.get_job("1").finished_at)
    assert queue.get_job_state("1") == "completed"
