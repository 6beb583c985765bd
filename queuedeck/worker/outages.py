"""Waiting out an outage of the database, so that it costs no job an attempt."""

import logging
import math
import mmap
import traceback
from collections.abc import Iterator
from contextlib import closing
from contextvars import ContextVar
from time import monotonic
from typing import Any

from django.db import DEFAULT_DB_ALIAS, Error, InterfaceError, OperationalError, connections

from queuecore.worker import RetryLater, Worker
from queuecore.worker.logs import report
from queuedeck.sql import database_alias

PROBE_EVERY = 0.25
# For a database that only some tasks use. The worker goes on with the others meanwhile.
RETRY_AFTER = 5

_UPTIME_QUERIES = {
    "postgresql": "SELECT EXTRACT(EPOCH FROM now() - pg_postmaster_start_time())",
    "mysql": "SHOW GLOBAL STATUS LIKE 'Uptime'",
}

job_began: ContextVar[float] = ContextVar("queuedeck_job_began", default=math.inf)
_watch: "OutageWatch | None" = None


def watch_for_outages(worker: Worker) -> None:
    global _watch
    _watch = OutageWatch(worker)
    worker.every(PROBE_EVERY, _watch.probe)


def may_be_outage(error: BaseException) -> bool:
    """Cheap, and safe on an event loop."""
    is_ours = issubclass(type(error), RetryLater)
    return _watch is not None and not is_ours and any(_connection_errors(error))


def postponement_for(error: BaseException) -> RetryLater | None:
    """What to raise instead, if the database is the cause. Call it in the thread of the queries."""
    if not (_watch and may_be_outage(error)):
        return None
    used = [one.alias for one in connections.all(initialized_only=True) if one.errors_occurred]
    aliases = used or _watch.main_aliases
    for alias in aliases:
        if not _is_reachable(alias):
            is_held = _watch.note_outage(alias)
            return RetryLater(0 if is_held else RETRY_AFTER, _problem(alias))
    if any(map(_failed_to_connect, _connection_errors(error))):
        return RetryLater(1, "It could not get a connection to the database.")
    # A long job may notice only after the database is back.
    if any(_watch.was_down_since(alias, job_began.get()) for alias in aliases):
        return RetryLater(0, "It lost its connection to an outage of the database.")
    return None  # Such as a deadlock, or a session that the server ended for this job's doing.


class OutageWatch:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        named = dict.fromkeys((DEFAULT_DB_ALIAS, database_alias()))
        self.main_aliases = [alias for alias in named if connections[alias].vendor != "unknown"]
        # Both are shared with the processes of isolated jobs.
        self._is_down = mmap.mmap(-1, len(named))
        self._noted_at = memoryview(mmap.mmap(-1, 8 * len(named))).cast("d")
        self._reported: set[str] = set()

    def note_outage(self, alias: str) -> bool:
        """Whether the worker now waits for it."""
        if alias not in self.main_aliases:
            return False
        index = self.main_aliases.index(alias)
        self._is_down[index], self._noted_at[index] = 1, monotonic()
        self._worker.report_problem(_problem(alias))
        return True

    def was_down_since(self, alias: str, moment: float) -> bool:
        """Whether another job met an outage, or the server has restarted."""
        if alias in self.main_aliases and self._noted_at[self.main_aliases.index(alias)] > moment:
            return True
        return _uptime(alias) < monotonic() - moment

    def probe(self) -> None:
        for index, alias in enumerate(self.main_aliases):
            if self._is_down[index]:
                self._worker.report_problem(_problem(alias))
                if alias not in self._reported:
                    self._reported.add(alias)
                    message = f"{_problem(alias)} The worker takes no jobs until it is back."
                    report(logging.ERROR, "database_down", message)
                if _is_reachable(alias):
                    self._is_down[index] = 0
            if not self._is_down[index]:
                self._worker.clear_problem(_problem(alias))
                if alias in self._reported:
                    self._reported.remove(alias)
                    report(logging.WARNING, "database_back", f"The database {alias!r} is back.")


def _problem(alias: str) -> str:
    return f"The database {alias!r} is not available."


def _is_reachable(alias: str) -> bool:
    return _ask(alias, "SELECT 1") is not None


def _uptime(alias: str) -> float:
    """In seconds. Infinite if the server does not tell."""
    query = _UPTIME_QUERIES.get(connections[alias].vendor)
    row = _ask(alias, query) if query else None
    return float(row[-1]) if row else math.inf


def _ask(alias: str, query: str) -> Any:
    """The first row, from a connection of its own. None after an error."""
    try:
        with closing(connections.create_connection(alias)) as probe, probe.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetchone()
    except Error:
        return None


def _connection_errors(error: BaseException) -> Iterator[BaseException]:
    """Among the error and those that led to it, since tasks often wrap what they catch."""
    pending, seen = [error], set()
    while pending:
        if id(error := pending.pop()) in seen:
            continue
        seen.add(id(error))
        if issubclass(type(error), OperationalError | InterfaceError):
            yield error
        pending += [one for one in (error.__cause__, error.__context__) if one is not None]
        if issubclass(type(error), BaseExceptionGroup):
            pending += error.exceptions  # type: ignore[attr-defined]


def _failed_to_connect(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name == "ensure_connection" for frame, _ in frames)
