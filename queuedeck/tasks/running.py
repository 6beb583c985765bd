"""Handlers that run tasks."""

import logging
import traceback
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from django.utils import timezone

from queuecore import jsontext
from queuecore.errors import UnreadableJob
from queuecore.worker import DoNotRetry, RateLimited, RetryLater, RunningJob
from queuedeck.tasks import compat
from queuedeck.tasks.results import Status, arguments_of, result_of

started, finished = compat.signals.task_started, compat.signals.task_finished
task_log = logging.getLogger(compat.PACKAGE)


def handler_for(task: Any) -> Callable[[RunningJob], Any]:
    """`task` is bound to the backend and the queue that the handler serves."""
    function, sender = task.func, type(task.get_backend())

    @wraps(function)
    def run(job: RunningJob) -> Any:
        attempt = Attempt(task, sender, job)
        try:
            return attempt.succeeded(function(*attempt.args, **attempt.kwargs))
        except BaseException as error:
            attempt.failed(error)
            raise

    @wraps(function)
    async def run_async(job: RunningJob) -> Any:
        attempt = Attempt(task, sender, job, announce=False)
        if attempt.observed:
            # `asend` runs plain receivers in a thread, where they may use the ORM.
            await started.asend(sender, task_result=attempt.result)
        try:
            value = attempt.succeeded(await function(*attempt.args, **attempt.kwargs))
        except BaseException as error:
            attempt.failed(error)
            await attempt.announce_end()
            raise
        await attempt.announce_end()
        return value

    return run_async if iscoroutinefunction(function) else run


class Attempt:
    """One call of a task, with its signals."""

    __slots__ = ("_result", "announce", "args", "job", "kwargs", "observed", "sender", "task")

    def __init__(self, task: Any, sender: type, job: RunningJob, announce: bool = True) -> None:
        try:
            arguments = arguments_of(job)
        except UnreadableJob as error:
            raise DoNotRetry(str(error)) from None
        self.task, self.sender, self.job, self.announce = task, sender, job, announce
        self.args, self.kwargs = arguments["args"], arguments["kwargs"]
        self._result: Any = None
        # Building a result costs more than a small task does, so it waits for someone to look.
        # Each signal has one receiver from the start: Django's, which logs at INFO.
        self.observed = (
            len(started.receivers) > 1
            or len(finished.receivers) > 1
            or task_log.isEnabledFor(logging.INFO)
        )
        if task.takes_context:
            self.args = [compat.base.TaskContext(task_result=self.result), *self.args]
        if self.observed and announce:
            started.send(sender, task_result=self.result)

    @property
    def result(self) -> Any:
        if self._result is None:
            self._result = result_of(self.task, self.job, Status.RUNNING)
        return self._result

    def succeeded(self, value: Any) -> Any:
        self.job.raise_if_stopped()
        if value is not None:
            value = compat.normalize_json(value)
        if self.observed:
            jsontext.dump(value)  # What cannot be stored must not be announced as a success.
            object.__setattr__(self.result, "_return_value", value)
            self._end(Status.SUCCESSFUL)
        return value

    def failed(self, error: BaseException) -> None:
        if self._is_final(error):
            kind = type(error)
            self.result.errors.append(
                compat.base.TaskError(
                    exception_class_path=f"{kind.__module__}.{kind.__qualname__}",
                    traceback="".join(traceback.format_exception(error)),
                )
            )
            self._end(Status.FAILED)

    async def announce_end(self) -> None:
        if self._result and self._result.is_finished:
            await finished.asend_robust(self.sender, task_result=self.result)

    def _is_final(self, error: BaseException) -> bool:
        if reason := self.job.stop_reason:
            return reason == "cancelled" or (reason == "timeout" and self.job.is_last_attempt)
        if isinstance(error, RetryLater | RateLimited):
            return False
        return isinstance(error, DoNotRetry) or self.job.is_last_attempt

    def _end(self, status: Any) -> None:
        object.__setattr__(self.result, "status", status)
        object.__setattr__(self.result, "finished_at", timezone.now())
        if self.announce:
            # The work is done. A receiver's error is logged, and must not make it run again.
            finished.send_robust(self.sender, task_result=self.result)
