"""Runs operations on one Redis: blocking, or under asyncio."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import TypeVar

from queuecore.model.jsontext import DEFAULT_LIMITS
from queuecore.model.keys import Keyspace, Limits
from queuecore.model.times import Duration, to_ms
from queuecore.transport.address import parse_address
from queuecore.transport.async_pool import AsyncConnectionPool
from queuecore.transport.delivery import Sender
from queuecore.transport.gating import current_gate, each_through_gate, through_gate
from queuecore.transport.pool import ConnectionPool
from queuecore.transport.steps import Steps

T = TypeVar("T")
DEFAULT_URL = "redis://localhost:6379"


class BaseClient(Keyspace):
    """Connects on first use. A call that fails is resent for `retry_for`, which is always safe."""

    def __init__(
        self,
        url: str,
        prefix: str = "bull",
        limits: Limits = DEFAULT_LIMITS,
        retry_for: Duration = 2.0,
        timeout: Duration = 5.0,
    ) -> None:
        self.address = address = parse_address(url)
        super().__init__(prefix, limits, address.kind == "cluster")
        self._timeout = float(
            address.options.get("socket_timeout") or to_ms(timeout, "timeout") / 1000
        )
        self._sender = Sender(address, to_ms(retry_for, "retry_for") / 1000)
        self._make_pools()

    def _make_pools(self) -> None:
        raise NotImplementedError


class Client(BaseClient):
    """Safe to share between threads, and to keep across a fork."""

    def _make_pools(self) -> None:
        self._pool = ConnectionPool(self.address, self._timeout)

    def run(self, steps: Steps[T]) -> T:
        if gate := current_gate.get():
            steps = through_gate(steps, gate, str(self.address))
        return self._pool.run(self._sender.carry(steps))

    def run_ahead(self, reads: Iterable[Steps[T]]) -> Iterator[T]:
        """The results in order. Redis works on the next read while the caller works on one."""
        return each_through_gate(self._pool.run_ahead(map(self._sender.carry, reads)), self.address)

    def close(self) -> None:
        self._pool.close()


class AsyncClient(BaseClient):
    """Works from any event loop, with separate sockets for each."""

    def _make_pools(self) -> None:
        self._pools: dict[asyncio.AbstractEventLoop, AsyncConnectionPool] = {}

    def _pool_here(self) -> AsyncConnectionPool:
        loop = asyncio.get_running_loop()
        if (pool := self._pools.get(loop)) is None:
            pool = AsyncConnectionPool(self.address, self._timeout)
            running = {other: kept for other, kept in self._pools.items() if not other.is_closed()}
            self._pools = {**running, loop: pool}
        return pool

    async def run(self, steps: Steps[T]) -> T:
        return await self._pool_here().run(self._sender.carry(steps))

    async def close(self) -> None:
        await self._pool_here().close()
