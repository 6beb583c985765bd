"""Running `def` handlers on long-lived threads."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import SimpleQueue

from queuecore.worker.activity import ActivityTable
from queuecore.worker.engine import outcome as outcomes
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.engine.outcome import Outcome
from queuecore.worker.executors.timeouts import Timeouts
from queuecore.worker.logging_locks import release_logging_locks

# Runs an attempt, and calls the second argument when the handler has returned.
Run = Callable[[Attempt, Callable[[Attempt], None]], Outcome]


class ThreadExecutor:
    """Has as many threads as it has ever had jobs at once, so no job waits for one."""

    def __init__(
        self, run: Run, context: Context, timeouts: Timeouts, activity: ActivityTable
    ) -> None:
        self._run = run
        self._context = context
        self._timeouts = timeouts
        self._activity = activity
        self._loop = asyncio.get_running_loop()
        self._inbox: SimpleQueue[Attempt | None] = SimpleQueue()
        self._done: deque[tuple[Attempt, Outcome, bool]] = deque()
        self._loop_was_woken = False
        self._threads = self._busy = 0

    def start(self, attempt: Attempt) -> None:
        if self._threads == self._busy:
            # A daemon, so that a handler that never returns cannot keep the process alive.
            name = f"queuecore-handler-{self._threads + 1}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()
            self._threads += 1
        self._busy += 1
        self._inbox.put(attempt)

    def close(self) -> None:
        for _ in range(self._threads):
            self._inbox.put(None)

    def _serve(self) -> None:
        keys, slot = self._activity.keys, self._activity.register_thread()
        is_last = False
        while not is_last and (attempt := self._inbox.get()) is not None:
            keys[slot] = attempt.key
            try:
                if attempt.may_time_out:
                    self._timeouts.start(attempt)
                outcome = self._context.copy().run(self._run, attempt, self._timeouts.finish)
            except BaseException as error:
                outcome = outcomes.internal_error(attempt.job, error)
            keys[slot] = 0
            # A stop may have cut anything short, so what the thread holds is not used again.
            is_last = attempt.stop_reason is not None
            self._done.append((attempt, outcome, is_last))
            del attempt, outcome  # An idle thread must not keep a large payload alive.
            if not self._loop_was_woken:
                self._loop_was_woken = True
                with suppress(RuntimeError):  # The worker has stopped without this job.
                    self._loop.call_soon_threadsafe(self._collect)
        release_logging_locks()
        self._activity.unregister_thread(slot)

    def _collect(self) -> None:
        self._loop_was_woken = False
        while self._done:
            attempt, outcome, thread_has_ended = self._done.popleft()
            self._busy -= 1
            self._threads -= thread_has_ended
            attempt.end(outcome)
