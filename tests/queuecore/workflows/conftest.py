import asyncio
import inspect

import pytest

from tests.queuecore.worker.conftest import gate, make_worker, start, worker

__all__ = ["gate", "make_worker", "start", "worker"]


@pytest.fixture(params=["def", "async", "isolated"])
def handle(request, worker):
    """Registers a generator as each kind of handler. It yields what an async one would await."""

    def run_def(flow, job):
        running, value = flow(job), None
        try:
            while True:
                value = running.send(value)
        except StopIteration as end:
            return end.value

    async def run_async(flow, job):
        running, resume, value = flow(job), "send", None
        try:
            while True:
                awaited = getattr(running, resume)(value)
                try:
                    resume, value = "send", await awaited if inspect.isawaitable(awaited) else None
                except (Exception, asyncio.CancelledError) as error:
                    resume, value = "throw", error
        except StopIteration as end:
            return end.value

    def register(flow, **options):
        async def as_async(job):
            return await run_async(flow, job)

        function = as_async if request.param == "async" else lambda job: run_def(flow, job)
        isolation = "process" if request.param == "isolated" else None
        worker.register("jobs", function, isolation=isolation, **options)

    return register


@pytest.fixture
def ran(raw, prefix):
    """`ran(name)` counts a run in Redis, where another process can too. `ran.counts()` reads."""

    def count(name, result=None):
        raw.hincrby(f"{prefix}-ran", name)
        return result

    count.counts = lambda: {name: int(n) for name, n in raw.hgetall(f"{prefix}-ran").items()}
    return count
