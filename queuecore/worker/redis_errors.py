"""Which queues a worker cannot reach, and the log lines that say so."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from queuecore.errors import QueueError, RedisFull, RedisUnavailable
from queuecore.worker.logs import report

_REPEAT_AFTER = 300.0
_SECONDS_AFTER_OUTAGE = 3.0


class RedisErrors:
    """Logs an outage when it starts and ends, and a refusal now and then, not at each try."""

    def __init__(self) -> None:
        self.unreachable: set[str] = set()  # Queues. On a cluster, only some may be.
        self._refusals: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()
        self._recovering_until = 0.0

    @property
    def had_outage(self) -> bool:
        """Whether leases may have run out whose workers are alive, and will take them again."""
        return bool(self.unreachable) or time.monotonic() < self._recovering_until

    @contextmanager
    def reporting(self, queue: str, doing: str) -> Iterator[None]:
        """Logs an error in the block, and goes on after it."""
        try:
            yield
        except Exception as error:
            self.failed(queue, doing, error)

    def failed(self, queue: str, doing: str, error: Exception) -> None:
        with self._lock:
            if isinstance(error, RedisUnavailable) and not isinstance(error, RedisFull):
                if not self.unreachable:
                    message = f"{error} The worker keeps its results and tries again."
                    report(logging.ERROR, "redis_down", message)
                self.unreachable.add(queue)
            elif time.monotonic() >= self._refusals.get((queue, doing), 0):
                self._refusals[queue, doing] = time.monotonic() + _REPEAT_AFTER
                message = f"Cannot {doing} on queue {queue!r}: {error}"
                unexpected = None if isinstance(error, QueueError) else error
                report(logging.ERROR, "redis_refused", message, error=unexpected, queue=queue)

    def worked(self, queue: str) -> None:
        with self._lock:
            if self.unreachable == {queue}:
                report(logging.WARNING, "redis_back", "Redis is back.")
            if queue in self.unreachable:
                self._recovering_until = time.monotonic() + _SECONDS_AFTER_OUTAGE
                self.unreachable.remove(queue)
