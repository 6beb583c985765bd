"""The worker that tests start as a real process. Each handler logs its pid on the job."""

import asyncio
import ctypes
import json
import logging
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from queuecore.worker import JsonFormatter, Worker, supervise
from tests.queuecore.worker import bad_handlers

options = json.loads(sys.argv[1])
processes, burst = options.pop("processes", None), options.pop("burst", False)
batch_size = options.pop("batch", None)
forked = []


def hold(job):
    """Runs until the file named by its data exists, and never looks at should_stop."""
    job.log(os.getpid())
    while not Path(job.data).exists():
        time.sleep(0.01)
    return os.getpid()


async def hold_async(job):
    await job.log(os.getpid())
    while not Path(job.data).exists():
        await asyncio.sleep(0.01)
    return os.getpid()


async def hold_the_loop(job):
    return hold(job)


async def linger(job):
    await asyncio.sleep(job.data)


async def kill(job):
    os.kill(os.getpid(), signal.SIGKILL)


async def kill_with_monitor(job):
    """As the end of a container does."""
    subprocess.run(["pkill", "-KILL", "-P", str(os.getpid())])
    await kill(job)


def pid(job):
    return os.getpid()


def hog(job):
    forked.append(b"x" * job.data)
    return os.getpid()


def spin(job):
    job.log(os.getpid())
    return sum(range(10**13))  # One C call: it holds the GIL, and no signal handler runs.


async def hold_the_gil(job):
    await job.log(os.getpid())
    with suppress(InterruptedError):
        re.match("(a+)+b", "a" * 99)  # Until SIGALRM.


def interrupt(*_):
    raise InterruptedError


def fail(job):
    raise ValueError("from the child")


def describe(job):
    job.update_progress(100)
    return {"data": job.data, "pid": os.getpid(), "forked": len(forked)}


def batch(jobs):
    if any(job.data == "crash" for job in jobs):
        ctypes.string_at(0)
    if any(job.data == "hang" for job in jobs):
        time.sleep(600)


def build():
    worker = Worker(**{"concurrency": 10, **options})
    for handler in (
        hold,
        hold_async,
        hold_the_loop,
        linger,
        kill,
        kill_with_monitor,
        pid,
        hog,
        hold_the_gil,
        *bad_handlers.IN_THE_WORKER,
    ):
        worker.register("jobs", handler, name=handler.__name__)
    for handler in (hold, spin, kill, fail, describe, *bad_handlers.ISOLATED):
        worker.register("jobs", handler, name=f"isolated {handler.__name__}", isolation="process")
    if batch_size:
        worker.register("jobs", batch, name="batch", batch=batch_size)
    worker.on_fork(lambda: forked.append(True))
    return worker


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    logging.getLogger().handlers[0].setFormatter(JsonFormatter())
    signal.signal(signal.SIGALRM, interrupt)
    if processes:
        sys.exit(supervise(build, processes, burst))
    build().run(burst)
