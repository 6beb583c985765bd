"""Handlers' timeouts. Time for which another job held the process up does not count."""

from collections.abc import Callable
from time import monotonic

from queuecore.worker.activity import ActivityTable
from queuecore.worker.engine.attempt import Attempt

_STALL_FROM = 0.5  # A longer gap between ticks means that no thread could run.


class Timeouts:
    def __init__(self, activity: ActivityTable) -> None:
        self._activity = activity
        self._timed: dict[Attempt, Callable[[Attempt], float]] = {}  # With the time lost to others.
        self._ticked = monotonic(), 0.0  # When, and how long the process has been stalled in all.

    def start(self, attempt: Attempt, lost: Callable[[Attempt], float] = lambda _: 0) -> None:
        if timeout_ms := attempt.policy.timeout_ms_of(attempt.job):
            attempt.deadline = self._now() - lost(attempt) + timeout_ms / 1000
            self._timed[attempt] = lost

    def finish(self, attempt: Attempt) -> None:
        """A handler that returns late has timed out, even if nothing could tell it so in time."""
        if lost := self._timed.pop(attempt, None):
            self._check(attempt, lost, self._now())

    def tick(self) -> None:
        """The watchdog calls it several times a second."""
        running, now = self._now(), monotonic()
        self._ticked = now, now - running
        for attempt, lost in self._timed.copy().items():
            self._check(attempt, lost, running)

    def _check(self, attempt: Attempt, lost: Callable[[Attempt], float], now: float) -> None:
        if now - lost(attempt) > attempt.deadline:
            attempt.stop("timeout")
        elif reason := self._activity.take_stop_request(attempt.key):
            attempt.stop(reason)

    def _now(self) -> float:
        """Stands still while the process is frozen, or while one call holds the GIL."""
        ticked_at, stalled = self._ticked
        return min(monotonic(), ticked_at + _STALL_FROM) - stalled
