"""Handlers as real code has them, for app.py. Each notes its runs in the file `data["runs"]`."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RUNAWAY = re.compile("(a+)+b"), "a" * 99


def note(job, event="start"):
    with open(job.data["runs"], "a") as runs:
        runs.write(f"{event} {job.id} {os.getpid()}\n")


def is_open(job):
    return Path(job.data["gate"]).exists()


def waits(job):
    note(job)
    while not is_open(job):
        time.sleep(0.01)


async def waits_async(job):
    note(job)
    while not is_open(job):
        await asyncio.sleep(0.01)


def sleeps(job):
    note(job)
    time.sleep(600)


def cleans_up(job):
    note(job)
    try:
        time.sleep(600)
    finally:
        note(job, f"finally:{job.stop_reason}")


async def cleans_up_async(job):
    note(job)
    try:
        await asyncio.sleep(600)
    finally:
        note(job, f"finally:{job.stop_reason}")


def regex(job):
    note(job)
    RUNAWAY[0].match(RUNAWAY[1])


async def regex_async(job):
    regex(job)


async def big_sum(job):
    note(job)
    sum(range(10**13))  # It holds the GIL, and never looks for a signal.


async def swallows_stops(job):
    note(job)
    while True:
        try:  # noqa: SIM105
            time.sleep(600)
        except BaseException:
            pass


def hangs_in_logging(job):
    """As when a log handler's socket stalls."""
    logging.getLogger().handlers[0].acquire()
    sleeps(job)


def segfaults(job):
    note(job)
    ctypes.string_at(0)


async def segfaults_in_a_subtask(job):
    async def part():
        segfaults(job)

    await asyncio.gather(part())


def exits(job):
    note(job)
    os._exit(3)


def lingers(job):
    note(job)
    time.sleep(0.15)
    note(job, "end")


def runs_a_program(job):
    subprocess.run(
        ["sh", "-c", 'echo start "$1" $$ >> "$0"; exec sleep 600', job.data["runs"], job.id],
        check=True,
    )


async def leaves_things_running(job):
    threading.Thread(target=time.sleep, args=[600], daemon=False).start()
    ThreadPoolExecutor().submit(time.sleep, 600)
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    child.start()
    return child.pid


def forks(job):
    multiprocessing.get_context("fork").Process(target=time.sleep, args=[600]).start()


def names_its_parent(job):
    job.update_progress(os.getppid())
    sleeps(job)


def uses_multiprocessing(job):
    fork = multiprocessing.get_context("fork")
    with fork.Pool(2) as pool:
        squares = pool.map(abs, [-1, -2])
    child = fork.Process(target=time.sleep, args=[600])
    child.start()
    child.terminate()
    child.join()
    writer = fork.Process(target=job.log, args=["from a child"])
    writer.start()
    writer.join()
    return [squares, child.exitcode]


async def uses_multiprocessing_async(job):
    return uses_multiprocessing(job)


IN_THE_WORKER = (
    *(waits, waits_async, sleeps, regex, regex_async, big_sum, swallows_stops, segfaults),
    *(segfaults_in_a_subtask, exits, lingers, runs_a_program, leaves_things_running),
    *(hangs_in_logging, forks, uses_multiprocessing, uses_multiprocessing_async),
)
ISOLATED = (cleans_up, cleans_up_async, regex, uses_multiprocessing, names_its_parent)
