"""The job that a handler receives."""

import asyncio
import time
from collections.abc import Generator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from queuecore import jsontext
from queuecore.base import Limits
from queuecore.job import Job
from queuecore.scripts import LUA_BYTES
from queuecore.times import to_ms
from queuecore.worker.exceptions import JobStopped

if TYPE_CHECKING:
    from queuecore.worker.handler import BoundHandler

_PROGRESS_LIMITS = Limits(data_bytes=LUA_BYTES)
CURRENT: ContextVar["RunningJob | None"] = ContextVar("queuecore_job", default=None)


def current_job() -> "RunningJob | None":
    """The job whose handler is calling, if any."""
    return CURRENT.get()


class Pending:
    """A write that goes ahead by itself. Awaiting it waits until Redis has it."""

    def __init__(self, future: Future[None] | None = None) -> None:
        self._future = future

    def __await__(self) -> Generator[Any, None, None]:
        if self._future is not None:
            yield from asyncio.shield(asyncio.wrap_future(self._future)).__await__()


class RunningJob(Job):
    """A claimed job. Its data is the validated value if its handler has a validator."""

    # Class-level defaults: a job that uses none of these pays for none of them.
    stop_reason: str | None = None  # "cancelled", "timeout", "lost" (its lease) or "shutdown"

    # The worker's own bookkeeping.
    handler: "BoundHandler"
    runner: asyncio.Task[None] | int | None = None  # Its task, or its thread's ident.
    ended = False
    watched = False  # Whether its end needs more than storing the outcome.
    timer: asyncio.TimerHandle | None = None
    last_write: Future[None] | None = None

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""
        return self.attempts_made + 1

    @property
    def is_last_attempt(self) -> bool:
        return self.attempt >= (self.attempts or self.handler.policy.attempts or 1)

    @property
    def timeout_ms(self) -> int | None:
        """The timeout in force: the job's own, or else its handler's."""
        return to_ms(self.timeout) if self.timeout else self.handler.policy.timeout_ms

    @property
    def should_stop(self) -> bool:
        """Whether the handler should give up. Whatever it then returns or raises is ignored."""
        return self.stop_reason is not None

    def raise_if_stopped(self) -> None:
        if self.stop_reason is not None:
            raise JobStopped(self.stop_reason)

    def sleep(self, seconds: float) -> None:
        """`time.sleep` for `def` handlers, which raises JobStopped once the job should stop."""
        until = time.monotonic() + seconds
        self.raise_if_stopped()
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))
            self.raise_if_stopped()

    def log(self, line: object) -> Pending:
        """Add a line to the job's log. In an async handler, `await` is optional."""
        return self.handler.writer.log(self, str(line))

    def update_progress(self, progress: Any) -> Pending:
        """Store any JSON value as the job's progress. In an async handler, `await` is optional."""
        text = jsontext.dump_text(progress, "The progress", _PROGRESS_LIMITS)
        self.fields["progress"] = text
        return self.handler.writer.progress(self, text)

    def children_results(self) -> Any:
        """The results of a flow's children, by job key. In an async handler, await it."""
        return self.handler.writer.children_results(self)
