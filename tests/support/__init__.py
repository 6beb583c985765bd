"""What the tests share: real servers, real BullMQ, and waiting without fixed sleeps."""

import os
import shutil
import socket
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def wait_until(condition, timeout=30, interval=0.01, message=None):
    """Return the first true value of `condition()`, or fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(message or f"Still {value!r} after {timeout} s")
        time.sleep(interval)
    return value


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def find_program(*names):
    """The first of these programs on PATH, or among those that `make setup` put in .tools."""
    for path in (os.environ.get("PATH"), ROOT / ".tools" / "bin"):
        for name in names:
            if found := shutil.which(name, path=path):
                return found
    raise RuntimeError(f"{names[0]} is not installed. Run `make setup`.")
