"""The pool of connections of one event loop: pool.py for asyncio."""

import asyncio
import socket
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import hiredis
import redis
import redis.asyncio
from redis.asyncio.connection import DefaultParser

from queuecore.transport.address import Address, Node
from queuecore.transport.delivery import NotSentInTime
from queuecore.transport.pool import not_sent
from queuecore.transport.steps import Command
from queuecore.transport.wire import Reconnect, Send, Wire, pack

T = TypeVar("T")
MAX_LINKS = 32


class _Line(asyncio.Protocol):
    """A socket with one request on it at a time.

    redis-py's streams and a timer for each request would be a tenth of a short job's time.
    """

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.failure: Exception | None = None  # Such as a server's reason for turning us away.
        self._loop = asyncio.get_running_loop()
        self._reader = hiredis.Reader(
            redis.InvalidResponse, DefaultParser.parse_error, "utf-8", "replace"
        )
        self._answer: asyncio.Future[list[Any]] | None = None
        self._replies: list[Any] = []
        self._expected = 0
        self._deadline = self._alarm_at = 0.0
        self._alarm: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def ask(self, order: Send, seconds: float) -> asyncio.Future[list[Any]]:
        if self.transport.is_closing():
            raise not_sent(self.failure or redis.ConnectionError("Connection closed by server"))
        self.transport.write(order.payload)
        self._answer = self._loop.create_future()
        self._expected = order.replies
        self._deadline = monotonic() + seconds
        if not self._alarm or self._deadline < self._alarm_at:
            self._set_alarm()
        return self._answer

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        try:
            while (reply := self._reader.gets()) is not False:
                if isinstance(reply, redis.ConnectionError):
                    raise reply
                self._replies.append(reply)
        except redis.RedisError as error:
            return self._fail(error)
        answer, replies = self._answer, self._replies
        if not answer or answer.cancelled() or len(replies) > self._expected:
            self._fail(redis.ConnectionError("the server sent a reply that was not asked for"))
        elif len(replies) == self._expected:
            self._answer, self._replies = None, []
            answer.set_result(replies)
        return None

    def connection_lost(self, error: Exception | None) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._fail(redis.ConnectionError(str(error or "Connection closed by server")))

    def abort(self) -> None:
        if not self.transport.is_closing():  # Early 3.11 releases raise for TLS.
            self.transport.abort()

    def abort_soon(self) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.abort)

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = self._deadline
        self._alarm = self._loop.call_later(self._deadline - monotonic(), self._check_deadline)

    def _check_deadline(self) -> None:
        self._alarm = None
        if not self._answer:
            return
        if self._deadline > self._alarm_at:  # The alarm was set for an earlier request.
            self._set_alarm()
        else:
            self._fail(redis.TimeoutError("no reply in time"))

    def _fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self.abort()
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)


class _Link:
    """The loop keeps a line alive, but not this, which closes the socket if the pool is dropped."""

    def __init__(self, line: _Line) -> None:
        self.line = line

    def __del__(self) -> None:
        if not self.line.transport.is_closing():
            self.line.abort_soon()


async def _open(settings: Any) -> _Link:
    """`settings` is an unopened connection of redis-py's, so a URL means the same in both pools."""
    loop = asyncio.get_running_loop()
    if isinstance(settings, redis.asyncio.UnixDomainSocketConnection):
        return _Link((await loop.create_unix_connection(_Line, settings.path))[1])
    tls = settings.ssl_context.get() if isinstance(settings, redis.asyncio.SSLConnection) else None
    transport, line = await loop.create_connection(_Line, settings.host, settings.port, ssl=tls)
    link = _Link(line)
    if settings.socket_keepalive and not transport.is_closing():
        opened = transport.get_extra_info("socket")
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in settings.socket_keepalive_options.items():
            opened.setsockopt(socket.IPPROTO_TCP, option, value)
    return link


def _login_commands(settings: Any) -> Iterator[Command]:
    if settings.username:
        yield "AUTH", settings.username, settings.password or ""
    elif settings.password:
        yield "AUTH", settings.password
    if settings.client_name:
        yield "CLIENT", "SETNAME", settings.client_name
    if settings.db:
        yield "SELECT", settings.db


class _Pool:
    """The links to one node."""

    def __init__(self) -> None:
        self.idle: list[_Link] = []
        self.turns = asyncio.Semaphore(MAX_LINKS)
        self.timeouts = 0


class AsyncConnectionPool:
    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.timeout = timeout
        self._pools: defaultdict[Node, _Pool] = defaultdict(_Pool)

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
        pool = self._pools[order.node]
        timeouts = pool.timeouts
        await pool.turns.acquire()
        try:
            # Those in line share a timeout, or each turn would wait for a hung server anew.
            if pool.timeouts == timeouts:
                return await self._send(order)
        except redis.TimeoutError:
            pool.timeouts += 1
            raise
        finally:
            pool.turns.release()
        raise NotSentInTime

    async def _send(self, order: Send) -> list[Any]:
        idle = self._pools[order.node].idle
        link = idle.pop() if idle else await self._connect(order.node)
        try:
            replies = await link.line.ask(order, self.timeout + order.blocks)
        except BaseException:
            link.line.abort()
            raise
        idle.append(link)
        return replies

    async def _connect(self, node: Node) -> _Link:
        settings = self.address.link(redis.asyncio, node, None, self.timeout)
        link = None
        try:
            async with asyncio.timeout(min(settings.socket_connect_timeout, self.timeout)):
                link = await _open(settings)
            for command in _login_commands(settings):
                (reply,) = await link.line.ask(Send(node, pack([command]), 1), self.timeout)
                if isinstance(reply, Exception):
                    raise reply
        except (redis.RedisError, OSError) as error:
            if link:
                link.line.abort()
            raise not_sent(error) from None
        return link

    async def close(self) -> None:
        for pool in self._pools.values():
            while pool.idle:
                pool.idle.pop().line.abort()
