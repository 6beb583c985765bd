"""Handing a PostgreSQL session from one job to the next, as good as new.

With `CONN_MAX_AGE = 0` each job gets a new connection, which costs ten times a simple query. A
session that `DISCARD ALL` has reset cannot be told from a new one, and Django sets it up as one.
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


class Session(NamedTuple):
    connection: Any  # The driver's.
    parameters: dict[str, Any]
    opened_at: float
    idle_since: float = 0.0


class SpareSessions:
    """Those of one database in one process, between two jobs. Any thread may use it."""

    def __init__(self) -> None:
        self._idle: deque[Session] = deque()
        self._owner = 0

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
            if self._owner == os.getpid() and monotonic() - session.opened_at < MAX_AGE_SECONDS:
                with session.connection.cursor() as cursor:
                    cursor.execute("DISCARD ALL")
                return self._idle.append(session._replace(idle_since=monotonic()))
        return _close(session)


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

    def _borrow(self, parameters: dict[str, Any]) -> Any:
        self._session = self._spare.take(parameters) or Session(
            self._connect(parameters), parameters, monotonic()
        )
        return self._session.connection

    def _chunked_cursor(self) -> Any:
        cursor = self._open_cursor()
        # An unfinished `iterator()` closes it when it is collected, perhaps during another job.
        self._session = None
        return cursor


def connects_for_each_job(wrapper: Any) -> bool:
    settings = wrapper.settings_dict
    is_pooled = settings["OPTIONS"].get("pool")
    return wrapper.vendor == "postgresql" and settings["CONN_MAX_AGE"] == 0 and not is_pooled


def _has_ended(connection: Any) -> bool:
    """A server has nothing to say to an idle session, other than that it is closing it."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))


def _close(session: Session) -> None:
    with suppress(Exception):
        session.connection.close()
