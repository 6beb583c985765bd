"""Ending a run on time even though an async handler blocks the event loop.

Only a signal handler can raise inside blocking code, and only on the main thread.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from queuecore.worker.controls import Controls
from queuecore.worker.exceptions import Evicted
from queuecore.worker.job import current_job
from queuecore.worker.periodic import Periodic


def evict_if_overdue(controls: Controls) -> None:
    """For a signal handler, which runs in the context of the code that it interrupted."""
    if controls.is_overdue() and (job := current_job()) and not job.ended:
        raise Evicted("shutdown")


@contextmanager
def signalling_when_overdue(controls: Controls) -> Iterator[None]:
    """Use it only while SIGQUIT is handled."""
    main = threading.main_thread()
    if threading.current_thread() is not main:
        yield
        return

    def signal_if_overdue() -> None:
        if controls.is_overdue() and main.ident:
            signal.pthread_kill(main.ident, signal.SIGQUIT)

    watch = Periodic("eviction", 0.25, signal_if_overdue)
    watch.start()
    try:
        yield
    finally:
        watch.stop()
        watch.join(5)
