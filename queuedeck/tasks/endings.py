"""`task_finished` for the endings that no attempt of the task saw, such as a cancel or a kill."""

import logging
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from queuecore import Job
from queuecore.errors import UnreadableJob
from queuedeck.tasks import compat
from queuedeck.tasks.results import result_of

# A job's field: the start of the attempt that has itself sent `task_finished` for its failure.
ANNOUNCED = "ext.announced"

_is_announcing = ContextVar("queuedeck_announcing", default=False)


def announce(tasks: Mapping[str, Any], job: Job) -> None:
    """`tasks` are by job name, and bound to the job's queue."""
    was_announced = job.fields.get(ANNOUNCED, "") == job.fields.get("processedOn")
    if (task := tasks.get(job.name)) is None or (job.state == "failed" and was_announced):
        return
    try:
        result = result_of(task, job)
    except UnreadableJob:
        return  # It has a task's name, but it never was one.
    _is_announcing.set(True)  # Each ending has a context of its own.
    compat.signals.task_finished.send_robust(type(task.get_backend()), task_result=result)


def _is_news(record: logging.LogRecord) -> bool:
    """Django would log an error. The worker has logged a failure, and a cancel is no error."""
    return not (_is_announcing.get() and record.funcName == "log_task_finished")


compat.task_log.addFilter(_is_news)
