"""The job that a handler receives."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from queuecore.model import jsontext
from queuecore.model.inputs import FlowJob
from queuecore.model.job import Job
from queuecore.model.keys import Limits
from queuecore.model.times import Duration
from queuecore.ops.consume.job_logs import MAX_LOG_LINE, cut_middle
from queuecore.transport.scripts import LUA_BYTES
from queuecore.worker.exceptions import (
    DoNotRetry,
    JobStopped,
    JobSuspended,
    RateLimited,
    RetryLater,
    unwrap_group,
)
from queuecore.worker.pending import Pending
from queuecore.worker.policy import Policy

if TYPE_CHECKING:
    import typing_extensions

    # A bare `RunningJob` has data of any type. At run time, a default needs Python 3.13.
    Data = typing_extensions.TypeVar("Data", default=Any)
    Result = typing_extensions.TypeVar("Result", default=Any)
else:
    Data = TypeVar("Data")
    Result = TypeVar("Result")

_PROGRESS_LIMITS = Limits(data_bytes=LUA_BYTES)
CURRENT: ContextVar["RunningJob | None"] = ContextVar("queuecore_job", default=None)


def current_job() -> "RunningJob | None":
    """The job whose handler is calling, if any."""
    return CURRENT.get()


def on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class Writer(Protocol):
    def write(self, job: Job, line: str | None = None, progress: str | None = None) -> Pending: ...
    def write_field(self, job: Job, name: str, value: str) -> None: ...
    def children_results(self, job: Job) -> dict[str, Any]: ...


class Workflow(Protocol):
    def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...
    def wait(self, name: str, duration: Duration) -> Any: ...
    def wait_for(self, given: tuple[Any, ...], timeout: Duration | None) -> Any: ...
    def wait_for_children(self, name: str, items: object) -> Any: ...


class AttemptView(Protocol):
    """What a running job may know of its attempt."""

    job: Job
    stop_reason: str | None

    @property
    def policy(self) -> Policy: ...
    @property
    def writer(self) -> Writer: ...
    @property
    def capture_level(self) -> int | None: ...
    @property
    def is_stopping_by_signal(self) -> bool: ...
    def workflow(self, view: Job) -> Workflow: ...


class RunningJob(Job, Generic[Data]):
    """A claimed job. Its data is the validated value if its handler has a validator.

    `RunningJob[Report]` is a job whose data is a `Report`.
    It is the handler's own copy: changing it, or hanging attributes on it, upsets nothing.
    """

    __slots__ = ("__attempt", "__dict__", "__weakref__")
    data: Data

    def __init__(self, attempt: AttemptView) -> None:
        claimed = attempt.job
        Job.__init__(self, claimed.queue, claimed.id, claimed.fields.copy(), "active")
        self.token = claimed.token
        self.__attempt = attempt

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""
        return self.attempts_made + 1

    @property
    def is_last_attempt(self) -> bool:
        return self.__attempt.policy.is_last_attempt(self)

    @property
    def timeout_ms(self) -> int | None:
        """The timeout in force: the job's own, or else its handler's."""
        return self.__attempt.policy.timeout_ms_of(self)

    @property
    def stop_reason(self) -> str | None:
        """One of "cancelled", "timeout", "lost" (its lease) and "shutdown"."""
        return self.__attempt.stop_reason

    @property
    def should_stop(self) -> bool:
        """Whether the handler should give up. Whatever it then returns or raises is ignored."""
        return self.stop_reason is not None

    def is_ended_by(self, error: BaseException) -> bool:
        """Whether the job is over for good if the handler raises this now."""
        if reason := self.stop_reason:
            return reason == "cancelled" or (reason == "timeout" and self.is_last_attempt)
        kind = type(unwrap_group(error))
        if issubclass(kind, DoNotRetry):
            return True
        is_free = issubclass(kind, RetryLater | RateLimited | JobSuspended)
        is_last = self.is_last_attempt or not self.__attempt.policy.retries(error)
        return is_last and not (is_free or self.__attempt.is_stopping_by_signal)

    def raise_if_stopped(self) -> None:
        """Raise `JobStopped` if the handler should give up."""
        if reason := self.stop_reason:
            raise JobStopped(reason)

    def sleep(self, seconds: float) -> None:
        """`time.sleep` for `def` handlers, which raises JobStopped once the job should stop."""
        until = time.monotonic() + seconds
        self.raise_if_stopped()
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))
            self.raise_if_stopped()

    def log(self, line: object) -> Pending:
        """Add a line to the job's log. In an async handler, `await` is optional."""
        attempt = self.__attempt
        return attempt.writer.write(attempt.job, cut_middle(str(line), MAX_LOG_LINE))

    def update_progress(self, progress: Any) -> Pending:
        """Store any JSON value as the job's progress. In an async handler, `await` is optional."""
        text = jsontext.dump_text(progress, "The progress", _PROGRESS_LIMITS)
        self.fields["progress"] = text
        return self.__attempt.writer.write(self.__attempt.job, progress=text)

    def store_field(self, name: str, value: str) -> None:
        """Set one of Queuedeck's own fields of the job, before its outcome is stored."""
        self.fields[name] = value
        self.__attempt.writer.write_field(self.__attempt.job, name, value)

    def children_results(self) -> Any:
        """The results of a flow's children, by job key. In an async handler, await it."""
        read, job = self.__attempt.writer.children_results, self.__attempt.job
        return asyncio.to_thread(read, job) if on_a_loop() else read(job)

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the function and store its JSON result, or return the result that is stored.

        In an async handler, await it. A step runs at least once: again only if it fails, or if
        its worker dies before the result is stored.

        Raises:
            InvalidStep: The result is not JSON, or the job's steps are over a limit.
        """
        return self.__attempt.workflow(self).step(name, function, args, kwargs)

    def wait(self, name: str, duration: Duration) -> Any:
        """Suspend the job for so long, and give up its slot. In an async handler, await it."""
        return self.__attempt.workflow(self).wait(name, duration)

    def wait_for(self, *names: str | Iterable[str], timeout: Duration | None = None) -> Any:
        """Return the data of the oldest unread signal of this name, and suspend until there is one.

        With several names, or a list, return a `Signal`. In an async handler, await it.

        Raises:
            SignalTimeout: None came within `timeout` of the first time that the job got here.
        """
        return self.__attempt.workflow(self).wait_for(names, timeout)

    def wait_for_children(self, name: str, children: Iterable[FlowJob]) -> Any:
        """Add these jobs once, suspend until all have ended, and return their results in order.

        In an async handler, await it. A child with `on_failure="ignore"` gives None if it fails.

        Raises:
            ChildFailed: Another child failed, or was cancelled or deleted.
        """
        return self.__attempt.workflow(self).wait_for_children(name, children)

    def _get_attempt(self) -> AttemptView:
        return self.__attempt


attempt_of = RunningJob._get_attempt  # For the worker's own use.
