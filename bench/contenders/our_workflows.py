"""Queuedeck's workflows. The time is from the first add until the last one is stored as done."""

import os
import time

from common import CONCURRENCY, JOBS, QUEUE, SCENARIO, URL, data_of, report

from queuecore import Queue, Worker

STEPS = ("one", "two", "three", "four", "five")


def nothing():
    pass


async def nothing_async():
    pass


def steps_def(job):
    for name in STEPS:
        job.step(name, nothing)


async def steps_async(job):
    for name in STEPS:
        await job.step(name, nothing_async)


async def wait(job):
    sent = await job.wait_for("go", timeout=86_400)
    return time.monotonic() - sent


worker, queue = Worker(URL), Queue(QUEUE, URL)
worker.register(QUEUE, globals()[SCENARIO], concurrency=CONCURRENCY)
if SCENARIO == "wait":
    report(pid=os.getpid())
    worker.run()
else:
    began = time.monotonic()
    queue.add_bulk([{"name": "job", "data": data_of(n)} for n in range(JOBS)])
    worker.run(burst=True)
    seconds = time.monotonic() - began
    assert queue.counts()["completed"] == JOBS and len(queue.get_job(str(JOBS)).steps) == len(STEPS)
    report(seconds=seconds)
