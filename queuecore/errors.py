"""The one exception family. Each class has a stable `code`, which the REST API passes on."""

from typing import Any


class QueueError(Exception):
    """The queue could not do what was asked."""

    code = "queue_error"

    def __init__(self, message: str = "") -> None:
        super().__init__(message or self.__doc__)


class InvalidInput(QueueError, ValueError):
    """The input is not valid."""

    code = "invalid"
    # Which item of a batch it was, counted from 0.
    index: int | None = None


class LimitExceeded(InvalidInput):
    """The input is over a limit."""

    code = "over_limit"


class NotFound(QueueError, LookupError):
    """No such thing."""

    code = "not_found"


class QueueNotFound(NotFound):
    """No such queue."""


class JobNotFound(NotFound):
    """No such job."""


class SchedulerNotFound(NotFound):
    """No such scheduler."""


class WrongState(QueueError):
    """The action does not apply in the current state."""

    code = "wrong_state"


class Conflict(QueueError):
    """It has been changed since it was read. Read it again, and repeat your edit."""

    code = "conflict"


class QueueFull(QueueError):
    """The queue, or one of its groups, is at its maximum size.

    `queue`, `group` and `max_size` say which limit it is. `stored` are the jobs of the first items,
    and the rest were not stored. It is empty unless another producer took the room in the middle
    of an add of over 1,000 jobs.
    """

    code = "queue_full"

    def __init__(
        self,
        message: str = "",
        *,
        queue: str = "",
        group: str | None = None,
        max_size: int = 0,
        stored: list[Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.queue, self.group, self.max_size = queue, group, max_size
        self.stored = stored or []


class UnsupportedQueue(QueueError):
    """The queue is classic Bull's, which Queuedeck never changes."""

    code = "unsupported_queue"

    @classmethod
    def named(cls, name: str) -> "UnsupportedQueue":
        return cls(
            f"The queue {name} belongs to classic Bull (3 or 4), which is not supported. "
            "Queuedeck never changes it. Move it to BullMQ under a new name or prefix."
        )


class UnreadableJob(QueueError):
    """What Redis holds for this job cannot be read."""

    code = "unreadable"


class JobFailed(QueueError):
    """The job that was waited for failed or was cancelled."""

    code = "job_failed"


class WaitTimeout(QueueError, TimeoutError):
    """The job did not finish in time."""

    code = "timeout"


class RedisRefused(QueueError):
    """Redis refused the command."""

    code = "redis_refused"


class RedisUnavailable(QueueError):
    """Redis cannot be reached."""

    code = "redis_unavailable"
    # True if a request left and no reply came: the change may have been made.
    may_have_run = False


class RedisFull(RedisUnavailable):
    """Redis is at its memory limit. Clean finished jobs or raise maxmemory."""

    code = "redis_full"


class LoginRefused(RedisUnavailable):
    """Redis refused the user name or password."""


class UnsupportedServer(RedisUnavailable):
    """The server is too old."""

    code = "unsupported_server"


class NotReplicated(RedisUnavailable):
    """The primary stored the jobs, but too few replicas confirmed them in time."""

    code = "not_replicated"
    may_have_run = True


class PartlyAdded(RedisUnavailable):
    """A large add stopped midway.

    `stored` are the jobs of the first items. The next `uncertain` items may have been stored,
    and the rest were not.
    """

    code = "partly_added"

    def __init__(self, cause: QueueError, stored: list[Any], uncertain: int, total: int) -> None:
        doubt = f", the next {uncertain} may have been" if uncertain else ""
        super().__init__(
            f"The first {len(stored)} of {total} jobs were stored{doubt}, "
            f"and the rest were not. {cause}"
        )
        self.stored = stored
        self.uncertain = uncertain
        self.may_have_run = uncertain > 0
