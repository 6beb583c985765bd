"""Several worker processes under one parent, which replaces those that crash or are recycled."""

import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from queuecore.errors import QueueError
from queuecore.integers import whole
from queuecore.worker.logs import report
from queuecore.worker.signals import STOP_SIGNALS, describe_exit, handling_stop_signals
from queuecore.worker.worker import Worker

# A child's exit code tells the parent why it ended. Any other code is a crash.
_DONE, _REPLACE, _CANNOT_START = 64, 75, 78
_SETTLED_AFTER = 10.0  # A child that lived this long was not in a crash loop.
_LONGEST_DELAY = 5.0


def supervise(factory: Callable[[], Worker], processes: int = 1, burst: bool = False) -> int:
    """Run `factory()`'s worker in each of `processes` forked children. Returns an exit code.

    Call it on the main thread, before starting other threads.
    """
    return _Supervisor(factory, whole(processes, "processes", 1), burst).run()


@dataclass
class _Place:
    process: BaseProcess | None = None
    start_at: float = 0.0
    delay: float = 0.0
    starts: int = 0


class _Supervisor:
    def __init__(self, factory: Callable[[], Worker], processes: int, burst: bool) -> None:
        self.factory = factory
        self.burst = burst
        self.places = [_Place() for _ in range(processes)]
        self.stopping = False
        self.exit_code = 0

    def run(self) -> int:
        with handling_stop_signals(self.stop):
            while self.places:
                for place in list(self.places):
                    self.tend(place)
                wait([place.process.sentinel for place in self.places if place.process], 0.1)
        return self.exit_code

    def stop(self, at_once: bool = False) -> None:
        self.stopping = True
        for place in self.places:
            process = place.process
            if process and process.pid and process.exitcode is None:
                os.kill(process.pid, signal.SIGQUIT if at_once else signal.SIGTERM)

    def tend(self, place: _Place) -> None:
        if place.process:
            if (code := place.process.exitcode) is not None:
                self.bury(place, place.process.pid, code)
        elif self.stopping:
            self.places.remove(place)
        elif time.monotonic() >= place.start_at:
            self.start(place)

    def start(self, place: _Place) -> None:
        process = multiprocessing.get_context("fork").Process(
            target=_child, args=(self.factory, self.burst, os.getpid())
        )
        # Held back until each side is ready for them: a stop must not miss the new child.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            if not self.stopping:
                process.start()
                place.process, place.start_at = process, time.monotonic()
                place.starts += 1
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def bury(self, place: _Place, pid: int | None, code: int) -> None:
        place.process = None
        now = time.monotonic()
        if code == _CANNOT_START and (place.starts == 1 or self.burst):
            self.exit_code = 1  # A mistake in the set-up, which no restart would mend.
            self.stop()
        elif code == _DONE:
            self.places.remove(place)
        elif code != _REPLACE and not self.stopping:
            looping = now - place.start_at < _SETTLED_AFTER
            place.delay = min(place.delay * 2 + 0.1, _LONGEST_DELAY) if looping else 0.0
            place.start_at = now + place.delay
            report(
                logging.ERROR,
                "process_crashed",
                f"Worker process {pid} {describe_exit(code)}. Starting another.",
                pid=pid,
            )


def _child(factory: Callable[[], Worker], burst: bool, parent: int) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, _leave_before_starting)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def stop_if_orphaned() -> None:
        if os.getppid() != parent:
            worker.stop()

    try:
        worker = factory()
        worker.hooks.after_fork()
        worker.every(1, stop_if_orphaned)
        reason = worker.run(burst=burst)
    except Exception as error:
        explained = isinstance(error, QueueError)
        message = f"The worker cannot run: {error}"
        report(logging.ERROR, "worker_failed", message, error=None if explained else error)
        sys.exit(_CANNOT_START)
    sys.exit(_DONE if reason in ("drained", "dismissed") else _REPLACE)


def _leave_before_starting(*_: Any) -> None:
    sys.exit(_REPLACE)
