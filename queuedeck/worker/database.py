"""Database connections in a worker, looked after as Django does around a request."""

import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from time import monotonic
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.db import connections
from django.db.backends.signals import connection_created
from django.db.transaction import TransactionManagementError

from queuecore.worker import RunningJob, Worker, current_job
from queuedeck.database_outages import job_began, may_be_outage, postponement_for, watch_for_outages
from queuedeck.worker.sessions import (
    MAX_IDLE_SECONDS,
    SessionBorrower,
    SpareSessions,
    can_reuse_sessions,
)

# What a forked child got from its parent. Closing one, or letting it be collected, could end the
# parent's session or transaction.
_inherited: list[object] = []


# The connections that an async job has opened.
_opened: ContextVar[list[Any] | None] = ContextVar("queuedeck_opened", default=None)


def manage_connections(worker: Worker) -> None:
    spares = {one.alias: SpareSessions() for one in connections.all() if can_reuse_sessions(one)}
    for spare in spares.values():
        worker.on_start(spare.open)
        worker.every(MAX_IDLE_SECONDS, spare.close_idle)
        worker.on_stop(spare.close)
    per_thread = _ThreadConnections(spares)
    worker.around_job(lambda job: per_thread, only="def")
    worker.around_job(_own_thread, only="async")
    worker.around_end(lambda job: per_thread)
    worker.on_fork(_disown)
    connection_created.connect(_note_opened)
    watch_for_outages(worker)


def close_connections() -> None:
    """Before forking."""
    for connection in connections.all(initialized_only=True):
        connection.close()
        if hasattr(connection, "close_pool"):
            connection.close_pool()


def _disown() -> None:
    for connection in connections.all():
        _inherited.append(connection.connection)
        connection.connection = None
        if (pool := getattr(connection, "pool", None)) and not pool.closed:
            del connection.settings_dict["OPTIONS"]["pool"]  # Its sessions are the parent's.
    # Threads do not survive a fork, and async code reaches the ORM through this one.
    SyncToAsync.single_thread_executor = ThreadPoolExecutor(max_workers=1)


def _check_on_next_use(connection: Any) -> None:
    # Whatever CONN_HEALTH_CHECKS says: a worker can sit idle for hours, and a connection that
    # dropped meanwhile must not cost a job its attempt. A job that makes no query pays nothing.
    connection.health_check_enabled = True
    connection.health_check_done = False


def _refresh(wrappers: Sequence[Any]) -> None:
    for connection in wrappers:
        if connection.connection is not None:
            connection.close_if_unusable_or_obsolete()
            connection.queries_log.clear()
            _check_on_next_use(connection)
        connection.errors_occurred = False


def _discard(wrappers: Sequence[Any]) -> None:
    """A stop can land in the middle of a query, so not even a pool may use these again."""
    for connection in wrappers:
        if connection.connection is not None:
            with suppress(Exception):
                connection.connection.close()
            with suppress(Exception):
                connection.close()


class _ThreadConnections(threading.local):
    """Around `def` jobs. Each thread looks its connections up once, since that is slow."""

    def __init__(self, spares: dict[str, SpareSessions]) -> None:
        self.spares = spares
        self.wrappers: Sequence[Any] = ()
        self.borrowers: Sequence[SessionBorrower] = ()

    def __enter__(self) -> None:
        job_began.set(monotonic())
        if not self.wrappers:
            self.wrappers = connections.all()
            self.borrowers = [SessionBorrower(connections[a], s) for a, s in self.spares.items()]
        _refresh(self.wrappers)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if (job := current_job()) and job.should_stop:
            _discard(self.wrappers)
            self._replace_if_in_transaction()
            return
        postponement = None if error is None else postponement_for(error)
        if (alias := self._replace_if_in_transaction()) and error is None:
            raise TransactionManagementError(
                f"The job left an atomic() block open on {alias!r}, so it was rolled back."
            )
        with suppress(Exception):  # The job's work is done, whatever becomes of its connection.
            for borrower in self.borrowers:
                borrower.give_back()
            _refresh(self.wrappers)
        if postponement:
            raise postponement

    def _replace_if_in_transaction(self) -> str | None:
        """Django never reconnects inside an atomic block, so every later job would fail."""
        alias = next((one.alias for one in self.wrappers if one.in_atomic_block), None)
        if alias:
            _discard(self.wrappers)
            for one in self.wrappers:
                del connections[one.alias]
            self.wrappers = self.borrowers = ()
        return alias


@asynccontextmanager
async def _own_thread(job: RunningJob) -> AsyncIterator[None]:
    """Around async jobs. Each has a thread for its queries, as a request has under ASGI."""
    opened: list[Any] = []
    _opened.set(opened)
    job_began.set(monotonic())
    async with ThreadSensitiveContext():
        try:
            yield
        except Exception as error:
            if may_be_outage(error) and (later := await sync_to_async(postponement_for)(error)):
                raise later from None
            raise
        finally:
            # This also waits for a call that a stop has left running in that thread.
            if opened or job.should_stop:
                with suppress(Exception):
                    await sync_to_async(connections.close_all)()


def _note_opened(connection: Any, **_: Any) -> None:
    if (opened := _opened.get()) is not None:
        opened.append(connection)
