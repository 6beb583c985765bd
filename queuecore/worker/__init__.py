"""Running jobs. `Worker` is the way in; `runtime` shows how the parts fit together."""

from queuecore.worker.detached import as_current_job, attempt_inline
from queuecore.worker.exceptions import (
    DoNotRetry,
    InvalidPayload,
    JobStopped,
    JobSuspended,
    RateLimited,
    RetryLater,
)
from queuecore.worker.handler import (
    BatchFunction,
    BatchOptions,
    CustomBackoff,
    Function,
    Handler,
    HandlerFunction,
    HandlerOptions,
)
from queuecore.worker.job import RunningJob, current_job
from queuecore.worker.logs import JsonFormatter, mask_secrets, report
from queuecore.worker.stacks import format_error
from queuecore.worker.worker import Worker, supervise
from queuecore.worker.workflows.errors import ChildFailed, InvalidStep, SignalTimeout, StepFailed
from queuecore.worker.workflows.memory import MemoryStepStore
from queuecore.worker.workflows.store import set_step_check

__all__ = [
    "BatchFunction",
    "BatchOptions",
    "ChildFailed",
    "InvalidStep",
    "SignalTimeout",
    "StepFailed",
    "JobSuspended",
    "MemoryStepStore",
    "CustomBackoff",
    "DoNotRetry",
    "Function",
    "Handler",
    "HandlerFunction",
    "HandlerOptions",
    "InvalidPayload",
    "JobStopped",
    "JsonFormatter",
    "RateLimited",
    "RetryLater",
    "RunningJob",
    "Worker",
    "as_current_job",
    "attempt_inline",
    "current_job",
    "format_error",
    "mask_secrets",
    "report",
    "set_step_check",
    "supervise",
]
