"""Child processes that never outlive their parent."""

import ctypes
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Self

logger = logging.getLogger("queuedeck.site")

PR_SET_PDEATHSIG = 1


class Child:
    """A context manager that keeps a program running, and starts it again if it ends.

    It has a session of its own, so Ctrl-C reaches only the parent, which stops its children
    in order: Redis goes last.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        grace: float,
        repair: Callable[[], bool] = lambda: False,
        **options: Any,
    ) -> None:
        """`repair` is called when the program has ended, and says whether it removed the cause."""
        self.name = name
        self.failures = 0
        self._repair = repair
        self._command = command
        self._grace = grace
        self._options = options
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._started: Future[None] = Future()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._run_until_stopped, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._started.result()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._stopping.set()
        if self._process:
            self._process.terminate()
            self._thread.join(self._grace)
            self._process.kill()
        self._thread.join()

    def _run_until_stopped(self) -> None:
        # Linux ties a child to the thread that started it, so that thread must be this one.
        while True:
            with self._lock:
                if self._stopping.is_set():
                    return
                try:
                    self._process = self._start()
                except OSError as error:
                    if self._started.done():
                        raise
                    self._started.set_exception(error)
                    return
            if not self._started.done():
                self._started.set_result(None)
            code = self._process.wait()
            if self._repair():
                continue
            self.failures += 1
            if not self._stopping.wait(1):
                logger.error("%s ended with status %s. Starting it again.", self.name, code)

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=_tie_to_parent(),
            **self._options,
        )


def _tie_to_parent() -> Callable[[], object] | None:
    """Have Linux send the child SIGTERM even if the parent is killed outright."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))


def stop_with_parent() -> None:
    """In a `multiprocessing` child: stop when the parent has gone."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, name="parent", daemon=True).start()


def exit_on_signals() -> None:
    """Turn a request to stop into SystemExit, so that `with` blocks clean up."""

    def stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not cut that short.
        sys.unraisablehook = ask_again
        raise SystemExit(0)

    def ask_again(dropped: Any, report: Callable[[Any], object] = sys.unraisablehook) -> None:
        """Python drops an exit that lands in a finalizer."""
        if dropped.exc_type is not SystemExit:
            report(dropped)
            return
        signal.signal(signal.SIGTERM, stop)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()

    numbers = [signal.SIGINT, signal.SIGTERM]
    # Windows has no hangup, and under nohup it is ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, stop)
