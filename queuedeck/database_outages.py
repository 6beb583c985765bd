"""Waiting out an outage of the database, so that it costs no job an attempt."""

import logging
import mmap
import traceback
from collections.abc import Iterator
from contextlib import closing

from django.db import DEFAULT_DB_ALIAS, Error, InterfaceError, OperationalError, connections

from queuecore.worker import RetryLater, Worker, report
from queuedeck.sql import database_alias

PROBE_EVERY = 0.25
# For a database that only some tasks use. The worker goes on with the others meanwhile.
RETRY_AFTER = 5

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
    for alias in used or _watch.main_aliases:
        if not _is_reachable(alias):
            is_held = _watch.note_outage(alias)
            return RetryLater(0 if is_held else RETRY_AFTER, _problem(alias))
    if any(map(_failed_to_connect, _connection_errors(error))):
        return RetryLater(1, "It could not get a connection to the database.")
    return None  # Such as a deadlock, or a session that the server ended for this job's doing.


class OutageWatch:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        named = dict.fromkeys((DEFAULT_DB_ALIAS, database_alias()))
        self.main_aliases = [alias for alias in named if connections[alias].vendor != "unknown"]
        self._is_down = mmap.mmap(-1, len(named))  # Shared with the processes of isolated jobs.
        self._reported: set[str] = set()

    def note_outage(self, alias: str) -> bool:
        """Whether the worker now waits for it."""
        if alias not in self.main_aliases:
            return False
        self._is_down[self.main_aliases.index(alias)] = 1
        self._worker.report_problem(_problem(alias))
        return True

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
    try:
        with closing(connections.create_connection(alias)) as probe, probe.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return False
    return True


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
