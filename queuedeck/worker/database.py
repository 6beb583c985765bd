"""Database connections in a worker, looked after as Django does around a request."""

import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from asgiref.sync import SyncToAsync, sync_to_async
from django.db import connections

from queuecore.worker import Worker

# What a forked child got from its parent. Closing one, or letting it be collected, could end the
# parent's session or transaction.
_inherited: list[object] = []


def manage_connections(worker: Worker) -> None:
    per_thread, shared = _ThreadConnections(), _SharedConnections()
    worker.around_job(lambda job: per_thread, only="def")
    worker.around_job(lambda job: shared.around_job(), only="async")
    worker.on_fork(_disown)
    worker.on_fork(shared.reset)


def close_connections() -> None:
    """Before forking."""
    for connection in connections.all(initialized_only=True):
        connection.close()
        if connection.alias in getattr(connection, "_connection_pools", {}):
            connection.close_pool()  # type: ignore[attr-defined]


def _disown() -> None:
    for connection in connections.all():
        pools = getattr(connection, "_connection_pools", {})
        _inherited.extend([connection.connection, pools.pop(connection.alias, None)])
        connection.connection = None
    # Threads do not survive a fork, and async code reaches the ORM through this one.
    SyncToAsync.single_thread_executor = ThreadPoolExecutor(max_workers=1)


def _check_on_next_use(connection: Any) -> None:
    # Whatever CONN_HEALTH_CHECKS says: a worker can sit idle for hours, and a connection that
    # dropped meanwhile must not cost a job its attempt. A job that makes no query pays nothing.
    connection.health_check_enabled = True
    connection.health_check_done = False


def _refresh(wrappers: Sequence[Any], may_close: bool = True) -> None:
    for connection in wrappers:
        if connection.connection is not None:
            if may_close:
                connection.close_if_unusable_or_obsolete()
                connection.queries_log.clear()
            _check_on_next_use(connection)


class _ThreadConnections(threading.local):
    """Around `def` jobs. Each thread looks its connections up once, since that is slow."""

    wrappers: Sequence[Any] | None = None

    def __enter__(self) -> None:
        if self.wrappers is None:
            self.wrappers = connections.all()
        _refresh(self.wrappers)

    def __exit__(self, *exception: object) -> None:
        _refresh(self.wrappers or [])


class _SharedConnections:
    """Around `async def` jobs, whose queries all run on one thread and its connections."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.wrappers: Sequence[Any] | None = None
        self.running = 0

    @asynccontextmanager
    async def around_job(self) -> AsyncIterator[None]:
        await self._refresh()
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1
            await self._refresh()

    async def _refresh(self) -> None:
        if self.wrappers is None:
            self.wrappers = await sync_to_async(connections.all)()
        wrappers = self.wrappers
        if any(connection.connection is not None for connection in wrappers):
            # Another job may be halfway through reading a cursor.
            await sync_to_async(lambda: _refresh(wrappers, may_close=not self.running))()
