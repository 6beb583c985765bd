"""Log lines of the command line's programs."""

import logging

from django.conf import settings

from queuecore.worker import JsonFormatter, current_job, mask_secrets

OUR_LOGGERS = ("queuecore", "queuedeck")
TASK_LOGGERS = ("django.tasks", "django_tasks")


class PlainFormatter(logging.Formatter):
    """One readable line, with secrets masked, whoever logged it."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        mask_secrets(record)
        return super().format(record)


def log_to_console(style: str | None, standalone: bool) -> None:
    """Give a worker's records somewhere to go. What the project's LOGGING says holds."""
    console, root = logging.StreamHandler(), logging.getLogger()
    console.setFormatter(JsonFormatter() if style == "json" else PlainFormatter())
    for name in TASK_LOGGERS:
        logging.getLogger(name).addFilter(_is_not_a_task_failure)
    is_configured = not standalone and bool(settings.LOGGING or root.handlers)
    if is_configured:
        for logger in map(logging.getLogger, OUR_LOGGERS):
            if not _has_handlers(logger):
                logger.setLevel(logger.level or logging.INFO)
                logger.handlers = [] if style else [console]
    else:
        root.setLevel(min(root.level, logging.INFO))
        # Two lines for every task would drown the rest.
        for logger in map(logging.getLogger, TASK_LOGGERS):
            logger.setLevel(logger.level or logging.WARNING)
    if style or not is_configured:
        # The asked-for format takes the place of every other that prints to the console.
        for logger in _all_loggers() if style else [root, logging.getLogger("django")]:
            kept = [one for one in logger.handlers if type(one) is not logging.StreamHandler]
            is_cut_off = len(kept) < len(logger.handlers) and not logger.propagate
            logger.handlers = [*kept, console] if logger is root or is_cut_off else kept


def _all_loggers() -> list[logging.Logger]:
    root = logging.getLogger()
    return [root, *(one for one in root.manager.loggerDict.values() if type(one) is logging.Logger)]


def _has_handlers(logger: logging.Logger) -> bool:
    below = (one for one in _all_loggers() if one.name.startswith(f"{logger.name}."))
    return logger.hasHandlers() or any(one.handlers for one in below)


def _is_not_a_task_failure(record: logging.LogRecord) -> bool:
    """The worker logs it too, with the job's id and with its secrets masked."""
    is_failure = record.funcName == "log_task_finished" and record.levelno >= logging.ERROR
    return not (is_failure and current_job())
