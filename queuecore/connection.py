"""A Redis and a key prefix: what queues are made from."""

import asyncio
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Self, TypeVar

from queuecore.model.jsontext import DEFAULT_LIMITS
from queuecore.model.keys import Limits, QueueRef
from queuecore.model.names import check_text
from queuecore.model.times import Duration, to_ms
from queuecore.operation import Awaiting, Blocking, operation
from queuecore.ops.consume import leases
from queuecore.ops.inspect import server, status
from queuecore.transport.address import parse_address
from queuecore.transport.async_pool import AsyncConnectionPool
from queuecore.transport.delivery import Sender
from queuecore.transport.pool import ConnectionPool
from queuecore.transport.steps import Steps

if TYPE_CHECKING:
    from queuecore.queue import AsyncQueue, Queue

T = TypeVar("T")


class BaseConnection:
    """Connects on first use. A call that fails is resent for `retry_for`, which is always safe.

    `timeout` bounds the wait for each reply.
    """

    def __init__(
        self,
        url: str,
        prefix: str = "bull",
        limits: Limits = DEFAULT_LIMITS,
        retry_for: Duration = 2.0,
        timeout: Duration = 5.0,
    ) -> None:
        self.prefix = check_text(prefix, "The prefix")
        self.limits = limits
        self._address = parse_address(url)
        self._timeout = float(
            self._address.options.get("socket_timeout") or to_ms(timeout, "timeout") / 1000
        )
        self._sender = Sender(self._address, to_ms(retry_for, "retry_for") / 1000)
        self.address = str(self._address)
        self.is_cluster = self._address.kind == "cluster"
        # An overview of all queues asks for each of them several times a request.
        self.ref: Callable[[str], QueueRef] = lru_cache(maxsize=4096)(
            partial(QueueRef, prefix=prefix, limits=limits, is_clustered=self.is_cluster)
        )
        self._prepare()

    def _prepare(self) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address} {self.prefix!r}>"

    ping = operation(server.ping)
    server_info = operation(server.server_info)
    discover_queues = operation(server.discover_queues)
    wait_for_marker = operation(server.wait_for_marker)
    queue_statuses = operation(status.queue_statuses)
    queue_leases = operation(leases.queue_leases)


class Connection(BaseConnection, Blocking):
    """Safe to share between threads, and to keep across a fork."""

    def _prepare(self) -> None:
        self._links = ConnectionPool(self._address, self._timeout)

    def run(self, steps: Steps[T]) -> T:
        return self._links.run(self._sender.carry(steps))

    def queue(self, name: str) -> "Queue":
        from queuecore.queue import Queue

        return Queue(name, self)

    def close(self) -> None:
        self._links.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncConnection(BaseConnection, Awaiting):
    """Works from any event loop, with separate sockets for each."""

    def _prepare(self) -> None:
        self._links: dict[asyncio.AbstractEventLoop, AsyncConnectionPool] = {}

    def _links_here(self) -> AsyncConnectionPool:
        loop = asyncio.get_running_loop()
        if (links := self._links.get(loop)) is None:
            links = AsyncConnectionPool(self._address, self._timeout)
            running = {other: kept for other, kept in self._links.items() if not other.is_closed()}
            self._links = {**running, loop: links}
        return links

    async def run(self, steps: Steps[T]) -> T:
        return await self._links_here().run(self._sender.carry(steps))

    def queue(self, name: str) -> "AsyncQueue":
        from queuecore.queue import AsyncQueue

        return AsyncQueue(name, self)

    async def close(self) -> None:
        await self._links_here().close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
