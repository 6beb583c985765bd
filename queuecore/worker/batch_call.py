"""Calling a batch handler, and giving each job its own result or error."""

import asyncio
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from types import CoroutineType, coroutine
from typing import Any

from queuecore.model.job import Job
from queuecore.worker.exceptions import DoNotRetry
from queuecore.worker.hooks import JobHook
from queuecore.worker.job import CURRENT, AttemptView, RunningJob, attempt_of


@dataclass(slots=True)
class Ending:
    """What became of one job in a call. The error of the whole call stands in for an open one."""

    attempt: AttemptView
    result: Any = None
    error: BaseException | None = None
    is_open: bool = True

    def fail(self, error: BaseException) -> None:
        self.error, self.is_open = error, False

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


class BatchCall:
    """Takes the job that stands for a batch, and fills in that batch's `endings`."""

    def __init__(
        self,
        function: Callable[..., Any],
        is_async: bool,
        validator: Callable[[Job], None] | None,
        middleware: Sequence[JobHook],
    ) -> None:
        self._function = function
        self._is_async = is_async
        self._validator = validator
        self._middleware = middleware

    def __call__(self, whole: RunningJob) -> Coroutine[Any, Any, None] | None:
        batch: Any = attempt_of(whole)
        work = self._run(batch.endings)
        if self._is_async:
            return work
        with suppress(StopIteration):
            work.send(None)  # Nothing in it waits, so this runs it to its end.
        return None

    async def _run(self, endings: list[Ending]) -> None:
        entered: list[_Middleware] = []
        jobs: dict[RunningJob, Ending] = {}
        error = None
        try:
            for ending in endings:
                if ending.attempt.stop_reason:
                    continue
                job: RunningJob = RunningJob(ending.attempt)
                try:
                    job.data  # noqa: B018 - unreadable data fails the job before it runs.
                    if self._middleware:
                        entered.append(around := _Middleware(job, ending))
                        await around.enter(self._middleware, self._is_async)
                    if self._validator:
                        self._validator(job)
                except Exception as own:
                    ending.fail(own)
                else:
                    jobs[job] = ending
            if jobs:
                await self._call(jobs)
        except BaseException as raised:
            error = raised
            raise
        finally:
            for around in entered:
                await around.leave(error)
            del error  # Its trace leads back to this frame.

    async def _call(self, endings: dict[RunningJob, Ending]) -> None:
        returned = self._function(jobs := list(endings))
        if self._is_async:
            returned = await returned
        elif type(returned) is CoroutineType:
            returned = asyncio.run(returned)
        if returned is None:
            return
        items = _items(returned, len(endings))
        # A handler that sorts its list answers in the new order.
        is_reordered = sorted(map(id, jobs)) == sorted(map(id, endings))
        for job, item in zip(jobs if is_reordered else endings, items, strict=True):
            if isinstance(item, BaseException):
                endings[job].fail(item)
            else:
                endings[job].result = item


def _items(returned: object, count: int) -> list[Any]:
    """The work is done, so a retry would do it again and return the same."""
    if isinstance(returned, str | bytes | Mapping | set) or not isinstance(returned, Iterable):
        got = f"a value of type {type(returned).__name__}"
    elif len(items := list(returned)) != count:
        got = f"{len(items):,} for {count:,}"
    else:
        return items
    raise DoNotRetry(f"A batch handler must return None, or one item for each job, not {got}.")


class _Middleware:
    """One job's. It has a context of its own, or each job's span would nest in the one before."""

    def __init__(self, job: RunningJob, ending: Ending) -> None:
        self._job, self._ending = job, ending
        self._stack = AsyncExitStack()
        self._context = copy_context()
        self._context.run(CURRENT.set, job)

    async def enter(self, hooks: Sequence[JobHook], is_async: bool) -> None:
        for hook in hooks:
            manager = self._context.run(hook, self._job)
            if is_async and hasattr(manager, "__aenter__"):
                await _within(self._context, self._stack.enter_async_context(manager))
            else:
                self._context.run(self._stack.enter_context, manager)

    async def leave(self, shared: BaseException | None) -> None:
        ending = self._ending
        error = shared if ending.error is None else ending.error
        details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
        try:
            if await _within(self._context, self._stack.__aexit__(*details)):
                ending.error, ending.is_open = None, False
        except BaseException as raised:
            if raised is not error:
                ending.fail(raised)


@coroutine
def _within(context: Context, work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Awaits `work` in the present task, but with other context variables."""
    resume: Callable[[Any], Any] = work.send
    value = None
    while True:
        try:
            awaited = context.run(resume, value)
        except StopIteration as done:
            return done.value
        try:
            resume, value = work.send, (yield awaited)
        except BaseException as error:
            resume, value = work.throw, error
