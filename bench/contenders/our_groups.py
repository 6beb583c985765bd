"""Queuedeck with groups. The queue's limits are set beforehand."""

import time

from common import CONCURRENCY, JOBS, QUEUE, SCENARIO, SETTINGS, URL, count, data_of, report

from queuecore import Queue, Worker


def add():
    queue, batch, groups = Queue(QUEUE, URL), SETTINGS["batch"], SETTINGS["groups"]
    queue.is_paused()  # Connects.
    start = time.monotonic()
    for first in range(0, JOBS, batch):
        if batch == 1:
            queue.add("job", data_of(first), group=f"g{first % groups}")
            continue
        numbers = range(first, min(first + batch, JOBS))
        queue.add_bulk(
            [{"name": "job", "data": data_of(n), "group": f"g{n % groups}"} for n in numbers]
        )
    report(seconds=time.monotonic() - start)


def process():
    async def handle(job):
        count(job.data)

    worker = Worker(URL)
    worker.register(QUEUE, handle, concurrency=CONCURRENCY)
    worker.run()


globals()[SCENARIO]()
