"""Waiting on the markers of idle queues, which is how a new job wakes a worker."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from queuecore.errors import QueueError
from queuecore.ops.inspect.server import wait_for_marker
from queuecore.transport.client import AsyncClient
from queuecore.transport.steps import command
from queuecore.transport.topology import slot_of
from queuecore.worker.engine.consumer import QueueConsumer

_BLOCK_FOR = 2.0
_BRIEFLY = 0.05
_MAX_MARKERS = 250  # In one wait, since a job on any of them starts the whole wait again.
_SPARE_WAITS = 16  # Each wait takes a connection. A queue that is left out joins the next.


class MarkerWatch:
    """Waits only for queues with a free slot, because a marker wakes just one worker."""

    def __init__(
        self,
        client: AsyncClient,
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        can_claim: Callable[[QueueConsumer], bool],
    ) -> None:
        self._client = client
        self._spawn = spawn
        self._can_claim = can_claim
        self._left_out: dict[int, dict[QueueConsumer, None]] = {}  # By cluster slot.
        self._slots: dict[QueueConsumer, int] = {}
        self._waits = 0

    def watch(self, consumers: list[QueueConsumer]) -> None:
        for consumer in consumers:
            self._left_out.setdefault(self._slot_of(consumer), {})[consumer] = None
        limit = _SPARE_WAITS + len(self._slots) // _MAX_MARKERS
        while self._left_out and self._waits < limit:
            waiting = list(self._left_out.pop(slot := next(iter(self._left_out))))
            if rest := waiting[_MAX_MARKERS:]:
                self._left_out[slot] = dict.fromkeys(rest)
            self._waits += 1
            # Waits that end together are merged. The last is brief, to take in those left out.
            is_last = self._waits == limit
            seconds = _BRIEFLY if is_last else _BLOCK_FOR - time.monotonic() % _BLOCK_FOR
            self._begin(waiting[:_MAX_MARKERS], seconds)

    def _slot_of(self, consumer: QueueConsumer) -> int:
        if (slot := self._slots.get(consumer)) is None:
            queue = consumer.queue
            slot = slot_of(queue.base) if queue.is_clustered else 0
            self._slots[consumer] = slot
        return slot

    def _begin(self, consumers: list[QueueConsumer], seconds: float) -> None:
        def end(_: object) -> None:
            self._waits -= 1
            for consumer in consumers:
                consumer.is_watched = False
                consumer.notice()

        for consumer in consumers:
            consumer.is_watched = True
        named = {consumer.name: consumer for consumer in consumers}
        self._spawn(self._wait(named, seconds)).add_done_callback(end)

    async def _wait(self, consumers: dict[str, QueueConsumer], seconds: float) -> None:
        try:
            name = await self._client.run(wait_for_marker(self._client, list(consumers), seconds))
        except QueueError:
            return await asyncio.sleep(1)  # Heartbeats go on meanwhile, and report what is wrong.
        if name is None:
            return None
        consumers[name].wake()
        if not self._can_claim(consumers[name]):
            # It filled up or was paused while we waited: pass the marker to another worker.
            queue = consumers[name].queue
            with suppress(QueueError):
                await self._client.run(command(queue, "ZADD", queue.key("marker"), "0", "0"))
        return None
