"""One queue's share of a worker: its slots, the jobs that it holds, and what it has to send."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from queuecore.model.keys import QueueRef
from queuecore.ops.consume.claims import MAX_GROUPED_JOBS, MAX_JOBS
from queuecore.ops.consume.outcomes import Finish
from queuecore.transport.scripts import LUA_CHARACTERS
from queuecore.worker.controls import Controls
from queuecore.worker.engine import outcome as outcomes
from queuecore.worker.engine.attempt import RELEASED, Attempt
from queuecore.worker.engine.batcher import Batcher
from queuecore.worker.engine.outcome import Outcome, Setback
from queuecore.worker.engine.stagger import Stagger
from queuecore.worker.engine.writes import WriteBatch, WriteBuffer
from queuecore.worker.handler import BoundHandler

# In flight for one queue, each for its part of the slots, so that Redis and Python work at once.
# Bulky jobs take longer and need a second round trip, which smaller parts overlap better.
CALLS, BULKY_CALLS = 2, 6
_MIN_PART = 8  # With fewer slots, another call costs more than the overlap saves.


@dataclass(slots=True)
class Call:
    """What one exchange carries. After an error it is repeated as it is, under the same token."""

    token: str
    attempts: list[Attempt] = field(default_factory=list)
    batches: list[WriteBatch] = field(default_factory=list)
    is_answered: bool = False

    @property
    def finishes(self) -> list[Finish]:
        return [attempt.finish for attempt in self.attempts if attempt.finish]


class QueueConsumer:
    """Changed only on the event loop. Other threads may copy its collections."""

    def __init__(
        self,
        queue: QueueRef,
        handlers: dict[str | None, BoundHandler],
        writes: WriteBuffer,
        controls: Controls,
        notice: Callable[["QueueConsumer"], None],
        watch_stopped: Callable[[Attempt], None],
    ) -> None:
        self.queue = queue
        self.name = queue.name
        self.handlers = handlers
        self.writes = writes
        self.watch_stopped = watch_stopped
        self._controls = controls
        self._notice = notice
        self.concurrency = self._max_claim = 1
        self._max_calls = CALLS

        self.running: set[Attempt] = set()  # Each has a slot until its handler returns.
        self.held: set[Attempt] = set()  # From the claim until Redis has the outcome.
        self.batcher: Batcher | None = None  # If one of its handlers takes batches.
        self.reserved = 0  # Slots that calls in flight are claiming for.
        self.inherited = 0  # Slots in use by the process that this one replaces.
        self.calls: dict[str, float] = {}  # In flight: when each was sent, by its token.
        self.stagger = Stagger()
        self.unanswered: list[Call] = []
        self.hold_ms = 0  # A handler's rate limit, to be set before the next call.
        self._settled: list[Attempt] = []
        self.has_news = False  # Whether a call might find an outcome or a write to carry.

        self.may_have_jobs = False  # Whether a claim is worth trying.
        self.has_backlog = False  # Whether its last claim got all that it asked for.
        self.is_unfinished = False  # Whether Redis last said that jobs are ready or running.
        self.is_watched = False  # Whether a wait on its marker is under way.
        self.is_resting = False  # After an error.
        self.failures = 0
        self.refusal: Exception | None = None
        self.turn = 0  # When it was last given slots.
        self.completed = self.failed = 0
        self._timer: asyncio.TimerHandle | None = None

    # Slots

    def resize(self, concurrency: int) -> None:
        self.concurrency = concurrency
        parts = max(min(concurrency // _MIN_PART, self._max_calls), 1)
        self._max_claim = min(-(-concurrency // parts), MAX_JOBS)

    def expect_bulky_jobs(self, are_bulky: bool) -> None:
        if (calls := BULKY_CALLS if are_bulky else CALLS) != self._max_calls:
            self._max_calls = calls
            self.resize(self.concurrency)

    @property
    def load(self) -> int:
        return len(self.running) + self.reserved

    @property
    def room(self) -> int:
        return self.concurrency - len(self.running) - self.reserved - self.inherited

    def wants(self) -> int:
        """How many jobs it would claim now."""
        return max(min(self.room, self._max_claim), 0) if self.may_have_jobs else 0

    @property
    def is_busy(self) -> bool:
        return bool(self.held or self.running or self.calls)

    @property
    def is_drained(self) -> bool:
        is_all_stuck = len(self.running) >= self.concurrency and not self.held
        return is_all_stuck or not (self.may_have_jobs or self.is_unfinished or self.unanswered)

    # What its attempts call

    @property
    def was_signalled(self) -> bool:
        return self._controls.was_signalled

    def free_slot(self, attempt: Attempt) -> None:
        self.running.discard(attempt)
        if not self.may_have_jobs or attempt.stop_reason:
            self.wake()

    def accept_outcome(self, attempt: Attempt, outcome: Outcome) -> None:
        if type(outcome) is Setback:
            if outcome.may_be_from_stop and self.was_signalled:
                outcome = outcomes.hand_back(attempt.job, "since it failed during the stop")
            self.failed += outcome.spends_attempt
            self.hold_ms = max(self.hold_ms, outcome.hold_ms)
            attempt.finish = outcome.finish
            if outcome.finish is None:
                self.release([attempt])
                return self.wake()
        else:
            self.completed += 1
            attempt.finish = outcome  # type: ignore[assignment]
        self._settled.append(attempt)
        return None if self.has_news else self.announce()

    # Calls

    def can_call(self) -> bool:
        return len(self.calls) < self._max_calls and not self.is_resting

    def must_call(self) -> bool:
        return self.has_news or bool(self.unanswered)

    def take_call(self, token: str) -> Call:
        if self.unanswered:
            self.may_have_jobs = True
            return self.unanswered.pop(0)
        call, self.has_news = Call(token), False
        if self.writes:
            self._take_with_writes(call)
        else:
            count = _call_size(self._settled)
            call.attempts, self._settled = self._settled[:count], self._settled[count:]
            self.has_news = bool(self._settled)
        return call

    def _take_with_writes(self, call: Call) -> None:
        """An outcome never overtakes its job's writes, and all of it fits in one script."""
        ready = [one for one in self._settled if self.writes.may_finish(one.job, set())]
        if sum(map(_size, ready)) <= LUA_CHARACTERS:
            call.batches = self.writes.take()
            beside = {batch.job for batch in call.batches}
            more = [one for one in self._settled if self.writes.may_finish(one.job, beside)]
            ready = more if sum(map(_size, more)) <= LUA_CHARACTERS else ready
        call.attempts = ready[: _call_size(ready)]
        taken = set(call.attempts)
        self._settled = [one for one in self._settled if one not in taken]

    def complete_call(self, call: Call) -> None:
        call.is_answered, self.failures, self.refusal = True, 0, None
        self.release(call.attempts)
        if call.batches:
            self.writes.sent(call.batches)
        self.has_news |= bool(self._settled or self.writes)

    def fail_call(self, call: Call) -> None:
        """Leave Redis alone for a moment, and longer after each error in a row."""
        self.unanswered.append(call)  # It may have claimed jobs.
        self.writes.stop_waiting(call.batches)
        if not self.is_resting:
            self.is_resting = True
            self.failures += 1
            asyncio.get_running_loop().call_later(min(0.1 * self.failures, 1), self._end_rest)

    def release(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            attempt.lease_state = RELEASED
        self.held.difference_update(attempts)

    # Getting the dispatcher's attention

    def notice(self) -> None:
        self._notice(self)

    def announce(self) -> None:
        """There is something to send."""
        self.has_news = True
        self._notice(self)

    def wake(self) -> None:
        """There may be something to claim."""
        self.may_have_jobs = True
        self._notice(self)

    def wake_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.wake)

    def _end_rest(self) -> None:
        self.is_resting = False
        self.wake()


def _call_size(attempts: list[Attempt]) -> int:
    """How many outcomes one call may carry. Groups take turns, so a sample finds their jobs."""
    if len(attempts) > MAX_GROUPED_JOBS and any(one.job.group for one in attempts[:2]):
        return MAX_GROUPED_JOBS
    return MAX_JOBS


def _size(attempt: Attempt) -> int:
    return len(attempt.finish.value) + len(attempt.finish.plan) if attempt.finish else 0


def share_slots(consumers: list[QueueConsumer], free: int) -> dict[QueueConsumer, int]:
    """Divide the process's free slots so that the queues' loads come out as even as they can."""
    shares = {}
    consumers = sorted(consumers, key=lambda consumer: (consumer.load, consumer.turn))
    loads = sum(consumer.load for consumer in consumers)
    for left, consumer in zip(range(len(consumers), 0, -1), consumers, strict=True):
        if free <= 0:
            break
        level = -(-(free + loads) // left)
        shares[consumer] = share = max(min(consumer.wants(), level - consumer.load, free), 0)
        free -= share
        loads -= consumer.load
    return shares
