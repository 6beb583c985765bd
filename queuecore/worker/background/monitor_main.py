"""The monitor's program. It stays small by importing the queue only when it first has to act.

Its argument is the descriptor of a file of JSON lines: the orders, and then any jobs that the
worker leaves to it. Standard input brings the numbers of the signals that the worker gets.
"""

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

_TICK = 0.25


def read_file(descriptor: int) -> bytes:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0)


class Watch:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.orders: dict[str, Any] = json.loads(read_file(descriptor).partition(b"\n")[0])
        self.pid: int = self.orders["pid"]
        self.grace_ends = float("inf")
        self.was_interrupted = False

    @cached_property
    def rescue(self) -> Any:
        sys.path[:] = self.orders["path"]
        from queuecore.worker.background.rescue import Rescue

        return Rescue(self.orders)

    def run(self) -> None:
        ticks, heard_at = b"", time.monotonic()
        silence = min(self.orders["lease_ms"] / 5000, 1)
        while os.getppid() == self.pid:
            if select.select([0], [], [], min(_TICK, silence))[0]:
                self.note_signals(os.read(0, 4096))
            before, ticks = ticks, os.pread(self.orders["activity"], 8, 0)
            now = time.monotonic()
            if ticks != before:
                heard_at = now
            elif now - heard_at > silence:
                self.rescue.cover_for(heard_at)
            if now > self.grace_ends:
                self.rescue.end_if_overdue(now - self.grace_ends)
        left_jobs = map(json.loads, read_file(self.descriptor).splitlines()[1:])
        crash_report = read_file(self.orders["crash_report"]).decode(errors="replace")
        self.rescue.settle_after_death(list(left_jobs), crash_report)

    def note_signals(self, numbers: bytes) -> None:
        if not numbers:  # The worker is going, and its parent id tells when it has gone.
            return time.sleep(0.002)
        if "wakeup" in self.orders:
            with suppress(OSError):
                os.write(self.orders["wakeup"], numbers)
        for number in numbers:
            is_second = number == signal.SIGINT and self.was_interrupted
            self.was_interrupted |= number == signal.SIGINT
            if number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
                grace = 0 if number == signal.SIGQUIT or is_second else self.orders["grace"]
                self.grace_ends = min(self.grace_ends, time.monotonic() + grace)
        return None


if __name__ == "__main__":
    # systemd signals every process of a service, and this one has to outlast the worker.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Watch(int(sys.argv[1])).run()
