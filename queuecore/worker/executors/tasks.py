"""Running async handlers on the worker's event loop, each job in a task of its own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from operator import attrgetter
from time import monotonic
from typing import Any

from queuecore.worker.activity import ActivityTable
from queuecore.worker.engine.attempt import PENDING, RETURNED, RUNNING, Attempt
from queuecore.worker.engine.judging import judge
from queuecore.worker.exceptions import RetryLater, TaskExited
from queuecore.worker.executors.timeouts import Timeouts
from queuecore.worker.job import CURRENT, RunningJob, attempt_of
from queuecore.worker.logging_locks import release_logging_locks
from queuecore.worker.workflows.branches import start_branch

_LONG_STEP = 0.02  # A step that takes longer has kept the other jobs waiting.
_EXITS = (SystemExit, KeyboardInterrupt)


class TaskExecutor:
    def __init__(self, context: Context, timeouts: Timeouts, activity: ActivityTable) -> None:
        self.current: Attempt | None = None  # Whose code the loop is executing, and since when.
        self.step_began = 0.0
        self.thread_id = threading.get_ident()
        self.keys, self.slot = activity.keys, activity.register_thread()
        self._loop = asyncio.get_running_loop()
        self._server = asyncio.current_task()
        self._context = context
        self._timeouts = timeouts
        self._blocked = 0.0  # The sum of all long steps.
        self._thread_work: dict[object, set[Future[Any]]] = {}  # Unfinished, by attempt.
        self._host_factory: Any = self._loop.get_task_factory()
        self._loop.set_task_factory(self._create_task)

    def close(self) -> None:
        if self._loop.get_task_factory() == self._create_task:
            self._loop.set_task_factory(self._host_factory)

    def track_threads(self) -> None:
        """Notes each job's `asyncio.to_thread` calls. Only for a loop that is the worker's own."""
        self._loop.set_default_executor(_TrackingPool(self._thread_work))

    def start(self, attempt: Attempt) -> None:
        steps = _Steps(self._run(attempt), attempt, self)
        attempt.task = asyncio.Task(
            steps, loop=self._loop, name="job", context=self._context.copy()
        )

    async def _run(self, attempt: Attempt) -> None:
        result, error = None, None
        try:
            try:
                attempt.handler_state = RUNNING
                CURRENT.set(job := RunningJob(attempt))
                if attempt.may_time_out:
                    self._timeouts.start(attempt, self._time_lost)
                if not attempt.stop_reason:
                    job.data  # noqa: B018 - unreadable data fails the job before it runs.
                    result = await attempt.handler.call(job)
            finally:
                attempt.thread_id = 0
                if attempt.may_time_out:
                    self._note_blocking(attempt)
                    self._timeouts.finish(attempt)
        except GeneratorExit:
            raise
        except BaseException as raised:
            error = self._explain(raised)
        attempt.thread_id, attempt.handler_state = 0, RETURNED
        if attempt.stop_reason:
            release_logging_locks()
            await self._wait_for_threads(attempt)
        attempt.end(judge(attempt, result, error))
        del error  # Its trace leads back to this frame.

    async def _wait_for_threads(self, attempt: Attempt) -> None:
        """Cancelling does not stop a thread, and the job must not run again beside it."""
        while unfinished := list(self._thread_work.get(attempt, ())):
            with suppress(asyncio.CancelledError):
                waits = map(asyncio.shield, map(asyncio.wrap_future, unfinished))
                await asyncio.gather(*waits, return_exceptions=True)

    def _explain(self, error: BaseException) -> BaseException:
        """A cancellation of every task, as when the host's loop closes, is not the job's fault."""
        is_cancel = issubclass(type(error), asyncio.CancelledError)
        if is_cancel and self._server and self._server.cancelling():
            return RetryLater(0, "Its worker's event loop was closing.")
        return error

    def end_unstarted(self, attempt: Attempt) -> None:
        attempt.end(judge(attempt, error=RetryLater(0, "Its task was cancelled before it began.")))

    def charge(self, attempt: Attempt, seconds: float) -> None:
        self._note_blocking(attempt)
        self._blocked += seconds
        self.current = None
        attempt.deadline -= seconds

    def _note_blocking(self, attempt: Attempt) -> None:
        timeout_ms = attempt.policy.timeout_ms_of(attempt.job)
        if timeout_ms and monotonic() - self.step_began > timeout_ms / 2000:
            attempt.blocked_loop = True

    def _time_lost(self, attempt: Attempt) -> float:
        current, began = self.current, self.step_began
        is_others = current is not None and current is not attempt
        return self._blocked + (monotonic() - began if is_others else 0)

    def _create_task(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        """The tasks that a job starts are part of it."""
        context = options.get("context")
        job = CURRENT.get() if context is None else context.get(CURRENT)
        if job is not None and asyncio.iscoroutine(work):
            work = _Steps(work, attempt_of(job), self)
            if job is CURRENT.get():
                return start_branch(loop, work, self._host_factory, **options)
        if self._host_factory:
            return self._host_factory(loop, work, **options)  # type: ignore[no-any-return]
        return asyncio.Task(work, loop=loop, **options)


class _Steps(Coroutine[Any, Any, Any]):
    """A job's coroutine, noting for each step that it is this job that has the event loop."""

    __slots__ = ("_attempt", "_executor", "_work")

    def __init__(self, work: Any, attempt: Any, executor: TaskExecutor) -> None:
        self._work, self._attempt, self._executor = work, attempt, executor

    def send(self, value: Any, resume: Callable[[Any], Any] | None = None) -> Any:
        attempt, executor = self._attempt, self._executor
        outer = executor.current  # An eager task takes its first step inside another's.
        executor.step_began = began = monotonic()
        executor.current, executor.keys[executor.slot] = attempt, attempt.key
        try:
            if attempt.handler_state is not RETURNED:
                attempt.thread_id = executor.thread_id
            return resume(value) if resume else self._work.send(value)
        except _EXITS as error:
            # From a task, asyncio would raise these out of the event loop, past every other job.
            raise TaskExited(f"A task of the job raised {error!r}.") from error
        finally:
            attempt.thread_id = executor.keys[executor.slot] = 0
            if (seconds := monotonic() - began) > _LONG_STEP and not outer:
                executor.charge(attempt, seconds)
            executor.current = outer
            if outer:
                outer.thread_id, executor.keys[executor.slot] = executor.thread_id, outer.key

    def throw(self, error: Any, *_: Any) -> Any:
        if self._attempt.handler_state is PENDING:
            self._executor.end_unstarted(self._attempt)
        return self.send(error, self._work.throw)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._work.__await__()  # type: ignore[no-any-return]

    # Debuggers and anyio look at these. A `__getattr__` would slow every step down.
    cr_await, cr_code, cr_frame, cr_running, cr_suspended = (
        property(attrgetter(f"_work.cr_{name}"))
        for name in ("await", "code", "frame", "running", "suspended")
    )


class _TrackingPool(ThreadPoolExecutor):
    def __init__(self, unfinished: dict[object, set[Future[Any]]]) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._unfinished = unfinished
        self._lock = threading.Lock()

    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(function, *args, **kwargs)
        if job := CURRENT.get():
            attempt = attempt_of(job)
            with self._lock:
                self._unfinished.setdefault(attempt, set()).add(future)
            future.add_done_callback(lambda _: self._forget(attempt, future))
        return future

    def _forget(self, attempt: object, future: Future[Any]) -> None:
        with self._lock:
            self._unfinished[attempt].discard(future)
            if not self._unfinished[attempt]:
                del self._unfinished[attempt]
