"""Which job each thread is running, in memory that the monitor process can read too.

It outlives a crash, and needs no GIL to be read. It is a file of 64-bit numbers:
a tick count, a stop request (key and reason), and then key, thread id and kernel id per thread.
"""

import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

_TICKS, _STOP_KEY, _STOP_REASON, _FIRST_SLOT = range(4)
_SLOT = 3
_SIZE = 8 * (_FIRST_SLOT + _SLOT * 20_000)
_REASONS = ("timeout", "cancelled", "lost")


def job_key(queue_number: int, job_id: str) -> int:
    """Never 0, as queues are numbered from 1."""
    return queue_number << 32 | crc32(job_id.encode())


def scratch_file() -> int:
    """A file with no name. On Linux it needs no writable disk."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("queuecore")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class RunningThread(NamedTuple):
    key: int
    thread_id: int
    kernel_id: int


class ActivityTable:
    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = scratch_file() if descriptor is None else descriptor
        os.ftruncate(self.descriptor, _SIZE)
        self.keys = memoryview(mmap.mmap(self.descriptor, _SIZE)).cast("Q")
        # The last slot is shared by any threads beyond the table, and is never read.
        self._spare = len(self.keys) - _SLOT
        self._unused = iter(range(_FIRST_SLOT, self._spare, _SLOT))
        self._freed: list[int] = []

    def close(self) -> None:
        os.close(self.descriptor)  # The mapping stays for any thread that still runs.

    def register_thread(self) -> int:
        """The index in `keys` at which the calling thread notes its job."""
        try:
            slot = self._freed.pop()
        except IndexError:
            slot = next(self._unused, self._spare)
        self.keys[slot + 1], self.keys[slot + 2] = threading.get_ident(), threading.get_native_id()
        return slot

    def unregister_thread(self, slot: int) -> None:
        self._freed.append(slot)

    def running(self) -> Iterator[RunningThread]:
        for slot in range(_FIRST_SLOT, self._spare, _SLOT):
            if not self.keys[slot + 1]:
                return
            if self.keys[slot]:
                yield RunningThread(*self.keys[slot : slot + _SLOT])

    def tick(self) -> None:
        self.keys[_TICKS] += 1

    def request_stop(self, key: int, reason: str = "timeout") -> None:
        self.keys[_STOP_REASON], self.keys[_STOP_KEY] = _REASONS.index(reason), key

    def take_stop_request(self, key: int) -> str | None:
        if not key or self.keys[_STOP_KEY] != key:
            return None
        self.keys[_STOP_KEY] = 0
        return _REASONS[self.keys[_STOP_REASON]]
