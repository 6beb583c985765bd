"""Pools of redis-py connections, sync and asyncio. This is all that the two clients do not share.

redis-py's own clients are bypassed because they resend writes without asking.
"""

import asyncio
import os
import time
import weakref
from collections import defaultdict
from typing import Any, TypeVar

import redis
import redis.asyncio

from queuecore.address import Address, Node
from queuecore.delivery import NotSent, NotSentInTime
from queuecore.topology import Reconnect, Send, Wire

T = TypeVar("T")
MOST_ASYNC_LINKS = 32

_pools: "weakref.WeakSet[Links]" = weakref.WeakSet()


def _leave_links_to_parent() -> None:
    for pool in _pools:
        pool.idle.clear()


os.register_at_fork(after_in_child=_leave_links_to_parent)


def _not_sent(error: Exception) -> Exception:
    if isinstance(error, redis.TimeoutError | TimeoutError):
        return NotSentInTime()
    return error if isinstance(error, redis.AuthenticationError) else NotSent(str(error))


class Links:
    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.timeout = timeout
        self.idle: defaultdict[Node, list[Any]] = defaultdict(list)
        _pools.add(self)

    def run(self, wire: Wire[T]) -> T:
        try:
            order = next(wire)
            while True:
                try:
                    reply = self._obey(order)
                except redis.RedisError as error:
                    order = wire.throw(error)
                else:
                    order = wire.send(reply)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    def _obey(self, order: Send | Reconnect) -> list[Any]:
        replies: list[Any] = []
        if isinstance(order, Reconnect):
            self.close()
            time.sleep(order.seconds)
            return replies
        try:
            link = self.idle[order.node].pop()
        except IndexError:
            link = self.address.link(redis, order.node, self.timeout, self.timeout)
            try:
                link.connect()
            except redis.RedisError as error:
                raise _not_sent(error) from None
        patience = {"timeout": self.timeout + order.blocks} if order.blocks else {}
        try:
            link.send_packed_command((order.payload,), False)
            for _ in range(order.replies):
                try:
                    replies.append(link.read_response(**patience))
                except redis.ResponseError as error:
                    replies.append(error.with_traceback(None))
        except BaseException:
            link.disconnect()
            raise
        self.idle[order.node].append(link)
        return replies

    def close(self) -> None:
        """Drops the idle links. Each closes its socket as it goes; one in use is not touched."""
        self.idle.clear()


class _Turns(asyncio.Semaphore):
    """Bounds the links to one node."""

    timeouts = 0

    def __init__(self) -> None:
        super().__init__(MOST_ASYNC_LINKS)


class AsyncLinks:
    """The links of one event loop."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.timeout = timeout
        self.idle: defaultdict[Node, list[Any]] = defaultdict(list)
        self._turns: defaultdict[Node, _Turns] = defaultdict(_Turns)

    async def run(self, wire: Wire[T]) -> T:
        try:
            order = next(wire)
            while True:
                try:
                    if isinstance(order, Reconnect):
                        await self.close()
                        reply = await asyncio.sleep(order.seconds, [])
                    elif order.is_watch:
                        reply = await self._send(order)
                    else:
                        reply = await self._send_in_turn(order)
                except redis.RedisError as error:
                    order = wire.throw(error)
                else:
                    order = wire.send(reply)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    async def _send_in_turn(self, order: Send) -> list[Any]:
        turns = self._turns[order.node]
        timeouts = turns.timeouts
        await turns.acquire()
        try:
            # Those in line share a timeout, or each turn would wait for a hung server anew.
            if turns.timeouts == timeouts:
                return await self._send(order)
        except redis.TimeoutError:
            turns.timeouts += 1
            raise
        finally:
            turns.release()
        raise NotSentInTime

    async def _send(self, order: Send) -> list[Any]:
        idle = self.idle[order.node]
        link = idle.pop() if idle else await self._connect(order.node)
        replies: list[Any] = []
        try:
            async with asyncio.timeout(self.timeout + order.blocks):
                await link.send_packed_command(order.payload, False)
                for _ in range(order.replies):
                    try:
                        replies.append(await link.read_response())
                    except redis.ResponseError as error:
                        replies.append(error.with_traceback(None))
        except BaseException as error:
            await link.disconnect(nowait=True)
            if isinstance(error, TimeoutError):
                raise redis.TimeoutError("no reply in time") from None
            raise
        self.idle[order.node].append(link)
        return replies

    async def _connect(self, node: Node) -> Any:
        link = self.address.link(redis.asyncio, node, None, self.timeout)
        try:
            await asyncio.wait_for(link.connect(), self.timeout)
        except (redis.RedisError, TimeoutError) as error:
            raise _not_sent(error) from None
        return link

    async def close(self) -> None:
        links = [link for idle in self.idle.values() for link in idle]
        self.idle.clear()
        for link in links:
            await link.disconnect(nowait=True)
