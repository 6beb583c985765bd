"""Running `def` handlers, and minding isolated ones, on long-lived threads."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import SimpleQueue

from queuecore.worker.attempts import Outcome, judge_error
from queuecore.worker.job import RunningJob


class ThreadRunner:
    """Has as many threads as it has ever had jobs at once, so no job waits for one."""

    def __init__(self, context: Context, settle: Callable[[RunningJob, Outcome], None]) -> None:
        self.ready: list[RunningJob] = []
        self._loop = asyncio.get_running_loop()
        self._context = context
        self._settle = settle
        self._inbox: SimpleQueue[RunningJob | None] = SimpleQueue()
        self._done: deque[tuple[RunningJob, Outcome]] = deque()
        self._loop_was_woken = False
        self._threads = 0
        self._busy = 0

    def start(self) -> None:
        """See to it that the jobs in `ready` start."""
        self._busy += len(self.ready)
        for job in self.ready:
            self._inbox.put(job)
        self.ready.clear()
        while self._threads < self._busy:
            self._threads += 1
            # A daemon, so that a handler that never returns cannot keep the process alive.
            name = f"queuecore-handler-{self._threads}"
            threading.Thread(target=self._run, name=name, daemon=True).start()

    def close(self) -> None:
        for _ in range(self._threads):
            self._inbox.put(None)

    def _run(self) -> None:
        ident, fresh_context = threading.get_ident(), self._context.copy
        while (job := self._inbox.get()) is not None:
            job.runner = ident
            try:
                outcome = fresh_context().run(job.handler.attempt, job)
            except Exception as error:
                outcome = judge_error(job, error)
            job.ended = True
            self._done.append((job, outcome))
            del job, outcome  # An idle thread must not keep a large payload alive.
            if not self._loop_was_woken:
                self._loop_was_woken = True
                with suppress(RuntimeError):  # The worker has stopped without this job.
                    self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._loop_was_woken = False
        done, settle = self._done, self._settle
        while done:
            self._busy -= 1
            settle(*done.popleft())
