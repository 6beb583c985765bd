"""The worker as its user sees it: handlers, hooks, and starting and stopping."""

import asyncio
import gc
import logging
import math
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from typing import Any, Literal, Unpack

import uvloop

from queuecore import jsontext
from queuecore.base import Limits
from queuecore.connection import Connection
from queuecore.errors import InvalidInput, WrongState
from queuecore.job import Job
from queuecore.names import check_list
from queuecore.queue import DEFAULT_URL
from queuecore.roster import check_concurrency
from queuecore.times import Duration, to_ms
from queuecore.worker.attempts import call_handler
from queuecore.worker.controls import Controls
from queuecore.worker.eviction import evict_if_overdue, signalling_when_overdue
from queuecore.worker.handler import BoundHandler, Handler, HandlerOptions
from queuecore.worker.hooks import F, Hook, Hooks, JobHook, check_plain
from queuecore.worker.job import RunningJob
from queuecore.worker.logs import report
from queuecore.worker.runtime import Runtime
from queuecore.worker.settings import Settings
from queuecore.worker.signals import handling_stop_signals
from queuecore.worker.writer import InlineWriter, on_a_loop


class Worker:
    """Runs the jobs of one or more queues. Making one touches nothing."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        prefix: str = "bull",
        name: str | None = None,
        lease: Duration = 30,
        concurrency: int | None = None,
        grace: Duration = 25,
        max_stalls: int = 3,
        unhandled_timeout: Duration = 24 * 3600,
        max_jobs: int | None = None,
        max_memory: int | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.hooks = Hooks()
        self._target: dict[str, Any] = {"url": url, "prefix": prefix, "limits": limits or Limits()}
        self._connection = Connection(**self._target)  # Checks the URL and the queues' names.
        self._handlers: dict[str, dict[str | None, Handler]] = {}
        self._given_name = name
        self._settings = Settings(
            **self._identity(),
            lease_ms=to_ms(lease, "lease"),
            max_stalls=max_stalls,
            unhandled_ms=to_ms(unhandled_timeout, "unhandled_timeout"),
            max_jobs=max_jobs,
            max_memory=max_memory,
        )
        cap = None if concurrency is None else check_concurrency(concurrency)
        self._controls = Controls(to_ms(grace, "grace") / 1000, cap)
        self._running = threading.Lock()
        self._pid = os.getpid()

    @property
    def id(self) -> str:
        return self._settings.id

    @property
    def name(self) -> str:
        return self._settings.name

    @property
    def queues(self) -> list[str]:
        return list(self._handlers)

    def handler(self, queue: str, **options: Unpack[HandlerOptions]) -> Callable[[F], F]:
        """Decorate a `def` or `async def` that runs the queue's jobs, or those of one `name`."""
        self._connection.ref(queue)
        return lambda function: self.register(queue, function, **options)

    def register(self, queue: str, function: F, **options: Unpack[HandlerOptions]) -> F:
        """The same as `handler`, without the decorator."""
        self._connection.ref(queue)
        if self._running.locked():
            raise WrongState("Handlers must be registered before the worker runs.")
        handler = Handler(function, options)
        if handler.name in self._handlers.get(queue, {}):
            jobs = "all its jobs" if handler.name is None else f"jobs named {handler.name!r}"
            raise InvalidInput(f"Queue {queue!r} already has a handler for {jobs}.")
        self._handlers.setdefault(queue, {})[handler.name] = handler
        return function

    def only(self, queues: Iterable[str]) -> None:
        """Serve just these of the queues that have handlers."""
        queues = check_list(queues, "queues")
        if missing := [queue for queue in queues if queue not in self._handlers]:
            known = ", ".join(self._handlers) or "none"
            raise InvalidInput(f"Queue {missing[0]!r} has no handler. Queues that do: {known}.")
        self._handlers = {queue: self._handlers[queue] for queue in queues}

    def around_job(self, hook: JobHook, only: Literal["def", "async"] | None = None) -> JobHook:
        """Run each job inside the context manager `hook(job)`, where its handler runs."""
        if only not in (None, "def", "async"):
            raise InvalidInput(f"only must be 'def', 'async' or None, not {only!r}.")
        check_plain(hook, "An around_job hook")
        if only != "async":
            self.hooks.around_def.append(hook)
        if only != "def":
            self.hooks.around_async.append(hook)
        return hook

    def on_start(self, hook: Hook) -> Hook:
        """Call `hook()` before the first claim, outside the event loop."""
        self.hooks.start.append(check_plain(hook, "An on_start hook"))
        return hook

    def on_fork(self, hook: Hook) -> Hook:
        """Call `hook()` in each supervised process, and in the process of each isolated job."""
        self.hooks.fork.append(check_plain(hook, "An on_fork hook"))
        return hook

    def on_stop(self, hook: Hook) -> Hook:
        """Call `hook()` after the last job, outside the event loop."""
        self.hooks.stop.append(check_plain(hook, "An on_stop hook"))
        return hook

    def every(self, interval: Duration, duty: Hook) -> None:
        """Call `duty()` at the start and then after each interval, in a thread of its own."""
        if to_ms(interval, "interval") <= 0:
            raise InvalidInput("interval must be above 0.")
        self.hooks.periodic.append((to_ms(interval) / 1000, check_plain(duty, "A duty")))

    def run(self, burst: bool = False) -> str:
        """Work until stopped, or with `burst` until nothing is ready or running.

        Returns why it ended: "drained", "stopped", "dismissed" (by an operator) or "recycled".
        """
        if on_a_loop():
            raise WrongState("An event loop is running in this thread. Use `await worker.serve()`.")
        with self._prepare(burst) as runtime, handling_stop_signals(self._on_signal):
            runtime.open()
            loop = uvloop.new_event_loop()
            # A full collection would walk every imported module, and stall all jobs for 20 ms.
            gc.freeze()
            try:
                with signalling_when_overdue(self._controls):
                    return loop.run_until_complete(runtime.serve())
            finally:
                gc.unfreeze()
                _close_loop(loop)
                runtime.close()

    async def serve(self, burst: bool = False) -> str:
        """`run` on the caller's event loop. It takes no signals; cancelling it hands jobs back."""
        with self._prepare(burst) as runtime:
            opening = asyncio.ensure_future(asyncio.to_thread(runtime.open))
            try:
                await asyncio.shield(opening)
                return await runtime.serve()
            finally:
                self.stop(0)
                await asyncio.wait([opening])
                await asyncio.to_thread(runtime.close)

    def stop(self, grace: Duration | None = None) -> None:
        """Claim no more, give running jobs the grace period, and hand back the rest."""
        self._controls.stop("stopped", None if grace is None else to_ms(grace, "grace") / 1000)

    def pause(self) -> None:
        """Claim no more in this worker. Running jobs go on."""
        self._controls.set_paused(True)

    def resume(self) -> None:
        self._controls.set_paused(False)

    def set_concurrency(self, concurrency: int, queue: str | None = None) -> None:
        """Change one queue's slots, or the cap for the whole process."""
        if queue is not None and queue not in self._handlers:
            raise InvalidInput(f"Queue {queue!r} has no handler in this worker.")
        self._controls.set_concurrency(concurrency, queue)

    def run_inline(self, job: Job) -> Any:
        """Run one job's validator, hooks and handler in this thread, without Redis."""
        named = self._handlers.get(job.queue, {})
        handler = named.get(job.name, named.get(None))
        if handler is None:
            raise InvalidInput(f"No handler for {job.name!r} on queue {job.queue!r}.")
        limits = self._connection.limits
        running = RunningJob(job.queue, job.id, dict(job.fields), "active")
        running.handler = BoundHandler(handler, self.hooks, InlineWriter(), limits)
        result = copy_context().run(call_handler, running)
        jsontext.dump_text(result, "The result", limits)  # A worker could not store it otherwise.
        return result

    def _on_signal(self, at_once: bool) -> None:
        if not self._controls.is_overdue():
            self.stop(0 if at_once else None)
        evict_if_overdue(self._controls)

    def _identity(self) -> dict[str, Any]:
        name = self._given_name or f"{socket.gethostname()}:{os.getpid()}"
        return {"id": secrets.token_hex(6), "name": name}

    @contextmanager
    def _prepare(self, burst: bool) -> Iterator[Runtime]:
        if not self._handlers:
            raise InvalidInput("The worker has no handlers. Add one with @worker.handler(QUEUE).")
        if not self._running.acquire(blocking=False):
            raise WrongState("The worker is already running.")
        try:
            if self._pid != os.getpid():  # Made before a fork: each child is a worker of its own.
                self._settings, self._pid = replace(self._settings, **self._identity()), os.getpid()
            self._warn_of_differing_concurrency()
            yield Runtime(
                self._target, self._handlers, self.hooks, self._settings, self._controls, burst
            )
        finally:
            self._controls.stop_reason, self._controls.deadline = None, math.inf
            self._running.release()

    def _warn_of_differing_concurrency(self) -> None:
        for queue, named in self._handlers.items():
            stated = {handler.concurrency for handler in named.values() if handler.concurrency}
            if len(stated) > 1:
                message = f"Handlers of queue {queue!r} differ in concurrency: {min(stated)} holds."
                report(logging.WARNING, "concurrency_differs", message, queue=queue)


def _close_loop(loop: asyncio.AbstractEventLoop) -> None:
    """As asyncio.run would, except that a task that ignores cancellation is left behind."""
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=1))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()
