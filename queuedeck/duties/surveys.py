"""One survey of a connection's queues for all the duties of a process, which wake together."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from queuecore import Connection, ops
from queuecore.errors import QueueError, RedisUnavailable
from queuecore.ops.inspect.glance import Survey, survey_queues
from queuedeck.connections import all_connections, get_connection, join_name
from queuedeck.duties import Turn
from queuedeck.services.known_queues import queue_names
from queuedeck.sql import storable

SHARED_SECONDS = 1


@dataclass
class _Latest:
    lock: threading.Lock = field(default_factory=threading.Lock)
    found: Survey | QueueError | None = None
    began: float = 0


_latest: WeakKeyDictionary[Connection, _Latest] = WeakKeyDictionary()


def survey(turn: Turn, alias: str) -> Survey:
    """Recent, and newer than the last that this turn got. Raises RedisUnavailable."""
    asked, connection = time.monotonic(), get_connection(alias)
    key, names = f"surveyed {alias}", queue_names(alias)
    newer_than = max(turn.memory.get(key, asked), asked - SHARED_SECONDS)
    latest = _latest.setdefault(connection, _Latest())
    with latest.lock:
        if latest.found is None or latest.began <= newer_than:
            began = time.monotonic()
            try:
                latest.found = ops.run(connection, survey_queues, names)
            except QueueError as error:
                latest.found = error  # Or each duty would wait for a silent Redis in turn.
            latest.began = began
        found, turn.memory[key] = latest.found, latest.began
    if isinstance(found, QueueError):
        raise found
    return found


def on_each_connection(work: Callable[[str], object]) -> RedisUnavailable | None:
    """Calls `work(alias)`. An outage stops no other connection, and is returned to be raised."""
    outage = None
    for alias in all_connections():
        try:
            work(alias)
        except RedisUnavailable as error:
            outage = error
    return outage


def row_name(alias: str, name: str) -> str:
    """A queue as the tables of the duties name it."""
    return storable(join_name(alias, name))
