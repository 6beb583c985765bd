"""Copying a handler's `logging` records into its job's log."""

import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from queuecore.worker.job import attempt_of, current_job


class _JobLogHandler(logging.Handler):
    def __init__(self, writers: Collection[object]) -> None:
        super().__init__()
        self._writers = set(map(id, writers))  # Another worker in this process has its own.
        self.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))

    def handle(self, record: logging.LogRecord) -> bool:
        # Not emit(): that runs under a lock, which would queue every thread behind one write.
        _stand_in_for_last_resort(record)
        if (job := current_job()) is None:
            return False
        attempt: Any = attempt_of(job)
        if id(attempt.owner.writes) not in self._writers:
            return False
        level, is_ours = attempt.capture_level, record.name.startswith(_NOT_CAPTURED)
        if level is None or record.levelno < level or is_ours:
            return False
        try:
            job.log(self.format(record))
        except Exception:
            self.handleError(record)
        return True


_NOT_CAPTURED = ("queuecore", "redis")


def _stand_in_for_last_resort(record: logging.LogRecord) -> None:
    """Python prints a warning that finds no handler. Ours must not count as one."""
    if not logging.lastResort or record.levelno < logging.lastResort.level:
        return
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger:
        if not all(isinstance(handler, _JobLogHandler) for handler in logger.handlers):
            return
        logger = logger.parent
    logging.lastResort.handle(record)


def _is_configured() -> bool:
    loggers = [logging.getLogger(), *logging.getLogger().manager.loggerDict.values()]
    handlers = (handler for logger in loggers for handler in getattr(logger, "handlers", ()))
    return not all(isinstance(handler, logging.NullHandler) for handler in handlers)


@contextmanager
def capturing_logs(writers: Collection[object], level: int) -> Iterator[None]:
    """Send records to the log of the running job, for the jobs that have one of these writers."""
    root, handler = logging.getLogger(), _JobLogHandler(writers)
    with ExitStack() as undo:
        if not _is_configured():  # Then nobody chose the level that keeps records from being made.
            undo.callback(root.setLevel, root.level)
            root.setLevel(min(level, root.level))
        root.addHandler(handler)
        undo.callback(root.removeHandler, handler)
        yield
