"""Generated from connection.py by `python -m scripts.generate_async`. Do not edit."""

from collections.abc import Iterable, Sequence
from typing import Self

from queuecore.async_queue import AsyncQueue
from queuecore.model.jsontext import DEFAULT_LIMITS
from queuecore.model.keys import Keyspace, Limits
from queuecore.model.middleware import check_middleware, for_adding
from queuecore.model.times import Duration
from queuecore.ops import Handle
from queuecore.ops.consume import workers
from queuecore.ops.consume.workers import WorkerInfo
from queuecore.transport.client import AsyncClient


class AsyncConnection(Handle[AsyncClient, Keyspace]):
    """A Redis and a key prefix, with limits and timeouts for the queues that are made from it.

    It connects on first use, and is safe to share between threads and to keep across a fork.

    Args:
        url: The Redis URL.
        prefix: What every key starts with.
        limits: The largest data, nesting and listing that its queues accept.
        retry_for: How long a call is resent while Redis cannot be reached. That is always safe.
        timeout: How long to wait for each reply.
        middleware: Objects whose `on_add` sees each job that is added through this connection.

    Raises:
        InvalidInput: The URL, the prefix, a duration or a middleware is not valid.
    """

    def __init__(
        self,
        url: str,
        prefix: str = "bull",
        limits: Limits = DEFAULT_LIMITS,
        retry_for: Duration = 2.0,
        timeout: Duration = 5.0,
        middleware: Sequence[object] = (),
    ) -> None:
        self._ref = self._client = AsyncClient(url, prefix, limits, retry_for, timeout)
        self._client.middleware = for_adding(check_middleware(middleware))
        self.prefix = prefix

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._client.address} {self.prefix!r}>"

    def queue(self, name: str) -> AsyncQueue:
        """Return the queue of that name, which shares this connection's sockets.

        Nothing is sent to Redis.

        Raises:
            InvalidInput: The name is empty or holds a colon.
        """
        return AsyncQueue(name, self)

    async def list_workers(self, queues: Iterable[str]) -> list[WorkerInfo]:
        """Return the live workers of the named queues, ours and BullMQ's, in order of name.

        BullMQ's workers are found only if the Redis user may run `CLIENT LIST` and `CLIENT INFO`.

        Raises:
            InvalidInput: `queues` is not a list of queue names.
        """
        return await self._client.run(workers.list_workers(self._ref, queues))

    async def close(self) -> None:
        """Close the sockets. A later call opens new ones."""
        await self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
