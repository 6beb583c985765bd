"""Deciding which queues to call Redis for. Its cost follows the queues that have work."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from itertools import islice
from time import monotonic
from typing import Any

from queuecore.worker.controls import Controls
from queuecore.worker.engine.consumer import QueueConsumer, share_slots
from queuecore.worker.engine.exchanger import Exchanger
from queuecore.worker.engine.markers import MarkerWatch

MAX_CALLS = 32  # In flight over all queues. Each takes a connection.
_CANDIDATES = 64  # Of the queues that wait for slots, so many are weighed at a time.
_UNLIMITED = sys.maxsize

Consumers = dict[QueueConsumer, None]  # A set that keeps its order.


class Dispatcher:
    """Everything that happens in one turn of the event loop goes out in one call for each queue."""

    def __init__(
        self, exchanger: Exchanger, controls: Controls, jobs_left: Callable[[], int | None]
    ) -> None:
        self.consumers: dict[str, QueueConsumer] = {}
        self.busy: set[QueueConsumer] = set()  # Those that hold a job or await a reply.
        self.changed = asyncio.Event()  # Set when a control changes, or no work is in hand.
        self._exchanger = exchanger
        self._controls = controls
        self._jobs_left = jobs_left
        self._loop = asyncio.get_running_loop()
        self._markers = MarkerWatch(
            exchanger.client, self._spawn, lambda one: one.room > 0 and self._free() > 0
        )
        self._noticed: Consumers = {}
        self._owing: Consumers = {}  # They have something to send.
        self._wanting: Consumers = {}  # They would claim.
        self._unwatched: Consumers = {}  # They are idle, and nothing waits on their marker.
        self._tasks: set[asyncio.Task[None]] = set()
        self._pump_is_due = False
        self._calls = self._turn = 0
        self._context = copy_context()  # Or the pump would run in that of the job that woke it.

    @property
    def is_idle(self) -> bool:
        """Whether it holds no job and awaits no reply."""
        return not self._calls and not any(consumer.held for consumer in self.busy)

    @property
    def held(self) -> int:
        return sum(len(consumer.held) for consumer in self.busy)

    def notice(self, consumer: QueueConsumer) -> None:
        self._noticed[consumer] = None
        self._pump_soon()

    def apply_controls(self) -> None:
        controls = self._controls
        for name, consumer in self.consumers.items():
            stated = [handler.declared.concurrency for handler in consumer.handlers.values()]
            default = min(filter(None, stated), default=controls.cap or 1)
            consumer.resize(controls.slots.get(name, default))
            consumer.inherited = controls.inherited.get(name, 0)
            if consumer.batcher is not None and not controls.may_claim:
                consumer.batcher.hand_back()
            self.notice(consumer)
        self.changed.set()

    def poll(self, only_unfinished: bool = False) -> None:
        for consumer in self.consumers.values():
            if consumer.is_unfinished or not only_unfinished:
                consumer.wake()

    async def close(self) -> None:
        self._pump_is_due = True  # For good: nothing more is sent.
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.3)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.Task(work, loop=self._loop)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _pump_soon(self) -> None:
        if not self._pump_is_due:
            self._pump_is_due = True
            self._loop.call_soon(self._pump, context=self._context)

    def _free(self) -> int:
        """How many more jobs the process may claim."""
        controls = self._controls
        if not controls.may_claim:
            return 0
        free = _UNLIMITED
        if controls.cap:
            used = sum(one.load for one in self.busy) + sum(controls.inherited.values())
            free = controls.cap - used
        if (left := self._jobs_left()) is not None:
            if left <= 0:
                controls.recycle()
            free = min(free, left - sum(one.reserved for one in self.busy))
        return free

    def _pump(self) -> None:
        noticed, self._noticed, self._pump_is_due = self._noticed, {}, False
        for consumer in noticed:
            self._sort(consumer)
        free = self._free()
        if free > 0:
            self._markers.watch([one for one in self._unwatched if _is_idle(one)])
            self._unwatched.clear()
        if (room := MAX_CALLS - self._calls) > 0:
            self._call_some(room, free)
        if self.is_idle:
            self.changed.set()

    def _sort(self, consumer: QueueConsumer) -> None:
        if not consumer.is_busy:
            self.busy.discard(consumer)
        if not consumer.can_call():
            return  # The end of its call, or of its rest, brings it back.
        if consumer.must_call():
            self._owing[consumer] = None
        if consumer.wants():
            self._wanting[consumer] = None
        elif _is_idle(consumer):
            self._unwatched[consumer] = None

    def _call_some(self, room: int, free: int) -> None:
        owing = list(islice(self._owing, room))
        wanting = list(islice(self._wanting, _CANDIDATES)) if free > 0 else []
        if free == _UNLIMITED:
            shares = {one: one.wants() for one in (*owing, *wanting)}
        else:
            able = {one: None for one in (*owing, *wanting) if one.can_call() and one.wants()}
            shares = share_slots(list(able), free)
        for consumer in dict.fromkeys((*owing, *wanting)):
            claim = shares.get(consumer, 0)
            self._owing.pop(consumer, None)
            if claim or not (consumer.can_call() and consumer.wants()):
                self._wanting.pop(consumer, None)
            if not (consumer.can_call() and (claim or consumer.must_call())):
                continue
            if self._calls < MAX_CALLS:
                self._call(consumer, claim)
            if consumer.can_call() and (consumer.must_call() or claim and consumer.wants()):
                self._noticed[consumer] = None
        has_more = self._noticed or (len(wanting) == _CANDIDATES and not self._calls)
        if has_more and self._calls < MAX_CALLS:
            self._pump_soon()

    def _call(self, consumer: QueueConsumer, claim: int) -> None:
        self._turn += 1
        is_repeat = bool(consumer.unanswered)
        if claim:
            consumer.reserved += claim
            consumer.turn = self._turn
            # With a backlog, a second call claims for the other slots without waiting for this one.
            consumer.may_have_jobs = consumer.has_backlog and consumer.room > 0
        call = consumer.take_call(f"{self._exchanger.token_prefix}{self._turn:x}")
        if not (claim or call.attempts or call.batches or is_repeat):
            return
        self._calls += 1
        consumer.calls[call.token] = monotonic()
        self.busy.add(consumer)

        def end(_: object) -> None:
            self._calls -= 1
            consumer.reserved -= claim
            del consumer.calls[call.token]
            if not call.is_answered:
                consumer.fail_call(call)
            self.notice(consumer)

        self._spawn(self._exchanger.exchange(consumer, call, claim)).add_done_callback(end)


def _is_idle(consumer: QueueConsumer) -> bool:
    is_engaged = consumer.calls or consumer.is_watched or consumer.may_have_jobs
    return not is_engaged and consumer.room > 0
