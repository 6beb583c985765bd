"""The worker's own log records."""

import json
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from queuecore.model.job import Job
from queuecore.model.masking.logs import mask_record
from queuecore.worker import sentry
from queuecore.worker.job import current_job
from queuecore.worker.stacks import own_frames

log = logging.getLogger("queuecore.worker")

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_ABOUT = "queuecore_job"  # Carries the job to the filter, which takes it off the record.


def report(
    level: int,
    action: str,
    message: str,
    job: Job | None = None,
    error: BaseException | None = None,
    **fields: Any,
) -> None:
    """Log with a stable `action` field. A message about a job continues "Job 7 (name) ...".

    It never raises: a project's formatter, filter or handler must not be able to lose a job.
    """
    if job is not None and action == sentry.FAILURE_ACTION:
        sentry.capture_failure(job, message.removeprefix("failed: "), error)
    if not log.isEnabledFor(level):
        return
    if job is not None:
        message = f"Job {job.id!r} ({job.name!r} on {job.queue!r}) {message}"
        fields |= _job_fields(job)
    extra = {"action": action, **fields, _ABOUT: job}
    # Not the exception itself: logging would test its truth, which runs its code.
    raised = None if error is None else (type(error), error, own_frames(error))
    for exc_info in (raised, None) if raised else (None,):
        with suppress(Exception):
            log.log(level, "%s", message, exc_info=exc_info, extra=extra)
            break


def report_aside(level: int, action: str, message: str, job: Job | None) -> None:
    """For the threads that rescue a worker. What holds it up may be a log handler or its lock."""
    call_aside(lambda: report(level, action, message, job), max_wait=0.02)


def call_aside(function: Callable[[], object], max_wait: float) -> None:
    thread = threading.Thread(target=function, name="queuecore-logging", daemon=True)
    with suppress(RuntimeError):  # No thread is to be had.
        thread.start()
        thread.join(max_wait)


def mask_secrets(record: logging.LogRecord) -> bool:
    """A logging filter that hides secrets as the console does, also those of the running job."""
    job = vars(record).pop(_ABOUT, None)
    mask_record(record, job or current_job())
    return True


log.addFilter(mask_secrets)


def _job_fields(job: Job) -> dict[str, Any]:
    return {"queue": job.queue, "job_id": job.id, "job_name": job.name}


class JsonFormatter(logging.Formatter):
    """One JSON object a line, with each record's extra fields and the job that was running."""

    def format(self, record: logging.LogRecord) -> str:
        mask_secrets(record)
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if job := current_job():
            entry |= _job_fields(job)
        entry |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            entry["trace"] = record.exc_text
        return json.dumps(entry, default=str)
