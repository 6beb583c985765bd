"""The signals that stop a worker or a supervisor."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


@contextmanager
def handling_stop_signals(stop: Callable[[bool], None]) -> Iterator[None]:
    """Call `stop(at_once)` on a stop signal. SIGQUIT and a second Ctrl-C mean at once.

    A repeated SIGTERM does not: a child gets one from its supervisor and one from systemd.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupted = False

    def handle(number: int, _: Any) -> None:
        nonlocal interrupted
        stop(number == signal.SIGQUIT or (number == signal.SIGINT and interrupted))
        interrupted |= number == signal.SIGINT

    before = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def describe_exit(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with code {code}"
