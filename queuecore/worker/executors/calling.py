"""Calling a handler in the present thread, and raising JobStopped in one that will not stop."""

import asyncio
import ctypes
import sys
import threading
from collections.abc import Awaitable, Callable
from types import CoroutineType, FrameType
from typing import Any

from queuecore.worker.engine.attempt import RETURNED, RUNNING, Attempt
from queuecore.worker.engine.judging import judge
from queuecore.worker.engine.outcome import Outcome
from queuecore.worker.exceptions import JobStopped
from queuecore.worker.job import CURRENT
from queuecore.worker.logging_locks import may_take_global_lock
from queuecore.worker.stacks import is_ours
from queuecore.worker.workflows.branches import tracking_branches


def call_handler(attempt: Attempt, run_async: Callable[[Any], Any] = asyncio.run) -> Any:
    """Call it in a context that is the job's own."""
    CURRENT.set(job := attempt.view())
    job.data  # noqa: B018 - unreadable data fails the job before it runs.
    result = attempt.handler.call(job)
    return run_async(_as_task(attempt, result)) if type(result) is CoroutineType else result


async def _as_task(attempt: Attempt, work: Awaitable[Any]) -> Any:
    attempt.task = asyncio.current_task()
    with tracking_branches():
        return await work


def run_attempt(attempt: Attempt, check_deadline: Callable[[Attempt], None]) -> Outcome:
    return judge(attempt, *run_handler(attempt, check_deadline))


def run_handler(
    attempt: Attempt, check_deadline: Callable[[Attempt], None]
) -> tuple[Any, BaseException | None]:
    """What it returned, and what it raised."""
    try:
        try:
            attempt.handler_state, attempt.thread_id = RUNNING, threading.get_ident()
            return None if attempt.stop_reason else call_handler(attempt), None
        finally:
            attempt.thread_id = 0
            check_deadline(attempt)  # As any call does, it also takes a JobStopped on its way.
    except BaseException as error:
        return None, error
    finally:
        attempt.thread_id, attempt.handler_state = 0, RETURNED


def interrupt_thread(attempt: Attempt) -> None:
    """Raises JobStopped at the thread's next line of Python. A call into C runs to its end."""
    # Thread 0 is nobody, so a handler that has just returned is left alone.
    raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
    raise_in.argtypes = (ctypes.c_ulong, ctypes.py_object)
    if not may_take_global_lock(sys._current_frames().get(attempt.thread_id)):  # Else next tick.
        attempt.was_interrupted = bool(raise_in(attempt.thread_id, JobStopped))


def interrupt_here(attempt: Attempt, frame: FrameType | None) -> None:
    """For a signal handler. Unlike `interrupt_thread`, it also ends a sleep or a regex."""
    if attempt.thread_id and not attempt.was_interrupted and frame and not is_ours(frame):
        attempt.was_interrupted = True
        raise JobStopped(attempt.stop_reason)
