"""Keeps a Redis that hangs from taking all of the site's threads."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic

from queuecore.errors import RedisUnavailable

MAX_CALLS = 6  # To one Redis at a time. With the requests that wait for events, 14 threads.
MAX_SILENCE_SECONDS = 2.0


class RedisSlots:
    """A call waits for a free slot while its Redis answers, and is refused once it is silent.

    Whoever has a slot waits for as long as ever, so those calls find out when Redis is back.
    """

    def __init__(self) -> None:
        self._servers: defaultdict[str, _Server] = defaultdict(_Server)
        self._lock = threading.Lock()

    def __call__(self, address: str) -> AbstractContextManager[None]:
        with self._lock:
            return self._servers[address].slot(address)


class _Server:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._calls = 0
        self._silent_since = 0.0  # The last answer, or the first call after a lull.
        self._last_end = -MAX_SILENCE_SECONDS

    @contextmanager
    def slot(self, address: str) -> Iterator[None]:
        self._take(address)
        has_answered = True
        try:
            yield
        except RedisUnavailable:
            has_answered = False
            raise
        finally:
            with self._changed:
                self._calls -= 1
                self._last_end = monotonic()
                if has_answered:
                    self._silent_since = self._last_end
                self._changed.notify()

    def _take(self, address: str) -> None:
        with self._changed:
            if not self._calls and monotonic() - self._last_end > MAX_SILENCE_SECONDS / 2:
                self._silent_since = monotonic()
            while self._calls >= MAX_CALLS:
                silence = monotonic() - self._silent_since
                if silence >= MAX_SILENCE_SECONDS:
                    raise RedisUnavailable(
                        f"Redis at {address} is not available: no reply for {silence:.0f} seconds."
                    )
                self._changed.wait(MAX_SILENCE_SECONDS - silence)
            self._calls += 1
