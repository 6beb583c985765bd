"""Keeps a stopped handler from leaving a lock of `logging` held, which would block every thread.

Before Python 3.13, `logging` takes each lock outside its `try`, and JobStopped can land there.
"""

import logging
import threading
from contextlib import suppress
from types import FrameType

_RLOCK = type(threading.RLock())


def may_take_global_lock(frame: FrameType | None) -> bool:
    """Nothing public reaches that lock.

    The module's own functions take and free it, and for `setLevel` the Manager holds it with no
    `try` at all.
    """
    if frame is None or frame.f_globals is not vars(logging):
        return False
    return frame.f_code.co_qualname.rpartition(".")[0] in ("", "Manager")


def release_logging_locks() -> None:
    """Frees the locks of log handlers that this thread holds."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    handlers = [one for logger in loggers for one in getattr(logger, "handlers", ())]
    for handler in (*handlers, logging.lastResort):
        with suppress(RuntimeError):  # An RLock refuses a thread that does not hold it.
            while isinstance(lock := getattr(handler, "lock", None), _RLOCK):
                lock.release()
