"""One run of a handler that has steps: it skips what is stored, and stores what is new."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

from queuecore.errors import InvalidInput, LimitExceeded, QueueFull, RedisUnavailable
from queuecore.model import jsontext, workflow
from queuecore.model.error_classes import class_path
from queuecore.model.job import Job
from queuecore.model.keys import Limits
from queuecore.model.times import Duration, local_ms, to_ms
from queuecore.model.workflow import Step, StepKind
from queuecore.ops.consume.job_logs import cut_middle
from queuecore.ops.consume.outcomes import Finish
from queuecore.ops.workflows.storing import StepWrite, suspended
from queuecore.worker.exceptions import JobStopped, JobSuspended, RateLimited, RetryLater
from queuecore.worker.job import on_a_loop
from queuecore.worker.stacks import reason_of
from queuecore.worker.workflows import branches, waits
from queuecore.worker.workflows.caught import CaughtErrors
from queuecore.worker.workflows.errors import (
    InvalidStep,
    as_step_error,
    dump_error,
    restore_error,
)
from queuecore.worker.workflows.journal import Journal
from queuecore.worker.workflows.long_steps import Running, long_steps
from queuecore.worker.workflows.store import Reply, StepStore
from queuecore.worker.workflows.waits import OPEN, Wait

MAX_ERROR = 1000
MAX_SIGNAL_NAMES = 20
_RESULT_LIMITS = Limits(data_bytes=workflow.MAX_RESULT_BYTES)
_QUIET_TURNS = 5  # Of the event loop, in which a task that has ended a step can begin its next.
# For a task to get to its next step or wait. One that never ends, such as a heartbeat, costs this.
BRANCH_SECONDS = 3.0
_BRANCH_POLL_SECONDS = 0.005
_INSIDE: ContextVar[tuple["Replay", str] | None] = ContextVar("queuecore_step", default=None)


class Replay:
    """Each method gives its value in a `def` handler, and a coroutine on an event loop."""

    def __init__(self, attempt: Running, view: Job, store: StepStore) -> None:
        self.refusal: str | None = None  # "cancelled" or "lost", once Redis has refused a write.
        self.is_suspended = False
        self.unawaited: set[str] = set()
        self._attempt = attempt
        self._store = store
        self._journal = Journal(attempt.job, view)
        self._open_waits: list[Step] = []
        self._caught = CaughtErrors()
        self._waiting_tasks: set[asyncio.Task[Any] | None] = set()
        self._busy = 0  # Coroutines that are in a step, or are looking whether a wait is over.
        self._left_at = 0.0  # When the last of them was done.
        self._quiet: asyncio.Event | None = None

    def suspension(self) -> Finish:
        journal, open_waits = self._journal, self._open_waits
        # One wait may have fetched the signal that another has looked for in vain.
        is_due = any(journal.has_signal(one.details.get("signals", ())) for one in open_waits)
        return suspended(journal.job, open_waits, -1 if is_due else journal.last_signal)

    def close(self, error: BaseException | None) -> list[StepWrite]:
        """What to store before the outcome, given the error that ends the run."""
        return [self._journal.write_of(step) for step in self._caught.close(error)]

    # Steps

    def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not callable(function):
            raise InvalidStep(f"The step {name!r:.60} needs a function to call, not its result.")
        step = self._open(name, "step")
        if on_a_loop():
            self.unawaited.add(step.name)
            return self._step_async(step, function, args, kwargs)
        if self._is_stored(step):
            return step.result
        self._store.check_step(step.name)
        inside = self._begin(step)
        try:
            value = function(*args, **kwargs)
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
        except Exception as error:
            if write := self._failure(step, error):
                self._write(write)
            self._caught.add(step, error)
            raise
        finally:
            long_steps.remove(step)
            _INSIDE.reset(inside)
        write, invalid = self._success(step, value)
        for one in self._with_passed(step, write):
            self._write(one)
        if invalid:
            self._caught.add(step, invalid)
            raise invalid
        return None if value is None else step.result

    async def _step_async(
        self, step: Step, function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        self.unawaited.discard(step.name)
        if self._is_stored(step):
            return step.result
        inside = self._begin(step)
        self._busy += 1
        write: StepWrite | None
        failure: Exception | None
        try:
            try:
                value = function(*args, **kwargs)
                value = await value if inspect.isawaitable(value) else value
            except Exception as error:
                write, failure = self._failure(step, error), error
            else:
                write, failure = self._success(step, value)
            for one in self._with_passed(step, write) if write else ():
                await self._write_async(one)
        finally:
            long_steps.remove(step)
            self._leave()
            _INSIDE.reset(inside)
        if failure is not None:
            # The error may end the attempt, after which the steps beside it could not be stored.
            while self._busy and self._outer_step() is None:
                await self._until_quiet()
            self._caught.add(step, failure)
            raise failure
        return None if value is None else step.result

    def _is_stored(self, step: Step) -> bool:
        if step.details.get("handled"):
            raise restore_error(step)
        if step.details.get("passed"):
            self._caught.add(step, error := restore_error(step))
            raise error
        return step.status == "completed"

    def _with_passed(self, step: Step, write: StepWrite) -> list[StepWrite]:
        """The errors that the handler caught on its way to a result are stored before it."""
        if step.status == "completed" and (passed := self._caught.pass_over()):
            return [self._journal.write_of(one) for one in (*passed, step)]
        return [write]

    def _open(self, name: str, kind: StepKind, signals: Sequence[str] = ()) -> Step:
        self._check_running()
        try:
            name = workflow.check_name(name, "A step's name")
        except InvalidInput as error:
            raise as_step_error(error) from None
        if (outer := self._outer_step()) is not None:
            if kind != "step":
                raise InvalidStep(f"The wait {name!r} is inside the step {outer!r}. Move it out.")
            # A replay skips the outer step, which must not shift the count of this name.
            name = f"{outer}/{name}"
        return self._journal.open(name, kind, signals)

    def _outer_step(self) -> str | None:
        inside = _INSIDE.get()
        return inside[1] if inside and inside[0] is self else None

    def _check_running(self) -> None:
        if reason := self._attempt.stop_reason or self.refusal:
            raise JobStopped(reason)
        if self.is_suspended:  # As from a `finally` block, whose time has not come.
            raise JobSuspended

    def _begin(self, step: Step) -> Any:
        self._check_running()
        if step.status == "failed":
            step.details = {"tries": step.details.get("tries", 1) + 1}
        step.status, step.started_ms, step.error = "waiting", local_ms(), None
        long_steps.add(self._attempt, step)
        return _INSIDE.set((self, step.name))

    def _success(self, step: Step, value: Any) -> tuple[StepWrite, InvalidStep | None]:
        """A result that cannot be stored is the step's failure. A retry would return the same."""
        step.status, step.ended_ms, step.payload = "completed", local_ms(), "null"
        try:
            if value is not None:
                what = f"The result of step {step.name!r}"
                step.payload = jsontext.dump_text(value, what, _RESULT_LIMITS)
            return self._journal.write_of(step), None
        except InvalidInput as error:
            invalid = as_step_error(error)
        if write := self._failure(step, invalid):
            return write, invalid
        raise invalid

    def _failure(self, step: Step, error: Exception) -> StepWrite | None:
        if isinstance(error, RetryLater | RateLimited):
            return None
        step.status, step.ended_ms, step.payload = "failed", local_ms(), dump_error(error)
        step.error = cut_middle(reason_of(error), MAX_ERROR)
        step.details["error_class"] = class_path(type(error))
        try:
            return self._journal.write_of(step)
        except LimitExceeded:
            return None

    # Waits

    def wait(self, name: str, duration: Duration) -> Any:
        ms = _checked(to_ms, duration, "The duration of a wait")
        step = self._open(name, "time")
        return self._wait(step, waits.for_time(self._journal, step, ms))

    def wait_for(self, given: tuple[str | Iterable[str], ...], timeout: Duration | None) -> Any:
        is_single = len(given) == 1 and isinstance(given[0], str)
        names = _checked(_signal_names, given)
        timeout_ms = None if timeout is None else _checked(to_ms, timeout, "timeout")
        # With several branches, a record that this run has not opened may be another's.
        alike = () if branches.has_branches() else names
        step = self._open("|".join(sorted(names))[: workflow.MAX_NAME], "signal", alike)
        wait = waits.for_signal(self._journal, step, names, timeout_ms, not is_single)
        return self._wait(step, wait)

    def wait_for_children(self, name: str, items: object) -> Any:
        step = self._open(name, "children")
        return self._wait(step, waits.for_children(self._journal, self._store, step, items))

    def _wait(self, step: Step, wait: Wait) -> Any:
        if handled := self._caught.reach_wait():
            wait = self._noting_handled(handled, wait)
        if on_a_loop():
            self.unawaited.add(step.name)
            return self._wait_async(step, wait)
        answer = None
        try:
            while True:
                need = wait.send(answer)
                answer = self._write(need) if isinstance(need, StepWrite) else need()
        except StopIteration as end:
            value = end.value
        except (InvalidInput, QueueFull, RedisUnavailable) as error:
            raise _explained(error) from None
        if value is OPEN:
            self._open_waits.append(step)
            self._suspend()
        return value

    async def _wait_async(self, step: Step, wait: Wait) -> Any:
        self.unawaited.discard(step.name)
        answer = None
        self._busy += 1
        try:
            while True:
                need = wait.send(answer)
                is_write = isinstance(need, StepWrite)
                answer = await (self._write_async(need) if is_write else asyncio.to_thread(need))  # type: ignore[arg-type]
        except StopIteration as end:
            value = end.value
        except (InvalidInput, QueueFull, RedisUnavailable) as error:
            raise _explained(error) from None
        finally:
            self._leave()
        if value is OPEN:
            self._open_waits.append(step)
            self._waiting_tasks.add(task := asyncio.current_task())
            try:
                await self._let_others_finish()
            except asyncio.CancelledError:
                self._waiting_tasks.discard(task)
                if not self.is_suspended:
                    self._open_waits.remove(step)
                raise
            self._suspend()
        return value

    def _noting_handled(self, failed: list[Step], wait: Wait) -> Wait:
        for step in failed:
            yield self._journal.write_of(step)
        return (yield from wait)

    def _leave(self) -> None:
        self._busy -= 1
        self._left_at = time.monotonic()
        if self._quiet and not self._busy:
            self._quiet.set()

    async def _let_others_finish(self) -> None:
        """The job's other tasks get as far as they can, so that no step is cut off by a wait."""
        turns = 0
        while turns < _QUIET_TURNS:
            if self._busy:
                turns = 0
                await self._until_quiet()
            await asyncio.sleep(0)
            turns += 1
            if turns == _QUIET_TURNS and self._has_branch_under_way():
                turns = 0
                await asyncio.sleep(_BRANCH_POLL_SECONDS)

    def _has_branch_under_way(self) -> bool:
        may_wait = not self.is_suspended and time.monotonic() < self._left_at + BRANCH_SECONDS
        return may_wait and branches.running_beside(self._waiting_tasks)

    async def _until_quiet(self) -> None:
        self._quiet = self._quiet or asyncio.Event()
        self._quiet.clear()
        await self._quiet.wait()

    def _suspend(self) -> NoReturn:
        self.is_suspended = True
        raise JobSuspended

    # Writing

    def _write(self, write: StepWrite) -> Reply:
        (waiter := threading.Lock()).acquire()
        self._store.send(reply := Reply(self._attempt.job, write, waiter))
        try:
            while not waiter.acquire(timeout=0.5):
                pass  # Between two waits, a stop can be raised.
        finally:
            reply.is_wanted = False
        return self._accepted(reply)

    async def _write_async(self, write: StepWrite) -> Reply:
        waiter = asyncio.get_running_loop().create_future()
        self._store.send(reply := Reply(self._attempt.job, write, waiter))
        try:
            await waiter
        finally:
            reply.is_wanted = False
        return self._accepted(reply)

    def _accepted(self, reply: Reply) -> Reply:
        if type(reply.answer) is str:
            self.refusal = reply.answer
            raise JobStopped(reply.answer)
        if isinstance(reply.answer, Exception):
            raise reply.answer
        return reply


def _checked(check: Callable[..., Any], *args: Any) -> Any:
    try:
        return check(*args)
    except InvalidInput as error:
        raise as_step_error(error) from None


def _signal_names(given: tuple[Any, ...]) -> list[str]:
    if len(given) == 1 and isinstance(given[0], list | tuple | set | frozenset):
        given = tuple(given[0])
    if not 0 < len(given) <= MAX_SIGNAL_NAMES:
        raise InvalidInput(f"wait_for takes from 1 to {MAX_SIGNAL_NAMES} names of signals.")
    return list(dict.fromkeys(workflow.check_name(name, "A signal's name") for name in given))


def _explained(error: Exception) -> Exception:
    if isinstance(error, InvalidInput):
        return as_step_error(error)
    # It is no fault of the job's, and the next run goes on from here.
    return RetryLater(1, f"It cannot add or read its children yet. {error}")
