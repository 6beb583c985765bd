"""A thread that calls one function again and again."""

import logging
import threading
from collections.abc import Callable

from queuecore.worker.logs import report


class Periodic:
    """With no interval, it runs only at the start and when it is woken."""

    def __init__(self, name: str, interval: float | None, function: Callable[[], object]) -> None:
        self.is_stopped = False
        self._name = name
        self._interval = interval
        self._function = function
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"queuecore-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self.is_stopped = True
        self.wake()

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        while True:
            try:
                self._function()
            except BaseException as error:
                message = f"The periodic duty {self._name} failed with {type(error).__name__}."
                report(logging.ERROR, "duty_failed", message, error=error, duty=self._name)
            if not self.is_stopped:
                self._woken.wait(self._interval)
                self._woken.clear()
            if self.is_stopped:
                return
