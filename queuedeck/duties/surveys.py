"""One survey of a connection's queues for all the duties of a process, which wake together."""

import threading
import time
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from queuecore import Connection, ops
from queuecore.ops.inspect.glance import Survey, survey_queues
from queuedeck.connections import get_connection
from queuedeck.duties import Turn
from queuedeck.services.known_queues import queue_names

SHARED_SECONDS = 1


@dataclass
class _Latest:
    lock: threading.Lock = field(default_factory=threading.Lock)
    survey: Survey | None = None
    began: float = 0


_latest: WeakKeyDictionary[Connection, _Latest] = WeakKeyDictionary()


def survey(turn: Turn, alias: str) -> Survey:
    """Recent, and newer than the last that this turn got. Raises RedisUnavailable."""
    asked, connection = time.monotonic(), get_connection(alias)
    key, names = f"surveyed {alias}", queue_names(alias)
    newer_than = max(turn.memory.get(key, asked), asked - SHARED_SECONDS)
    latest = _latest.setdefault(connection, _Latest())
    # Behind a Redis that does not answer, each duty would otherwise wait for all the others.
    is_locked = latest.lock.acquire(timeout=SHARED_SECONDS * 2)
    try:
        found, began = latest.survey, latest.began
        if found is None or began <= newer_than:
            began = time.monotonic()
            found = ops.run(connection, survey_queues, names)
            latest.survey, latest.began = found, began
    finally:
        if is_locked:
            latest.lock.release()
    turn.memory[key] = began
    return found
