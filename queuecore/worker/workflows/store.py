"""Where a job's steps are kept. Those of all running jobs of a queue share round trips."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol
from weakref import WeakSet

from queuecore import ops
from queuecore.errors import RedisRefused
from queuecore.model.job import Job, JobRef
from queuecore.model.keys import QueueRef
from queuecore.ops.consume.claims import MAX_JOBS
from queuecore.ops.consume.leases import retake_leases
from queuecore.ops.produce.plans import Entry
from queuecore.ops.workflows import children
from queuecore.ops.workflows.children import Ending
from queuecore.ops.workflows.storing import StepWrite, write_steps
from queuecore.queue import Queue
from queuecore.transport.scripts import LUA_CHARACTERS
from queuecore.worker.redis_errors import RedisErrors

_IDLE_SECONDS = 5
_RETRY_SECONDS = 0.25
_step_check: Callable[[str], None] | None = None


def set_step_check(check: Callable[[str], None] | None) -> None:
    """Call this with the name of each step before it runs outside an event loop. It may raise."""
    global _step_check
    _step_check = check


class Reply:
    """Redis's `answer` to one write (see steps.lua) and its time, once `waiter` is released."""

    __slots__ = ("answer", "is_wanted", "job", "now", "waiter", "write")

    def __init__(self, job: Job, write: StepWrite, waiter: Any) -> None:
        self.job, self.write = job, write
        self.waiter = waiter  # A future, or a lock that is held.
        self.answer: Any = "lost"
        self.now = 0
        self.is_wanted = True  # Until its handler stops waiting.


class StepStore(Protocol):
    """All but `send` block."""

    @property
    def queue(self) -> QueueRef: ...
    def check_step(self, name: str) -> None: ...
    def send(self, reply: Reply) -> None: ...
    def add_children(self, job: Job, entries: list[Entry]) -> None: ...
    def needs_children(self, job: Job) -> bool: ...
    def read_endings(self, job: Job, refs: Sequence[JobRef]) -> list[Ending]: ...
    def retry_children(self, job: Job, refs: Sequence[JobRef]) -> None: ...


class RedisStepStore:
    """Sends from a thread of its own, which exists only while jobs have steps.

    It needs no event loop, so it also serves a forked process, and while the loop is blocked.
    """

    def __init__(self, queue: Queue, errors: RedisErrors, lease_ms: int) -> None:
        self.queue = ops.ref(queue)
        self._handle = queue
        self._errors = errors
        self._lease_ms = lease_ms
        self.reset()
        _stores.add(self)

    def reset(self) -> None:
        self._unsent: deque[Reply] = deque()
        self._changed = threading.Condition()
        self._has_thread = self._is_sending = False

    def check_step(self, name: str) -> None:
        if _step_check:
            _step_check(name)

    def send(self, reply: Reply) -> None:
        self._unsent.append(reply)
        if not self._is_sending:
            with self._changed:
                if not self._has_thread:
                    threading.Thread(
                        target=self._serve, name="queuecore-steps", daemon=True
                    ).start()
                    self._has_thread = True
                self._is_sending = True
                self._changed.notify()

    def add_children(self, job: Job, entries: list[Entry]) -> None:
        ops.run(self._handle, children.add_children, entries)

    def needs_children(self, job: Job) -> bool:
        return ops.run(self._handle, children.needs_children, job.id)

    def read_endings(self, job: Job, refs: Sequence[JobRef]) -> list[Ending]:
        return ops.run(self._handle, children.read_endings, job.id, refs)

    def retry_children(self, job: Job, refs: Sequence[JobRef]) -> None:
        ops.run(self._handle, children.retry_children, job.id, refs)

    def _serve(self) -> None:
        while self._unsent or self._wait_for_work():
            batch = self._take()
            try:
                answered = self._write(batch)
            except Exception as error:
                self._errors.failed(self.queue.name, "store a step", error)
                answered = self._set_aside(batch, error)
            release(batch[:answered])
            self._unsent.extendleft(one for one in batch[answered:][::-1] if one.is_wanted)

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._has_thread = self._changed.wait_for(self._has_work, _IDLE_SECONDS)
            return self._has_thread

    def _has_work(self) -> bool:
        self._is_sending = False  # First, so that a write that this look misses wakes the thread.
        self._is_sending = bool(self._unsent)
        return self._is_sending

    def _take(self) -> list[Reply]:
        batch, room = [self._unsent.popleft()], LUA_CHARACTERS
        room -= len(batch[0].write.record)
        while self._unsent and len(batch) < MAX_JOBS:
            if (room := room - len(self._unsent[0].write.record)) < 0:
                break
            batch.append(self._unsent.popleft())
        return batch

    def _write(self, batch: list[Reply]) -> int:
        if self._errors.had_outage:
            ops.run(self._handle, retake_leases, [one.job for one in batch], self._lease_ms)
        now, answers = ops.run(self._handle, write_steps, [one.write for one in batch])
        if self._errors.unreachable:
            self._errors.worked(self.queue.name)
        for reply, answer in zip(batch, answers, strict=False):
            reply.answer, reply.now = answer, now
        return len(answers)

    def _set_aside(self, batch: list[Reply], error: Exception) -> int:
        """An outage is waited out. A refusal may be one job's doing, so each is tried alone."""
        if not isinstance(error, RedisRefused):
            time.sleep(_RETRY_SECONDS)
            return 0
        for reply in batch:
            try:
                self._write([reply])
            except Exception as own_error:
                reply.answer = own_error
        return len(batch)


def release(replies: list[Reply]) -> None:
    """Lets their handlers go on, and wakes each event loop once."""
    futures: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for reply in replies:
        if isinstance(waiter := reply.waiter, asyncio.Future):
            futures.setdefault(waiter.get_loop(), []).append(waiter)
        else:
            waiter.release()
    for loop, waiting in futures.items():
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_resolve, waiting)


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


def _reset_after_fork() -> None:
    for store in _stores:
        store.reset()


_stores: WeakSet[RedisStepStore] = WeakSet()
if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
