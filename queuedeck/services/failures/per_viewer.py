"""What a process remembers of each queue's jobs, kept apart for callers who see only some."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.core.signals import setting_changed

from queuedeck.auth.access import Caller

UNUSED_SECONDS = 3600
HOOKED_SECONDS = 600  # A host's hook may change its mind, so what it allowed is not kept long.

Index = TypeVar("Index")


@dataclass
class _Entry(Generic[Index]):
    index: Index
    made: float
    used: float


class PerViewer(Generic[Index]):
    def __init__(self, make: Callable[[str], Index]) -> None:
        self._make = make
        self._entries: dict[tuple[str, Any], _Entry[Index]] = {}
        self._lock = threading.Lock()
        setting_changed.connect(self._forget)

    def of(self, caller: Caller, queues: list[str]) -> list[Index]:
        """Callers who see everything share theirs."""
        viewer = (caller.name, tuple(caller.grants.patterns)) if caller.is_limited else None
        now, entries = time.monotonic(), self._entries
        with self._lock:
            for key in [key for key, one in entries.items() if now - one.used > UNUSED_SECONDS]:
                del entries[key]
            found = []
            for queue in queues:
                entry = entries.get((queue, viewer))
                if entry is None or (caller.is_hooked and now - entry.made > HOOKED_SECONDS):
                    entry = entries[queue, viewer] = _Entry(self._make(queue), now, now)
                entry.used = now
                found.append(entry.index)
            return found

    def _forget(self, setting: str, **_: Any) -> None:
        if setting == "QUEUEDECK":
            self._entries.clear()
