"""What a supervised process and its supervisor tell each other."""

import logging
import multiprocessing
import os
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from time import monotonic, sleep
from typing import NoReturn

from queuecore.worker.logs import call_aside
from queuecore.worker.probes import ProbeState

# A child's exit code tells the supervisor why it ended. Any other code is a crash.
DONE, REPLACE, CANNOT_START = 64, 75, 78

Slots = dict[str, int]  # By queue.


@dataclass
class SupervisorLink:
    """The child's end. A child that retires says which slots it still uses, and its successor
    is told, so that the two together keep to the worker's concurrency."""

    channel: Connection
    inherited: Slots
    crashed_at: float  # When its predecessor did, on the monotonic clock.
    probe_state: ProbeState = field(default_factory=ProbeState)
    _was_signalled: bool = False
    _reported: Slots | None = None
    _supervisor_pid: int = field(default_factory=os.getpid)

    @property
    def must_stop(self) -> bool:
        return self._was_signalled or os.getppid() != self._supervisor_pid

    def exit_on_signal(self, *_: object) -> NoReturn:
        """Until the worker takes the signals. Python drops an exit that lands in a finalizer."""
        self._was_signalled = True
        sys.exit(REPLACE)

    def retire(self, in_use: Slots) -> None:
        if in_use != self._reported:
            self._reported = in_use
            with suppress(OSError):
                self.channel.send(in_use)

    def receive(self) -> Slots | None:
        """None if the supervisor has died."""
        try:
            return self.channel.recv()  # type: ignore[no-any-return]
        except (OSError, EOFError):
            return None


class ToSupervisor(logging.Handler):
    """For a child's monitor, which has none of the program's logging set-up."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._channel = Connection(descriptor)

    def emit(self, record: logging.LogRecord) -> None:
        plain = vars(record) | {"msg": record.getMessage(), "args": None, "exc_info": None}
        try:
            self._channel.send(logging.makeLogRecord(plain))
        except OSError:  # The supervisor has gone too.
            print(record.getMessage(), file=sys.stderr)


def exit_code_for(stop_reason: str | None) -> int:
    return DONE if stop_reason in ("drained", "dismissed") else REPLACE


def exit_now(code: int) -> NoReturn:
    """Without waiting for the threads and processes that handlers have left running."""
    with suppress(Exception):
        for child in multiprocessing.active_children():
            child.kill()
    call_aside(_flush_output, max_wait=0.3)  # A stuck handler may hold the lock of either.
    os._exit(code)


def _flush_output() -> None:
    with suppress(Exception):
        sys.stdout.flush()
    logging.shutdown()


def limit_exit(deadline: float, code: int, is_exiting: bool) -> None:
    """Python waits for threads and child processes when it exits. This ends that wait."""

    def wait() -> None:
        sleep(max(deadline - monotonic(), 0))
        if is_exiting or _interpreter_is_exiting():
            exit_now(code)

    threading.Thread(target=wait, name="queuecore-exit", daemon=True).start()


def _interpreter_is_exiting() -> bool:
    """A program that goes on after its worker has stopped is left alone."""
    main = threading.main_thread()
    frame = sys._current_frames().get(main.ident or 0)
    while frame and frame.f_back:
        frame = frame.f_back
    return not (main.is_alive() and frame) or frame.f_code.co_filename == threading.__file__
