"""A pool of redis-py connections. With async_pool.py, all that the two clients do not share.

redis-py's own clients are bypassed because they resend writes without asking.
"""

import os
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import redis

from queuecore.transport.address import Address, Node
from queuecore.transport.delivery import NotSent, NotSentInTime
from queuecore.transport.wire import Reconnect, Send, Wire

T = TypeVar("T")

_pools: "weakref.WeakSet[ConnectionPool]" = weakref.WeakSet()


def _leave_links_to_parent() -> None:
    for pool in _pools:
        pool.idle.clear()


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_leave_links_to_parent)


def not_sent(error: Exception) -> Exception:
    if isinstance(error, redis.TimeoutError | TimeoutError):
        return NotSentInTime()
    return error if isinstance(error, redis.AuthenticationError) else NotSent(str(error))


class ConnectionPool:
    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.timeout = timeout
        self.idle: defaultdict[Node, list[Any]] = defaultdict(list)
        _pools.add(self)

    def run(self, wire: Wire[T], order: Send | Reconnect | None = None, link: Any = None) -> T:
        """A wire that has begun comes with its first `order`, and any `link` that has sent it."""
        try:
            order = order or next(wire)
            while True:
                try:
                    reply = self._obey(order, link)
                except redis.RedisError as error:
                    order = wire.throw(error)
                else:
                    order = wire.send(reply)
                link = None
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    def run_ahead(self, wires: Iterable[Wire[T]]) -> Iterator[T]:
        """Sends each wire's first order before it reads the replies to the one before.

        If the caller stops early, the link with the unread reply is dropped, and so closed.
        """
        finish = None
        for following in map(self._begin, wires):
            if finish:
                yield finish()
            finish = following
        if finish:
            yield finish()

    def _begin(self, wire: Wire[T]) -> Callable[[], T]:
        """Returns what finishes it. One that cannot be sent is seen through before any other."""
        try:
            order = next(wire)
            try:
                if isinstance(order, Send):
                    return partial(self.run, wire, order, self._send(order))
            except redis.RedisError as error:
                order = wire.throw(error)
            result = self.run(wire, order)
        except StopIteration as done:
            result = done.value
        return lambda: result

    def _obey(self, order: Send | Reconnect, link: Any = None) -> list[Any]:
        replies: list[Any] = []
        if isinstance(order, Reconnect):
            self.close()
            time.sleep(order.seconds)
            return replies
        link = link or self._send(order)
        timeout = {"timeout": self.timeout + order.blocks} if order.blocks else {}
        try:
            for _ in range(order.replies):
                try:
                    replies.append(link.read_response(**timeout))
                except redis.ResponseError as error:
                    replies.append(error.with_traceback(None))
        except BaseException:
            link.disconnect()
            raise
        self.idle[order.node].append(link)
        return replies

    def _send(self, order: Send) -> Any:
        """Returns the link on which the replies will come."""
        try:
            link = self.idle[order.node].pop()
        except IndexError:
            link = self.address.link(redis, order.node, self.timeout, self.timeout)
            try:
                link.connect()
            except redis.RedisError as error:
                raise not_sent(error) from None
        link.send_packed_command((order.payload,), False)  # It disconnects if this fails.
        return link

    def close(self) -> None:
        """Drops the idle links. Each closes its socket as it goes; one in use is not touched."""
        self.idle.clear()
