"""Handing a PostgreSQL session from one job to the next, as good as new.

With `CONN_MAX_AGE = 0` each job gets a new connection, which costs ten times a simple query. A
session that `DISCARD ALL` has reset is like a new one, and Django sets it up as one. Where that
does not hold, the session is closed.
"""

import os
import select
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

# A worker with nothing to do holds no connection.
MAX_IDLE_SECONDS = 1.0
# So that a busy worker too follows a change of DNS.
MAX_AGE_SECONDS = 60.0
# What psycopg 2 or 3 keeps on its side of a connection, out of the reach of `DISCARD ALL`.
DRIVER_SETTINGS = (
    *("isolation_level", "read_only", "readonly", "deferrable"),
    *("cursor_factory", "row_factory", "prepare_threshold"),
)


class Session(NamedTuple):
    connection: Any  # The driver's.
    parameters: dict[str, Any]
    opened_at: float
    driver_settings: list[Any]
    isolation_level: Any  # Django notes it on the connection that made the session.
    idle_since: float = 0.0

    @classmethod
    def of(cls, connection: Any, parameters: dict[str, Any], isolation_level: Any) -> "Session":
        return cls(connection, parameters, monotonic(), _settings_of(connection), isolation_level)


class SpareSessions:
    """Those of one database in one process, between two jobs. Any thread may use it."""

    def __init__(self) -> None:
        self._idle: deque[Session] = deque()
        self._owner = 0
        self._is_behind_pooler = False

    def open(self) -> None:
        self._owner = os.getpid()  # The process of an isolated job ends with it, so keeps none.

    def close(self) -> None:
        self._owner = 0
        self.close_idle(0)

    def close_idle(self, seconds: float = MAX_IDLE_SECONDS) -> None:
        with suppress(IndexError):
            while monotonic() - self._idle[0].idle_since >= seconds:
                _close(self._idle.popleft())

    def take(self, parameters: dict[str, Any]) -> Session | None:
        with suppress(IndexError):
            while self._owner == os.getpid():
                session = self._idle.pop()
                if session.parameters == parameters and not _has_ended(session.connection):
                    return session
                _close(session)
        return None

    def keep(self, session: Session) -> None:
        """Resets it now, so that a job's locks and temporary tables go when the job ends."""
        with suppress(Exception):  # Such as in a transaction that the job left open.
            if self._may_keep(session):
                with session.connection.cursor() as cursor:
                    cursor.execute("DISCARD ALL")
                return self._idle.append(session._replace(idle_since=monotonic()))
        return _close(session)

    def _may_keep(self, session: Session) -> bool:
        if self._owner != os.getpid() or monotonic() - session.opened_at >= MAX_AGE_SECONDS:
            return False
        if _settings_of(session.connection) != session.driver_settings:
            return False
        # There a reset would undo the pooler's own set-up, on a session that other clients share.
        if not (self._is_behind_pooler or session.idle_since) and _is_pooled(session.connection):
            self._is_behind_pooler = True
        return not self._is_behind_pooler


class SessionBorrower:
    """Makes one thread's Django connection take its sessions from the spare ones."""

    def __init__(self, wrapper: Any, spare: SpareSessions) -> None:
        self._wrapper, self._spare = wrapper, spare
        self._session: Session | None = None
        self._connect, wrapper.get_new_connection = wrapper.get_new_connection, self._borrow
        self._open_cursor, wrapper.chunked_cursor = wrapper.chunked_cursor, self._chunked_cursor

    def give_back(self) -> None:
        """Unless it is in an unusual state, and so is left for Django to close."""
        wrapper, session, self._session = self._wrapper, self._session, None
        is_ours = session and wrapper.connection is session.connection
        if session and is_ours and wrapper.autocommit and not wrapper.errors_occurred:
            wrapper.connection = None
            self._spare.keep(session)
            wrapper.close()  # A backend may forget here what it has set, such as a tenant's schema.

    def _borrow(self, parameters: dict[str, Any]) -> Any:
        if session := self._spare.take(parameters):
            self._wrapper.isolation_level = session.isolation_level
        else:
            connection = self._connect(parameters)
            session = Session.of(connection, parameters, self._wrapper.isolation_level)
        self._session = session
        return session.connection

    def _chunked_cursor(self) -> Any:
        cursor = self._open_cursor()
        # An unfinished `iterator()` closes it when it is collected, perhaps during another job.
        self._session = None
        return cursor


def can_reuse_sessions(wrapper: Any) -> bool:
    settings, options = wrapper.settings_dict, wrapper.settings_dict["OPTIONS"]
    return (
        wrapper.vendor == "postgresql"
        and settings["CONN_MAX_AGE"] == 0
        and not options.get("pool")
        # Before 3.3.5, psycopg goes on using the prepared statements that a reset has dropped.
        and options.get("prepare_threshold") is None
        # Another backend may set a session up as it connects, which a reset would undo.
        and type(wrapper).get_new_connection.__module__.startswith("django.")
    )


def _settings_of(connection: Any) -> list[Any]:
    return [getattr(connection, name, None) for name in DRIVER_SETTINGS]


def _is_pooled(connection: Any) -> bool:
    """A pooler such as PgBouncer greets its clients with a process id of its own making."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] != connection.info.backend_pid)


def _has_ended(connection: Any) -> bool:
    """A server has nothing to say to an idle session, other than that it is closing it."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))


def _close(session: Session) -> None:
    with suppress(Exception):
        session.connection.close()
