"""One run of one claimed job. It owns the job's slot and its lease, and gives each up once.

    handler   PENDING -> RUNNING -> RETURNED     changed by the executor
    lease     HELD -> SETTLED -> RELEASED        changed on the event loop

The two move apart when a job is settled unrun, and when a stuck handler is given up on.
"""

import asyncio
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from math import inf
from time import monotonic
from typing import Any, Protocol

from queuecore.model.job import Job
from queuecore.model.run_options import run_options
from queuecore.ops.consume.outcomes import Finish
from queuecore.worker.engine.outcome import Outcome
from queuecore.worker.handler import BoundHandler
from queuecore.worker.job import RunningJob, Writer
from queuecore.worker.policy import Policy
from queuecore.worker.stacks import stack_of_task, stack_of_thread
from queuecore.worker.workflows.replay import Replay
from queuecore.worker.workflows.store import StepStore


class HandlerState(Enum):
    PENDING = auto()
    RUNNING = auto()
    RETURNED = auto()


class LeaseState(Enum):
    HELD = auto()
    SETTLED = auto()  # The outcome is decided, and on its way to Redis.
    RELEASED = auto()


PENDING, RUNNING, RETURNED = HandlerState
HELD, SETTLED, RELEASED = LeaseState

_stop_lock = threading.RLock()  # Reentrant, since a signal handler stops attempts too.


class Writes(Writer, Protocol):
    @property
    def steps(self) -> StepStore: ...


class Owner(Protocol):
    """The consumer of the attempt's queue."""

    @property
    def was_signalled(self) -> bool: ...
    @property
    def writes(self) -> Writes: ...
    def accept_outcome(self, attempt: "Attempt", outcome: Outcome) -> None: ...
    def free_slot(self, attempt: "Attempt") -> None: ...
    def watch_stopped(self, attempt: "Attempt") -> None: ...


class Attempt:
    __slots__ = (
        *("job", "handler", "owner", "key", "handler_state", "lease_state", "finish"),
        *("task", "thread_id", "may_time_out", "expires_ms", "deadline", "blocked_loop"),
        *("stop_reason", "stopped_at", "stack", "was_interrupted", "replay"),
    )

    def __init__(self, job: Job, handler: BoundHandler, owner: Owner, key: int = 0) -> None:
        self.job = job
        self.handler = handler
        self.owner = owner
        self.key = key  # Names it to the monitor process.
        self.handler_state = PENDING
        self.lease_state = HELD
        self.finish: Finish | None = None  # From SETTLED on.

        self.task: asyncio.Task[Any] | None = None
        self.thread_id = 0  # Set only while the handler's own code is executing in that thread.
        options = run_options(job.fields.get("opts"))
        self.expires_ms = options.expires_ms
        self.may_time_out = handler.policy.timeout_ms or options.timeout_ms
        self.deadline = inf  # Of its timeout, on its executor's clock.
        self.blocked_loop = False  # Whether it kept the loop to itself for much of its timeout.

        self.replay: Replay | None = None  # From its handler's first step or wait.
        self.stop_reason: str | None = None
        self.stopped_at = inf
        self.stack: traceback.StackSummary | None = None  # Where it was when it timed out.
        self.was_interrupted = False  # JobStopped is raised once, so that `finally` blocks can run.

    @property
    def policy(self) -> Policy:
        return self.handler.policy

    @property
    def members(self) -> Sequence["Attempt"]:
        """The attempts that its handler is working on: more than itself only for a batch."""
        return (self,)

    @property
    def writer(self) -> Writer:
        return self.owner.writes

    @property
    def capture_level(self) -> int | None:
        return self.handler.declared.capture_level

    @property
    def is_stopping_by_signal(self) -> bool:
        return self.owner.was_signalled

    def workflow(self, view: Job) -> Replay:
        if self.replay is None:
            replay = Replay(self, view, self.owner.writes.steps)
            with _stop_lock:  # The handler may have threads of its own.
                self.replay = self.replay or replay
        return self.replay

    def view(self) -> RunningJob:
        """A copy of the job for the user's code, which cannot upset the attempt by changing it."""
        return RunningJob(self)

    def stop(self, reason: str) -> bool:
        """Tell the handler to stop, from any thread. False if it has ended or was told before."""
        with _stop_lock:
            if self.stop_reason or self.handler_state is RETURNED:
                return False
            if reason == "timeout":
                self.stack = self._where_it_is()
            self.stopped_at, self.stop_reason = monotonic(), reason
        self.owner.watch_stopped(self)
        if task := self.task:
            with suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(self._cancel_task)
        return True

    def end(self, outcome: Outcome) -> None:
        """The handler has returned, or will never start."""
        self.handler_state, self.task = RETURNED, None
        self.owner.free_slot(self)
        self.settle(outcome)

    def settle(self, outcome: Outcome) -> None:
        """The one way for a claimed job to leave the worker. The first outcome holds."""
        if self.lease_state is HELD:
            self.lease_state = SETTLED
            self.owner.accept_outcome(self, outcome)

    def _cancel_task(self) -> None:
        # A task that has yet to start must do so, to end the attempt. It sees the stop first.
        if self.task and self.handler_state is RUNNING:
            self.task.cancel(f"The job was stopped: {self.stop_reason}")

    def _where_it_is(self) -> traceback.StackSummary | None:
        if thread_id := self.thread_id:
            return stack_of_thread(thread_id)
        task = self.task
        return stack_of_task(task) if task else None
