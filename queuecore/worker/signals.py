"""The signals that a worker or a supervisor takes. A process that it forks takes none of them."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
INTERRUPT_SIGNAL = signal.SIGURG  # Ignored by default, so a stray one is harmless.

SignalHandler = Callable[[int, FrameType | None], None]

_originals: dict[int, Any] = {}  # The program's own handlers, of the signals that we have taken.
_forking = threading.local()


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def take_signals(numbers: tuple[int, ...], handler: SignalHandler) -> dict[int, Any]:
    """Returns the handlers that it replaced."""
    before = {number: signal.signal(number, handler) or signal.SIG_DFL for number in numbers}
    _originals.update(before | _originals)
    return before


def ignore_stop_signals() -> None:
    """For the worker's helpers. The worker decides when jobs end."""
    take_signals(STOP_SIGNALS, lambda *_: None)  # SIG_IGN would pass on to programs that they run.


@contextmanager
def handling(numbers: tuple[int, ...], handler: SignalHandler) -> Iterator[None]:
    """Does nothing off the main thread."""
    before = take_signals(numbers, handler) if on_main_thread() else {}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
            if _originals.get(number) is earlier:
                del _originals[number]


def stop_handler(stop: Callable[[bool], None]) -> SignalHandler:
    """Calls `stop(at_once)`. SIGQUIT and a second Ctrl-C mean at once.

    A repeated SIGTERM does not: a child gets one from its supervisor and one from systemd.
    """
    interrupted = False

    def handle(number: int, _: FrameType | None) -> None:
        nonlocal interrupted
        stop(number == signal.SIGQUIT or (number == signal.SIGINT and interrupted))
        interrupted |= number == signal.SIGINT

    return handle


def describe_exit(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with code {code}"


def _before_fork() -> None:
    # Held back, or a terminate() straight after the fork would still meet our handlers.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, tuple(_originals))


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    if _originals:
        signal.set_wakeup_fd(-1)
    while _originals:
        signal.signal(*_originals.popitem())
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
