"""Log lines of the command line's programs."""

import logging

from queuecore.worker import JsonFormatter
from queuecore.worker.logs import mask_secrets


class PlainFormatter(logging.Formatter):
    """One readable line, with secrets masked, whoever logged it."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        mask_secrets(record)
        return super().format(record)


def log_to_console(style: str | None, standalone: bool) -> None:
    """Give a worker's records somewhere to go, unless the project has seen to that."""
    root = logging.getLogger()
    if root.handlers and not (style or standalone):
        return
    console = logging.StreamHandler()
    console.setFormatter(JsonFormatter() if style == "json" else PlainFormatter())
    root.handlers = [one for one in root.handlers if type(one) is not logging.StreamHandler]
    root.addHandler(console)
    root.setLevel(min(root.level, logging.INFO))
    # Two lines for every task would drown the rest.
    for tasks in map(logging.getLogger, ("django.tasks", "django_tasks")):
        tasks.setLevel(tasks.level or logging.WARNING)
