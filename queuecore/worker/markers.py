"""Waiting on the markers of idle queues, which is how a new job wakes a worker."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from redis.crc import key_slot

from queuecore.errors import QueueError
from queuecore.steps import command
from queuecore.worker.lane import Lane

_BLOCK_FOR = 2.0  # Under the connection's timeout.
_MOST_WAITS = 16  # Each takes a connection. A queue that is left out joins the next.
_BRIEFLY = 0.05


class MarkerWatch:
    """Waits only for queues with a free slot, because a marker wakes just one worker."""

    def __init__(
        self,
        spawn: Callable[[Coroutine[Any, Any, None]], None],
        can_claim: Callable[[Lane], bool],
    ) -> None:
        self._spawn = spawn
        self._can_claim = can_claim
        self._left_out: dict[Lane, None] = {}
        self._waits = 0

    def watch(self, lanes: list[Lane]) -> None:
        self._left_out.update(dict.fromkeys(lanes))
        if self._waits >= _MOST_WAITS:
            return
        groups: dict[int, list[Lane]] = {}
        for lane in self._left_out:
            queue = lane.queue
            slot = key_slot(queue.key("marker").encode()) if queue.connection.is_cluster else 0
            groups.setdefault(slot, []).append(lane)
        for group in list(groups.values())[: _MOST_WAITS - self._waits]:
            for lane in group:
                lane.watched = True
                del self._left_out[lane]
            self._waits += 1
            self._spawn(self._wait({lane.name: lane for lane in group}, self._waits == _MOST_WAITS))

    async def _wait(self, lanes: dict[str, Lane], brief: bool) -> None:
        connection = next(iter(lanes.values())).queue.connection
        # Waits that end together are merged. The last is brief, to take in those left out.
        seconds = _BRIEFLY if brief else _BLOCK_FOR - time.monotonic() % _BLOCK_FOR
        woken = None
        try:
            if name := await connection.wait_for_marker(list(lanes), seconds):
                woken = lanes[name]
        except QueueError:
            await asyncio.sleep(1)  # Polling goes on meanwhile, and reports what is wrong.
        finally:
            self._waits -= 1
        if woken:
            woken.wake()
        for lane in lanes.values():
            lane.watched = False
            lane.notice()
        if woken and not self._can_claim(woken):
            # It filled up or was paused while we waited: pass the marker to another worker.
            queue = woken.queue
            with suppress(QueueError):
                await connection.run(command(queue, "ZADD", queue.key("marker"), "0", "0"))
