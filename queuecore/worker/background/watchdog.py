"""The thread that times handlers out, and follows each stop through until the handler has ended.

    0 s       It is told: `should_stop`, or a cancelled `await`.
    1 s       JobStopped is raised in it.
    2 s       An isolated handler is killed. Any other is overrunning, and keeps its slot.
    `grace`   It is stuck. A supervised process is replaced, and a bare worker gives the job up.

It does no I/O, so an outage of Redis cannot delay it.
"""

import logging
import signal
from collections.abc import Callable
from time import monotonic
from types import FrameType

from queuecore.worker.activity import ActivityTable
from queuecore.worker.controls import Controls
from queuecore.worker.engine.attempt import HELD, Attempt
from queuecore.worker.engine.outcome import in_words
from queuecore.worker.executors.calling import interrupt_here, interrupt_thread
from queuecore.worker.executors.tasks import TaskExecutor
from queuecore.worker.executors.timeouts import Timeouts
from queuecore.worker.logging_locks import may_take_global_lock
from queuecore.worker.logs import report_aside
from queuecore.worker.settings import GIVE_UP_AFTER, INTERRUPT_AFTER, KILL_AFTER
from queuecore.worker.signals import INTERRUPT_SIGNAL

TICK = 0.1
_LOOP_IS_SLOW = 0.3
_LOOP_IS_BLOCKED = 3.0


class Watchdog:
    def __init__(
        self,
        controls: Controls,
        timeouts: Timeouts,
        activity: ActivityTable,
        tasks: TaskExecutor,
        on_loop: Callable[..., None],
        running: Callable[[], list[Attempt]],
        give_up: Callable[[Attempt], None],
    ) -> None:
        self.takes_signals = False  # Whether `handle_signal` is installed, on the loop's thread.
        self._controls = controls
        self._timeouts = timeouts
        self._activity = activity
        self._tasks = tasks
        self._on_loop = on_loop
        self._running = running
        self._give_up = give_up
        self._stopped: set[Attempt] = set()
        self._overrunning: set[Attempt] = set()
        self.stuck: set[Attempt] = set()
        self._pinged_at: float | None = None

    def watch_stopped(self, attempt: Attempt) -> None:
        self._stopped.add(attempt)

    def is_overrunning(self, attempt: Attempt) -> bool:
        return attempt in self._overrunning

    @property
    def loop_is_slow(self) -> bool:
        return self._blocked_for() > _LOOP_IS_SLOW

    def loop_problem(self) -> tuple[str, Attempt | None] | None:
        """How long the event loop has been blocked, and by whom if that is known."""
        seconds = self._blocked_for()
        if seconds < _LOOP_IS_BLOCKED:
            return None
        is_one_step = monotonic() - self._tasks.step_began > _LOOP_IS_BLOCKED / 2
        return in_words(int(seconds) * 1000), self._tasks.current if is_one_step else None

    def tick(self) -> None:
        self._activity.tick()
        self._timeouts.tick()
        if self._pinged_at is None:
            self._pinged_at = monotonic()
            self._on_loop(self._pong)
        if monotonic() >= self._controls.deadline:
            for attempt in self._running():
                attempt.stop("shutdown")
        if self._stopped:
            self._follow_stops()

    def handle_signal(self, _: int, frame: FrameType | None) -> None:
        """Runs inside the code that blocks the loop, even a regex that holds the GIL."""
        if not (attempt := self._tasks.current):
            return
        if reason := self._activity.take_stop_request(attempt.key):
            attempt.stop(reason)
        is_due = reason or monotonic() - attempt.stopped_at >= INTERRUPT_AFTER
        if is_due and not may_take_global_lock(frame):
            interrupt_here(attempt, frame)

    def _follow_stops(self) -> None:
        running = set(self._running())
        for group in (self._stopped, self._overrunning, self.stuck):
            group.difference_update(group.copy() - running)
        now, controls = monotonic(), self._controls
        max_wait = GIVE_UP_AFTER if now >= controls.deadline else max(controls.grace, GIVE_UP_AFTER)
        for attempt in self._stopped.copy():
            stopped_for = now - attempt.stopped_at
            if stopped_for >= INTERRUPT_AFTER and not attempt.was_interrupted:
                self._interrupt(attempt)
            if attempt.handler.runs_in == "process":
                continue  # Its own thread kills it.
            if stopped_for >= KILL_AFTER and attempt not in self._overrunning:
                self._overrunning.add(attempt)
                message = f"was told to stop ({attempt.stop_reason}), and runs on in its slot."
                report_aside(logging.WARNING, "job_overrunning", message, attempt.job)
            if stopped_for >= max_wait and attempt not in self.stuck:
                self.stuck.add(attempt)
                if attempt.lease_state is HELD:
                    self._give_up(attempt)

    def _interrupt(self, attempt: Attempt) -> None:
        if attempt is self._tasks.current and self.takes_signals:
            signal.pthread_kill(self._tasks.thread_id, INTERRUPT_SIGNAL)
        else:
            interrupt_thread(attempt)

    def _pong(self) -> None:
        self._pinged_at = None

    def _blocked_for(self) -> float:
        pinged_at = self._pinged_at
        return 0 if pinged_at is None else monotonic() - pinged_at
