"""What a handler raises to choose how its attempt ends."""

from queuecore.errors import QueueError
from queuecore.model.times import Duration, to_ms


class DoNotRetry(QueueError):
    """The job failed, and another attempt would not help."""

    code = "do_not_retry"


class InvalidPayload(DoNotRetry):
    """The job's data did not pass the handler's validation."""

    code = "invalid_payload"


class RetryLater(QueueError):
    """The handler asked to run this job later."""

    code = "retry_later"

    def __init__(self, delay: Duration, reason: str = "") -> None:
        super().__init__(reason)
        self.delay_ms = to_ms(delay, "delay")


class RateLimited(QueueError):
    """The handler asked to hold the whole queue back, or the job's group if it has one."""

    code = "rate_limited"

    def __init__(self, duration: Duration, reason: str = "") -> None:
        super().__init__(reason)
        self.duration_ms = max(to_ms(duration, "duration"), 1)


class JobStopped(BaseException):
    """Unwinds a handler whose job was told to stop.

    Like asyncio's CancelledError, it passes through `except Exception`.
    """


class JobSuspended(BaseException):
    """Unwinds a handler whose job has to wait. It runs again from the top when the wait is over.

    It passes through `except Exception`.
    """


class TaskExited(Exception):
    """Stands for a SystemExit or KeyboardInterrupt in a task that a handler started."""


def unwrap_group(error: BaseException) -> BaseException:
    """A task group wraps what its tasks raise. If all are of one class, the first stands for it."""
    if not issubclass(type(error), BaseExceptionGroup):
        return error
    first, *others = map(unwrap_group, error.exceptions)  # type: ignore[attr-defined]
    return first if all(type(other) is type(first) for other in others) else error
