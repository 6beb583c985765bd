"""Queuedeck with its default settings."""

import asyncio
import os
import time
from functools import wraps

from common import CONCURRENCY, JOBS, QUEUE, SCENARIO, SETTINGS, URL, count, data_of, report

from queuecore import Queue, Worker


def timed(work):
    @wraps(work)
    def run():
        queue = Queue(QUEUE, URL)
        queue.is_paused()  # Connects.
        start, cpu = time.monotonic(), time.process_time()
        work(queue)
        report(seconds=time.monotonic() - start, cpu=time.process_time() - cpu)

    return run


def serve(handler):
    worker = Worker(URL)
    worker.handler(QUEUE, concurrency=CONCURRENCY)(handler)
    worker.run()


@timed
def bulk_add(queue):
    for first in range(0, JOBS, SETTINGS["batch"]):
        numbers = range(first, min(first + SETTINGS["batch"], JOBS))
        queue.add_bulk([{"name": "job", "data": data_of(n)} for n in numbers])


@timed
def single_add(queue):
    for n in range(JOBS):
        queue.add("job", data_of(n))


def process():
    async def handle(job):
        count(job.data)

    serve(handle)


def process_def():
    serve(lambda job: count(job.data))


def process_mixed():
    async def handle(job):
        await asyncio.sleep((0, 0, 0, 0.001, 0.02)[job.data["n"] % 5])
        count(job.data)

    serve(handle)


def fail_some():
    async def handle(job):
        if job.data["n"] % 5 == 0 and not job.attempts_made:
            raise ConnectionError("The mail server is busy.")
        count(job.data)

    serve(handle)


def report_awaiting():
    async def handle(job):
        await job.log("Fetched the order.")
        await job.update_progress(50)
        await job.log("Sent the receipt.")
        count(job.data)

    serve(handle)


def write_notes(job):
    job.log("Fetched the order.")
    job.update_progress(50)
    job.log("Sent the receipt.")
    count(job.data)


def report_unawaited():
    async def handle(job):
        write_notes(job)

    serve(handle)


def report_def():
    serve(write_notes)


def many_queues():
    worker, delays = Worker(URL, lease=SETTINGS["lease"]), []

    async def handle(job):
        if job.name == "long":
            await asyncio.sleep(2 * SETTINGS["lease"])
            return
        delays.append(time.monotonic() - job.data["sent"])
        if len(delays) == JOBS:
            report(delays=delays)

    def measure_idling():
        time.sleep(5)
        report()
        cpu = time.process_time()
        time.sleep(SETTINGS["idle"])
        report(cpu=time.process_time() - cpu)

    for number in range(SETTINGS["queues"]):
        worker.register(f"q{number}", handle)
    worker.every(3600, measure_idling)
    worker.run()


def discard():
    """Keeps no tally, so that the worker's memory is its own."""

    async def handle(job):
        return None

    report(pid=os.getpid())
    serve(handle)


def listen():
    delays = []

    async def handle(job):
        delays.append(time.monotonic() - job.data["sent"])
        if len(delays) == JOBS:
            report(delays=delays)

    serve(handle)


@timed
def trickle(queue):
    for n in range(JOBS):
        time.sleep(0.005)
        queue.add("job", {**data_of(n), "sent": time.monotonic()})


retry = timed(lambda queue: queue.retry_jobs())
clean = timed(lambda queue: queue.clean("completed"))
drain = timed(lambda queue: queue.drain())

globals()[SCENARIO]()
