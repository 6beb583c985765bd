"""A small process that renews a worker's leases while none of the worker's threads can.

One long call into C, such as a regular expression or a big sum, holds the GIL and silences the
keeper. The guard steps in if the keeper is silent and the worker is using the CPU, so a worker
that is frozen, deadlocked or dead still loses its leases. It needs Linux's /proc.

This file is also the guard's program. It imports the queue only when it first has to act.
"""

import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import Any


class Guard:
    """The worker's end. `orders` has url, prefix, queues, token_start and lease_ms."""

    def __init__(self, **orders: Any) -> None:
        self._process = None
        if os.path.exists(f"/proc/{os.getpid()}/stat"):
            with suppress(OSError):  # Without a guard, the keeper still does all the rest.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", __file__],
                    stdin=subprocess.PIPE,  # Not arguments: the URL may hold a password.
                    start_new_session=True,  # Out of reach of Ctrl-C.
                )
        self._send(json.dumps({**orders, "path": sys.path}, default=str).encode() + b"\n")
        if self._process and self._process.stdin:
            os.set_blocking(self._process.stdin.fileno(), False)

    def reassure(self) -> None:
        self._send(b".")

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

    def _send(self, message: bytes) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError, ValueError):
                os.write(self._process.stdin.fileno(), message)


def _cpu_ticks(pid: int) -> list[str]:
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[11:13]


def _renew(orders: dict[str, Any]) -> None:
    from queuecore import Connection, QueueError
    from queuecore.worker.keeper import renew_claims

    with Connection(orders["url"], orders["prefix"], retry_for=0) as connection:
        for name in orders["queues"]:
            with suppress(QueueError):
                renew_claims(
                    connection.queue(name),
                    lambda token: token.startswith(orders["token_start"]),
                    orders["lease_ms"],
                )


def _watch(worker: int, orders: dict[str, Any]) -> None:
    sys.path[:] = orders["path"]
    ticks = _cpu_ticks(worker)
    while os.getppid() == worker:
        heard = select.select([0], [], [], orders["lease_ms"] / 5000)[0]
        if heard and not os.read(0, 4096):
            return
        before, ticks = ticks, _cpu_ticks(worker)
        if not heard and ticks != before:
            _renew(orders)


if __name__ == "__main__":
    with suppress(OSError, json.JSONDecodeError):  # The worker has gone.
        _watch(os.getppid(), json.loads(sys.stdin.buffer.readline()))
