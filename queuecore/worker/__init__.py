"""Running jobs. `Worker` is the way in; `runtime` shows how the parts fit together."""

from queuecore.worker.exceptions import (
    DoNotRetry,
    InvalidPayload,
    JobStopped,
    RateLimited,
    RetryLater,
)
from queuecore.worker.handler import Function, Handler, HandlerOptions
from queuecore.worker.job import RunningJob, current_job
from queuecore.worker.logs import JsonFormatter, mask_secrets, report
from queuecore.worker.stacks import format_error
from queuecore.worker.worker import Worker, supervise

__all__ = [
    "DoNotRetry",
    "Function",
    "Handler",
    "HandlerOptions",
    "InvalidPayload",
    "JobStopped",
    "JsonFormatter",
    "RateLimited",
    "RetryLater",
    "RunningJob",
    "Worker",
    "current_job",
    "format_error",
    "mask_secrets",
    "report",
    "supervise",
]
