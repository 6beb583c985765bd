"""Running jobs. `Worker` is the way in; `runtime` shows how the parts fit together."""

from queuecore.worker.exceptions import (
    DoNotRetry,
    InvalidPayload,
    JobStopped,
    RateLimited,
    RetryLater,
)
from queuecore.worker.job import RunningJob, current_job
from queuecore.worker.logs import JsonFormatter
from queuecore.worker.worker import Worker, supervise

__all__ = [
    "DoNotRetry",
    "InvalidPayload",
    "JobStopped",
    "JsonFormatter",
    "RateLimited",
    "RetryLater",
    "RunningJob",
    "Worker",
    "current_job",
    "supervise",
]
