"""Running async handlers.

A task costs more than a short job, so one task runs jobs in turn for as long as they do not
wait. Whenever jobs are ready, another task is about to start, so a job that waits holds up none.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from time import monotonic

from queuecore.worker.attempts import Outcome, judge_error, judge_result
from queuecore.worker.exceptions import RetryLater
from queuecore.worker.job import CURRENT, Pending, RunningJob

_TURN = 0.002  # After this long a task gives way, so that the loop can send what has finished.


class TaskRunner:
    def __init__(
        self,
        context: Context,
        start_timer: Callable[[RunningJob], None],
        settle: Callable[[RunningJob, Outcome], None],
    ) -> None:
        self.ready: deque[RunningJob] = deque()
        self._loop = asyncio.get_running_loop()
        self._context = context
        self._start_timer = start_timer
        self._settle = settle
        self._tasks: set[asyncio.Task[None]] = set()
        self._starting = 0

    def start(self) -> None:
        """See to it that the jobs in `ready` start."""
        if self.ready and not self._starting:
            # Tasks that are alive are waiting, so the number doubles only while jobs do wait.
            for _ in range(min(len(self.ready), len(self._tasks) or 1)):
                self._starting += 1
                self._tasks.add(self._loop.create_task(self._run(), context=self._context.copy()))

    async def _run(self) -> None:
        self._starting -= 1
        task = asyncio.current_task(self._loop)
        assert task is not None
        ready, settle, clean = self.ready, self._settle, self._context
        turn_ends = monotonic() + _TURN
        try:
            while ready:
                job = ready.popleft()
                if not self._starting:
                    self.start()
                job.runner = task
                if job.watched:
                    self._start_timer(job)
                mark = CURRENT.set(job)
                outcome: Outcome = None
                try:
                    if job.stop_reason is None:
                        job.data  # noqa: B018 - unreadable data fails the job before it runs.
                        outcome = judge_result(job, await job.handler.call(job))
                except GeneratorExit:
                    raise
                except BaseException as error:
                    # Cancelled from outside, as when the host's loop closes: not the job's fault.
                    outside = isinstance(error, asyncio.CancelledError) and task.cancelling()
                    outcome = judge_error(job, RetryLater(1, "Interrupted.") if outside else error)
                job.ended = True
                CURRENT.reset(mark)
                try:
                    if job.last_write is not None:
                        await Pending(job.last_write)
                finally:
                    settle(job, outcome)
                # The next job must inherit neither a context variable nor a cancellation.
                if monotonic() > turn_ends or task.cancelling() or not _unchanged(clean):
                    return
        finally:
            self._tasks.discard(task)


def _unchanged(clean: Context) -> bool:
    try:
        return copy_context() == clean
    except Exception:  # A value's own __eq__ ran and objected.
        return False
