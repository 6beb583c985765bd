"""Staying with a bulk operation until it has ended."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from queuecore.errors import WrongState
from queuedeck.management.terminal.command import Session
from queuedeck.models.operations import Operation
from queuedeck.services.actions import perform
from queuedeck.services.bulk import runner
from queuedeck.services.bulk.operations import get_operation

POLL_SECONDS = 0.1


def run_to_the_end(session: Session, start: Callable[[], Operation]) -> Operation:
    """Ctrl-C stops the operation. Were it only abandoned, another process would go on with it."""
    with _first_interrupt() as interrupted:
        operation = start()
        while operation.status == Operation.Status.RUNNING:
            session.output.progress(f"{runner.describe(operation)} {operation.percent}%")
            time.sleep(POLL_SECONDS)
            if interrupted.is_set() and not operation.stop_requested:
                with suppress(WrongState):  # It has just ended.
                    stop = perform(session.caller, "stop_operation", None, operation.pk)
                    session.output.note(stop.message)
            operation = get_operation(session.caller, operation.pk)
    return operation


@contextmanager
def _first_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event."""
    interrupted, former = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def note(*_: Any) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, former)

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, former)
