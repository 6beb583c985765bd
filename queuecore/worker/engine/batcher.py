"""The claimed jobs of a queue with a batch handler, while they wait for their batch to fill.

They hold leases but no slot. A batch starts as a single job does, when the reply to a claim comes
with slots that the dispatcher has set aside. So the end of `linger` only asks for one more claim.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from math import inf
from time import monotonic

from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import MAX_JOBS
from queuecore.ops.consume.start_limits import NO_LIMITS, read_start_limits
from queuecore.transport.client import AsyncClient
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.engine.judging import judge
from queuecore.worker.engine.outcome import Setback
from queuecore.worker.handler import BoundHandler


class Batcher:
    """Only for the event loop. The jobs of the queue's other handlers wait here for a slot."""

    def __init__(
        self, handlers: Collection[BoundHandler], wake: Callable[[], None], may_linger: bool
    ) -> None:
        self.limits = NO_LIMITS
        self._lines: dict[BoundHandler, deque[tuple[float, Attempt]]] = {
            handler: deque() for handler in handlers
        }
        self._sizes = {handler: handler.declared.batch or 1 for handler in handlers}
        self._wake = wake
        self._may_linger = may_linger
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def __iter__(self) -> Iterator[Attempt]:
        return (attempt for line in self._lines.values() for _, attempt in line)

    def jobs_for(self, slots: int, maximum: int | None) -> int:
        """How many more jobs to claim, so as to fill these slots."""
        sizes = list(self._sizes.values())
        # A claim cannot choose by name, so with several handlers it fetches one batch of each.
        wanted = slots * sizes[0] if len(sizes) == 1 else slots + sum(sizes) - len(sizes)
        wanted = wanted if maximum is None else min(wanted, maximum)
        return max(min(wanted - len(self), MAX_JOBS), 0)

    async def read_limits(
        self, client: AsyncClient, queue: QueueRef, claimed: list[Job], asked: int
    ) -> None:
        """Only if jobs of different claims may meet, since one claim is within every limit."""
        if len(self) or 0 < len(claimed) < asked:
            jobs = [*(attempt.job for attempt in self), *claimed]
            self.limits = await client.run(read_start_limits(queue, jobs, self.limits))
        else:
            self.limits = NO_LIMITS

    def add(self, attempt: Attempt) -> None:
        linger = attempt.handler.declared.linger if self._may_linger else 0
        self._lines[attempt.handler].append((monotonic() + linger, attempt))

    def take(self, maximum: int | None, filling: Collection[BoundHandler]) -> list[Attempt]:
        """The jobs of the next call that is due, if any. Redis has more for those `filling`."""
        now, due = monotonic(), []
        for handler, line in self._lines.items():
            if not line or (maximum is not None and maximum <= 0):
                continue
            size = min(self._sizes[handler], maximum or inf, self.limits.per_batch or inf)
            jobs = (attempt.job for _, attempt in islice(line, int(size)))
            size = self.limits.fitting(jobs) or size
            if len(line) >= size or (line[0][0] <= now and handler not in filling):
                due.append((line, min(int(size), len(line))))
        if not due:
            return []
        line, count = min(due, key=lambda one: one[0][0][0])
        return [line.popleft()[1] for _ in range(count)]

    def drop_stopped(self) -> None:
        """Jobs that were cancelled, or lost their lease, while they waited."""
        for handler, line in self._lines.items():
            if stopped := [attempt for _, attempt in line if attempt.stop_reason]:
                gone = set(stopped)
                self._lines[handler] = deque(one for one in line if one[1] not in gone)
                for attempt in stopped:
                    attempt.end(judge(attempt))

    def hand_back(self) -> None:
        for line in self._lines.values():
            while line:  # The last first, since each goes to the front.
                _, attempt = line.pop()
                attempt.end(Setback(outcomes.handed_back(attempt.job)))

    def wake_when_due(self) -> None:
        if self._timer:
            self._timer.cancel()
        if heads := [line[0][0] for line in self._lines.values() if line]:
            # A loop's timers count whole milliseconds, and must not fire early.
            seconds = max(min(heads) - monotonic(), 0) + 0.001
            self._timer = asyncio.get_running_loop().call_later(seconds, self._wake)
