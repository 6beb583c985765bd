"""A supervised worker whose handlers misbehave on their first run. Its one argument is JSON.

Each run holds a lock on a file of its job, so the kernel says whether a job runs beside itself.
"""

import asyncio
import ctypes
import fcntl
import json
import os
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from queuecore.worker import Worker, supervise
from tests.chaos.ledger import Ledger
from tests.chaos.workload import PREFIX, UNRULY


class Hostile(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


def raise_hostile():
    raise Hostile


def loop():
    while True:
        time.sleep(0.001)


HARMLESS = "behaves"
# These run until their timeout stops them, or their process.
HANGS = {
    "loops": loop,
    "sleeps": lambda: time.sleep(600),
    "holds the GIL": lambda: re.match("(a+)+b", "a" * 99),
}
FAILS = {
    "raises": raise_hostile,
    "calls sys.exit": sys.exit,
    "crashes": lambda: ctypes.string_at(0),
    "calls os._exit": lambda: os._exit(1),
}
HANDLERS = ("def", "async", "isolated")


def unruly_job(random):
    options = {"name": random.choice(HANDLERS), "attempts": 100}
    if random.random() < 0.9:
        return {**options, "data": {"does": HARMLESS}}
    does = random.choice([*HANGS, *FAILS])
    return {**options, "data": {"does": does}, **({"timeout": 0.3} if does in HANGS else {})}


def build(url, directory, name):
    ledger, locks = Ledger(Path(directory)), Path(directory, "locks")
    locks.mkdir(exist_ok=True)

    @contextmanager
    def running(job):
        run = {"queue": job.queue, "id": job.id, "run": job.attempts_started}
        with (locks / job.id).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                ledger.write("overlapped", **run)
            ledger.write("started", worker=name, claimed=int(job.fields["processedOn"]), **run)
            if job.attempts_started == 1:
                {**HANGS, **FAILS}.get(job.data["does"], lambda: None)()
            yield f"run {job.attempts_started}"

    def handle(job):
        with running(job) as result:
            time.sleep(0.2)
            return result

    async def handle_async(job):
        with running(job) as result:
            await asyncio.sleep(0.2)
            return result

    # The lease outlasts every outage here: one that runs out does let a job run beside itself.
    worker = Worker(url, prefix=PREFIX, name=name, lease=20, grace=0.5, concurrency=20)
    worker.register(UNRULY, handle, name="def")
    worker.register(UNRULY, handle_async, name="async")
    worker.register(UNRULY, handle, name="isolated", isolation="process")
    return worker


if __name__ == "__main__":
    sys.exit(supervise(lambda: build(**json.loads(sys.argv[1]))))
