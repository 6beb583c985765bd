"""Every claimed job is settled exactly once, and frees its slot, whatever raises."""

import asyncio
import logging
import sys
import threading
from collections import Counter
from contextlib import contextmanager

import pytest

from queuecore import ops
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.events import read_events
from queuecore.worker import current_job
from tests.queuecore.worker.helpers import add_many

KINDS = {"def": {}, "async": {}, "isolated": {"isolation": "process"}}
ENDINGS = ("completed", "failed")


class Hostile(Exception):
    def __getattr__(self, name):
        raise KeyError(name)

    def __str__(self):
        raise KeyError("str")

    def __bool__(self):
        raise KeyError("bool")


class BrokenFilter(logging.Filter):
    def filter(self, record):
        raise Hostile


def is_bad(job):
    return job.name == "bad"


def fail_for_bad(job, *_):
    if is_bad(job):
        raise Hostile


def break_function(monkeypatch, name):
    real = getattr(outcomes, name)
    monkeypatch.setattr(outcomes, name, lambda job, *rest: fail_for_bad(job) or real(job, *rest))


@contextmanager
def breaks_on_exit(job):
    yield
    fail_for_bad(job)


def vandalize(job):
    if is_bad(job):
        job.timer = job.handler = job.ended = job.id = job.token = job.queue = object()
        job.fields.clear()


def exit_for_bad(job):
    if is_bad(job):
        sys.exit(3)


# Each gives the handler's body, its options, and how the bad job ends after how many attempts.
def faults(worker, monkeypatch):
    def with_hook(hook):
        worker.around_job(hook)
        return lambda job: None

    def with_broken(name, body):
        break_function(monkeypatch, name)
        return body

    def with_broken_logging():
        logger = logging.getLogger("queuecore.worker")
        monkeypatch.setattr(logger, "filters", [BrokenFilter()])
        return fail_for_bad

    def check(data):
        return fail_for_bad(current_job()) or data

    return {
        "handler": lambda: (fail_for_bad, {}, "failed", 2),
        "exit": lambda: (exit_for_bad, {}, "failed", 2),
        "attributes": lambda: (vandalize, {}, "completed", 1),
        "result": lambda: (lambda job: Hostile() if is_bad(job) else 1, {}, "failed", 1),
        "hook": lambda: (
            with_hook(lambda j: fail_for_bad(j) or breaks_on_exit(j)),
            {},
            "failed",
            2,
        ),
        "hook's exit": lambda: (with_hook(breaks_on_exit), {}, "failed", 2),
        "validator": lambda: (lambda job: None, {"validate": check}, "failed", None),
        "backoff": lambda: (fail_for_bad, {"backoff": lambda *_: sys.exit()}, "delayed", 1),
        "formatter": lambda: (with_broken_logging(), {}, "failed", 2),
        "our success": lambda: (with_broken("completed", lambda job: None), {}, "failed", 1),
        "our failure": lambda: (with_broken("failed", fail_for_bad), {}, "failed", 1),
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", faults(None, None))
def test_a_fault_at_any_point_settles_the_job_once(worker, queue, monkeypatch, caplog, kind, fault):
    monkeypatch.setattr(logging.getLogger("queuecore"), "propagate", False)  # pytest's would raise.
    body, options, state, attempts = faults(worker, monkeypatch)[fault]()

    async def body_async(job):
        return body(job)

    worker.register("jobs", body_async if kind == "async" else body, **options, **KINDS[kind])
    bad, good = queue.add("bad", attempts=2), queue.add("good")
    worker.run(burst=True)  # With one slot, so the good job runs only if the bad one freed it.
    bad = queue.get_job(bad.id)
    assert (bad.state, queue.get_job_state(good.id)) == (state, "completed")
    assert bad.attempts_made == bad.attempts_started == (attempts or bad.attempts_started)
    endings = Counter(e.job_id for e in ops.run(queue, read_events) if e.name in ENDINGS)
    assert endings == Counter([good.id, *[bad.id] * (state in ENDINGS)])


def test_a_job_for_which_no_thread_can_be_had_is_put_off(worker, queue, monkeypatch):
    real = threading.Thread.start

    def start(thread):
        if "handler" in thread.name:
            raise RuntimeError("can't start new thread")
        real(thread)

    monkeypatch.setattr(threading.Thread, "start", start)
    worker.register("jobs", lambda job: None)
    job = queue.add("job")
    worker.run(burst=True)
    job = queue.get_job(job.id)
    assert (job.state, job.attempts_made) == ("delayed", 0)
    assert "can't start new thread" in job.note


async def exits_under_gather(job):
    async def part():
        sys.exit(3)

    await asyncio.gather(part())


async def cancels_itself(job):
    asyncio.current_task().cancel()
    await asyncio.sleep(600)


async def awaits_a_cancelled_task(job):
    task = asyncio.create_task(asyncio.sleep(600))
    task.cancel()
    await task


@pytest.mark.parametrize("on_own_loop", [True, False])
@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (exits_under_gather, "SystemExit(3)"),
        (cancels_itself, "CancelledError"),
        (awaits_a_cancelled_task, "CancelledError"),
    ],
)
def test_an_exit_or_a_cancel_from_inside_is_a_failed_attempt(
    worker, queue, handler, cause, on_own_loop
):
    worker.register("jobs", handler)
    job = queue.add("job", attempts=2)
    worker.run(burst=True) if on_own_loop else asyncio.run(worker.serve(burst=True))
    job = queue.get_job(job.id)
    assert (job.state, job.attempts_made, job.attempts_started) == ("failed", 2, 2)
    assert cause in job.error


def test_a_handler_that_cancels_every_task_does_not_end_the_worker(worker, queue):
    @worker.handler("jobs", concurrency=5)
    async def sweep(job):
        if job.data == 0:
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
        await asyncio.sleep(0)

    add_many(queue, 20)
    assert worker.run(burst=True) == "drained"
    assert queue.counts()["completed"] == 20


def test_each_async_job_has_a_task_of_its_own(worker, queue):
    tasks = set()

    @worker.handler("jobs", concurrency=50)
    async def note(job):
        tasks.add(asyncio.current_task())

    add_many(queue, 1000)
    worker.run(burst=True)
    assert len(tasks) == 1000


def test_a_worker_refuses_to_start_under_gevent(run_python):
    done = run_python(
        "from gevent import monkey; monkey.patch_all()\n"
        "from queuecore import Worker\n"
        "worker = Worker('unix:///nowhere')\n"
        "worker.register('jobs', print)\n"
        "worker.run()"
    )
    assert "WrongState: A worker cannot run in a process that gevent has patched" in done.stderr
