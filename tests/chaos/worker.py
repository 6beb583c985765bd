"""One of our workers in a chaos run. Its one argument is JSON; worker.js is its twin."""

import asyncio
import datetime
import json
import os
import sys
import threading
import time
from pathlib import Path

from tests.chaos.ledger import Ledger
from tests.chaos.workload import LEASE_MS, PREFIX, SLOTS


def set_clock_ahead(seconds):
    """Before anything imports the functions by name."""
    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + seconds * 10**9
    time.time = lambda: time.time_ns() / 10**9

    class Skewed(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return cls.fromtimestamp(time.time(), tz)

    datetime.datetime = Skewed


def end_with_parent():
    os.read(0, 1)
    os._exit(1)


def main(url, directory, name, threads=False, batch=False, skew=0, plant=None):
    threading.Thread(target=end_with_parent, daemon=True).start()
    if skew:
        set_clock_ahead(skew)
    from queuecore import Worker
    from tests.chaos import workflows
    from tests.chaos.endings import Listener
    from tests.chaos.plants import planted

    ledger = Ledger(Path(directory))

    def begin(job):
        claim = {"run": job.attempts_started, "claimed": int(job.fields["processedOn"])}
        claim["key"] = job.data.get("key")
        if job.queue == "tenants":
            claim["group"] = job.group
        ledger.write("started", queue=job.queue, id=job.id, worker=name, **claim)
        return job.data.get("sleep", 0) / 1000

    def end(job):
        if job.queue in ("capped", "tenants"):
            ledger.write("ended", queue=job.queue, id=job.id, run=job.attempts_started)
        if job.attempts_made < job.data.get("failures", 0):
            raise RuntimeError(f"run {job.attempts_started}")
        return f"run {job.attempts_started}"

    def handle(job):
        if seconds := begin(job):
            time.sleep(seconds)
        return end(job)

    async def handle_async(job):
        if seconds := begin(job):
            await asyncio.sleep(seconds)
        return end(job)

    def end_each(jobs):
        for job in jobs:
            try:
                yield end(job)
            except RuntimeError as error:
                yield error

    def handle_batch(jobs):
        time.sleep(max(map(begin, jobs)))
        return end_each(jobs)

    async def handle_batch_async(jobs):
        await asyncio.sleep(max(map(begin, jobs)))
        return end_each(jobs)

    patience = {"lease": LEASE_MS / 1000, "grace": 1, "max_stalls": 1000}
    worker = Worker(url, prefix=PREFIX, name=name, middleware=[Listener(ledger)], **patience)
    for number, (queue, slots) in enumerate(SLOTS.items()):
        if batch:
            function = handle_batch if number % 2 else handle_batch_async
            worker.register(queue, function, batch=slots, linger=0.05, concurrency=2)
        else:
            worker.register(queue, handle if threads else handle_async, concurrency=slots)
    workflows.register(worker, ledger, begin, end, threads)
    with planted(plant):
        worker.run()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
