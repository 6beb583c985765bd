"""Handlers that run tasks."""

import logging
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from asgiref.sync import sync_to_async
from django.utils import timezone

from queuecore.errors import UnreadableJob
from queuecore.model import jsontext
from queuecore.model.error_classes import class_path
from queuecore.worker import DoNotRetry, RunningJob, format_error
from queuedeck.database_outages import may_be_outage, postponement_for
from queuedeck.tasks import compat, endings
from queuedeck.tasks.results import Status, restored_arguments, result_of, return_value
from queuedeck.tasks.signatures import InvalidCall, signature_of

started, finished = compat.signals.task_started, compat.signals.task_finished


def handler_for(task: Any) -> Callable[[RunningJob], Any]:
    """`task` is bound to the backend and the queue that the handler serves."""
    function, sender = task.func, type(task.get_backend())

    @wraps(function)
    def run(job: RunningJob) -> Any:
        attempt = Attempt(task, sender, job)
        try:
            return attempt.succeeded(function(*attempt.args, **attempt.kwargs))
        except BaseException as error:
            if later := postponement_for(error):
                raise later from None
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
            if may_be_outage(error) and (later := await sync_to_async(postponement_for)(error)):
                raise later from None
            attempt.failed(error)
            await attempt.announce_end()
            raise
        await attempt.announce_end()
        return value

    handler: Any = run_async if iscoroutinefunction(function) else run
    handler.task = task
    return handler  # type: ignore[no-any-return]


class Attempt:
    """One call of a task, with its signals."""

    __slots__ = ("_result", "announce", "args", "job", "kwargs", "observed", "sender", "task")

    def __init__(self, task: Any, sender: type, job: RunningJob, announce: bool = True) -> None:
        try:
            arguments = restored_arguments(task, job)
        except (InvalidCall, UnreadableJob) as error:
            raise DoNotRetry(str(error)) from None
        self.task, self.sender, self.job, self.announce = task, sender, job, announce
        self.args, self.kwargs = arguments["args"], arguments["kwargs"]
        self._result: Any = None
        # Building a result costs more than a small task does, so it waits for someone to look.
        self.observed = (
            compat.has_receivers(started)
            or compat.has_receivers(finished)
            or compat.task_log.isEnabledFor(logging.INFO)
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
        signature = signature_of(self.task)
        if value is not None:
            try:
                value = signature.dump_result(value)
                if self.observed:
                    jsontext.dump_text(value, "It")  # Or a failure is announced as a success.
            except (TypeError, ValueError, RecursionError) as error:
                # The work is done. A retry would do it again, and return the same.
                raise DoNotRetry(f"The result cannot be stored. {error}") from None
        if self.observed:
            restored = return_value(self.job.name, self.task, value, self.job.data)
            compat.set_return_value(self.result, restored)
            self._end(Status.SUCCESSFUL)
        return value

    def failed(self, error: BaseException) -> None:
        """A cancel is announced from where it is stored, whether or not the task was running."""
        if self.job.is_ended_by(error) and self.job.stop_reason != "cancelled":
            if compat.has_receivers(finished):
                self.job.store_field(endings.ANNOUNCED, self.job.fields.get("processedOn", ""))
            self.result.errors.append(
                compat.base.TaskError(
                    exception_class_path=class_path(type(error)),
                    traceback=format_error(error),
                )
            )
            self._end(Status.FAILED)

    async def announce_end(self) -> None:
        if self._result and self._result.is_finished:
            await finished.asend_robust(self.sender, task_result=self.result)

    def _end(self, status: Any) -> None:
        object.__setattr__(self.result, "status", status)
        object.__setattr__(self.result, "finished_at", timezone.now())
        if self.announce:
            # The work is done. A receiver's error is logged, and must not make it run again.
            finished.send_robust(self.sender, task_result=self.result)
