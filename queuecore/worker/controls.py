"""What a worker has been told to do. Any thread, or a signal handler, may change it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from queuecore.ops.consume.workers import check_concurrency


@dataclass
class Controls:
    grace: float
    cap: int | None  # Slots for the whole process.
    slots: dict[str, int] = field(default_factory=dict)  # By queue, over what handlers state.
    inherited: dict[str, int] = field(default_factory=dict)  # In use by a predecessor.
    problems: tuple[str, ...] = ()  # While it has any, it claims nothing.
    paused: bool = False
    was_signalled: bool = False
    stop_reason: str | None = None
    deadline: float = math.inf  # When running jobs are handed back, on the monotonic clock.
    notify: Callable[[], None] = lambda: None

    @property
    def state(self) -> str:
        return "stopping" if self.stop_reason else "paused" if self.paused else "running"

    @property
    def may_claim(self) -> bool:
        return not (self.paused or self.stop_reason or self.problems)

    def reset(self) -> None:
        """For the worker's next run."""
        self.stop_reason, self.deadline, self.was_signalled = None, math.inf, False

    def stop(self, reason: str, grace: float | None = None) -> None:
        if self.stop_reason in (None, "recycled"):
            self.stop_reason = reason
        grace = self.grace if grace is None else grace
        self.deadline = min(self.deadline, time.monotonic() + grace)
        self.notify()

    def recycle(self) -> None:
        # No deadline: a job longer than the grace period would be handed back at every recycling.
        if self.stop_reason is None:
            self.stop("recycled", math.inf)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self.notify()

    def set_problem(self, problem: str, is_present: bool) -> None:
        if (problem in self.problems) != is_present:
            others = (one for one in self.problems if one != problem)
            self.problems = (*others, problem) if is_present else tuple(others)
            self.notify()

    def set_concurrency(self, slots: int, queue: str | None) -> None:
        check_concurrency(slots)
        if queue is None:
            self.cap = slots
        else:
            self.slots[queue] = slots
            # Left lower, the cap would make the change do nothing.
            self.cap = self.cap and max(self.cap, slots)
        self.notify()
