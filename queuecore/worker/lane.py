"""One queue's share of a worker: its slots, the jobs it holds, and the results it has to send."""

import asyncio
from collections.abc import Callable

from queuecore.claims import MOST_JOBS
from queuecore.outcomes import Finish
from queuecore.queue import AsyncQueue
from queuecore.worker.handler import BoundHandler
from queuecore.worker.job import RunningJob

_CALLS_IN_FLIGHT = 2
_SPLIT_FROM = 16  # With fewer slots, a second call costs more than the overlap saves.


class Lane:
    """Changed only on the event loop. Other threads may copy its collections."""

    def __init__(
        self,
        queue: AsyncQueue,
        handlers: dict[str | None, BoundHandler],
        notice: Callable[["Lane"], None],
    ) -> None:
        self.queue = queue
        self.name = queue.name
        self.handlers = handlers
        self._notice = notice
        self.concurrency = self._most_claimed = 1

        self.running = 0  # Handlers that have not returned, overrunning ones included.
        self.reserved = 0  # Slots that calls in flight are claiming for.
        self.calls: dict[str, float] = {}  # In flight: when each was sent, by its token.
        self.held: set[RunningJob] = set()  # From the claim until Redis has the outcome.
        self.overrunning: set[RunningJob] = set()
        self.finishes: list[Finish] = []
        self.unanswered: list[tuple[str, list[Finish]]] = []  # Calls to repeat, with their tokens.
        self.rate_limit_ms = 0  # To be set before the next call.

        self.hungry = True  # Whether a claim is worth trying.
        self.backlog = False  # Whether its last claim got all that it asked for.
        self.unfinished = False  # Whether Redis last said that jobs are ready or running.
        self.watched = False  # Whether a wait on its marker is under way.
        self.resting = False  # After an error.
        self.failures = 0
        self.refusal: Exception | None = None
        self.turn = 0  # When it was last given slots.
        self.completed = self.failed = 0
        self._timer: asyncio.TimerHandle | None = None

    def resize(self, concurrency: int) -> None:
        self.concurrency = concurrency
        # Half the slots a call: Redis then works on one half while Python works on the other.
        half = concurrency if concurrency < _SPLIT_FROM else (concurrency + 1) // 2
        self._most_claimed = min(half, MOST_JOBS)

    @property
    def load(self) -> int:
        return self.running + self.reserved

    @property
    def room(self) -> int:
        return self.concurrency - self.running - self.reserved

    @property
    def drained(self) -> bool:
        return not (self.hungry or self.unfinished or self.unanswered)

    def can_call(self) -> bool:
        return len(self.calls) < _CALLS_IN_FLIGHT and not self.resting

    def must_call(self) -> bool:
        return bool(self.finishes or self.unanswered)

    def wants(self) -> int:
        """How many jobs it would claim now."""
        return max(min(self.room, self._most_claimed), 0) if self.hungry else 0

    def notice(self) -> None:
        self._notice(self)

    def wake(self) -> None:
        self.hungry = True
        self._notice(self)

    def wake_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.wake)

    def finish(self, finish: Finish) -> None:
        self.finishes.append(finish)
        if len(self.finishes) == 1:
            self.wake()

    def take_finishes(self) -> list[Finish]:
        taken, self.finishes = self.finishes[:MOST_JOBS], self.finishes[MOST_JOBS:]
        self.hungry |= bool(self.finishes)
        return taken

    def rest(self) -> None:
        """Leave Redis alone for a moment, and longer after each error in a row."""
        if not self.resting:
            self.resting = True
            self.failures += 1
            asyncio.get_running_loop().call_later(min(0.1 * self.failures, 1), self._end_rest)

    def _end_rest(self) -> None:
        self.resting = False
        self.wake()


def share_slots(lanes: list[Lane], free: int) -> dict[Lane, int]:
    """Divide the process's free slots so that the queues' loads come out as even as they can."""
    shares = {}
    lanes = sorted(lanes, key=lambda lane: (lane.load, lane.turn))
    loads = sum(lane.load for lane in lanes)
    for left, lane in zip(range(len(lanes), 0, -1), lanes, strict=True):
        if free <= 0:
            break
        level = -(-(free + loads) // left)
        shares[lane] = share = max(min(lane.wants(), level - lane.load, free), 0)
        free -= share
        loads -= lane.load
    return shares
