"""A thread that calls one function again and again."""

import logging
import threading
from collections.abc import Callable

from queuecore.worker.logs import report


class Periodic:
    def __init__(self, name: str, interval: float, function: Callable[[], object]) -> None:
        self._name = name
        self._interval = interval
        self._function = function
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"queuecore-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        while True:
            try:
                self._function()
            except Exception as error:
                message = f"The periodic duty {self._name} failed: {error}"
                report(logging.ERROR, "duty_failed", message, error=error, duty=self._name)
            if self._stopped.wait(self._interval):
                return
