"""The worker as its user sees it: handlers, hooks, and starting and stopping."""

import logging
import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from queuecore.errors import InvalidInput, WrongState
from queuecore.model import jsontext
from queuecore.model.integers import whole
from queuecore.model.job import Job
from queuecore.model.keys import Limits
from queuecore.model.middleware import check_middleware
from queuecore.model.names import check_list
from queuecore.model.times import Duration, to_ms
from queuecore.ops.consume.workers import check_concurrency
from queuecore.transport.client import DEFAULT_URL, Client
from queuecore.worker.controls import Controls
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.engine.batch import Batch, BatchMember
from queuecore.worker.executors.calling import call_handler
from queuecore.worker.executors.inline import Detached, NoWriter
from queuecore.worker.handler import (
    BatchFunction,
    BatchOptions,
    BoundHandler,
    Handler,
    HandlerFunction,
    HandlerOptions,
)
from queuecore.worker.hooks import EndHook, Hook, Hooks, JobHook, Listener, check_plain
from queuecore.worker.job import Data, Result, on_a_loop
from queuecore.worker.logs import report
from queuecore.worker.settings import Settings
from queuecore.worker.supervision import SupervisorLink
from queuecore.worker.workflows.memory import MemoryStepStore

# What runs a worker needs Unix, so it is imported only by the methods that do.
if TYPE_CHECKING:
    from queuecore.worker.resources import Resources


class Worker:
    """Runs the jobs of one or more queues. Making one touches nothing.

    You can call `stop`, `pause` and `resume` from any thread.

    Args:
        url: The Redis URL.
        prefix: What every key starts with.
        name: Shown on its jobs and leases. By default it is "host:pid".
        lease: How long a job stays claimed after the worker falls silent.
        concurrency: The most jobs at once over all queues. It is also the default for each
            queue, which is otherwise 1.
        grace: How long running jobs get after a stop, and how long a stopped handler may run on.
        max_stalls: A job that is abandoned more often than this fails.
        unhandled_timeout: How long a job may wait for a worker that knows its name.
        max_jobs: The worker ends after so many jobs.
        max_memory: The worker ends when it has more bytes of resident memory than this.
        limits: As for a `Connection`.
        middleware: Objects with any of `around`, `on_end`, `on_start`, `on_fork` and `on_stop`.
    """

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
        middleware: Sequence[object] = (),
    ) -> None:
        self.hooks = Hooks()
        for one in check_middleware(middleware):
            self.hooks.use(one)
        self._target: dict[str, Any] = {"url": url, "prefix": prefix, "limits": limits or Limits()}
        self._client = Client(**self._target)  # Checks the URL and the queues' names.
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

    @overload
    def handler(
        self, queue: str, **options: Unpack[HandlerOptions[Data]]
    ) -> Callable[[HandlerFunction[Data, Result]], HandlerFunction[Data, Result]]: ...
    @overload
    def handler(
        self, queue: str, **options: Unpack[BatchOptions[Data]]
    ) -> Callable[[BatchFunction[Data, Result]], BatchFunction[Data, Result]]: ...
    def handler(self, queue: str, **options: Any) -> Callable[[Any], Any]:
        """Decorate a `def` or `async def` that runs the queue's jobs, or those of one `name`.

        With `validate=Report`, annotate the function's argument as `RunningJob[Report]`.
        With `batch`, it takes a list of jobs, and returns None or a result or exception for each.

        Raises:
            InvalidInput: An option is wrong, or those jobs have a handler already.
            WrongState: The worker is running.
        """
        self._client.ref(queue)
        return lambda function: self.register(queue, function, **options)

    def register(
        self,
        queue: str,
        function: HandlerFunction[Data, Result],
        **options: Unpack[HandlerOptions[Data]],
    ) -> HandlerFunction[Data, Result]:
        """The same as `handler`, without the decorator."""
        self._client.ref(queue)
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

    def add_middleware(self, middleware: object) -> None:
        """Add one more to the end of `middleware`."""
        self.hooks.use(*check_middleware([middleware]))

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

    def on_end(self, hook: EndHook, queue: str | None = None, completed: bool = True) -> EndHook:
        """Call `hook(job)` at least once for each job that ends, as middleware's `on_end` is.

        Without `completed`, it hears only of failed and cancelled jobs, and the rest cost nothing.
        """
        if not callable(hook):
            raise InvalidInput(f"An on_end hook must be callable, not {hook!r:.40}.")
        self.hooks.end.append(Listener(hook, queue, "all" if completed else "unsuccessful"))
        return hook

    def around_end(self, hook: EndHook) -> EndHook:
        """Make each call of an `on_end` inside the context manager `hook(job)`."""
        self.hooks.around_end.append(check_plain(hook, "An around_end hook"))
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
        return self._run(burst, None)

    async def serve(self, burst: bool = False) -> str:
        """`run` on the caller's event loop. It takes no signals; cancelling it hands jobs back."""
        with self._prepare(burst, None) as resources:
            from queuecore.worker.running import run_on_this_loop

            return await run_on_this_loop(resources)

    def stop(self, grace: Duration | None = None) -> None:
        """Claim no more, give running jobs the grace period, and hand back the rest."""
        self._controls.stop("stopped", None if grace is None else to_ms(grace, "grace") / 1000)

    def pause(self) -> None:
        """Claim no more in this worker. Running jobs go on."""
        self._controls.set_paused(True)

    def resume(self) -> None:
        """Claim jobs again after `pause`."""
        self._controls.set_paused(False)

    def report_problem(self, problem: str) -> None:
        """Claim no more until `clear_problem`, and show this sentence to operators as the cause."""
        self._controls.set_problem(problem, True)

    def clear_problem(self, problem: str) -> None:
        """Withdraw a sentence that was given to `report_problem`."""
        self._controls.set_problem(problem, False)

    def set_concurrency(self, concurrency: int, queue: str | None = None) -> None:
        """Change one queue's slots, or the cap for the whole process."""
        if queue is not None and queue not in self._handlers:
            raise InvalidInput(f"Queue {queue!r} has no handler in this worker.")
        self._controls.set_concurrency(concurrency, queue)

    def run_inline(self, job: Job, steps: MemoryStepStore | None = None) -> Any:
        """Run one job's validator, hooks and handler in this thread, without Redis.

        Its steps are kept in the job, and a wait that is not over raises `JobSuspended`.
        """
        writer = NoWriter(steps or MemoryStepStore(self._client.ref(job.queue)))
        if (attempt := self._inline_attempt(job, writer)) is None:
            raise no_handler(job)
        result = copy_context().run(call_handler, attempt)
        if isinstance(attempt, Batch):
            result = attempt.endings[0].unwrap()
        # A worker could not store it otherwise.
        jsontext.dump_text(result, "The result", self._client.limits)
        return result

    def _inline_attempt(self, job: Job, writer: NoWriter) -> Attempt | None:
        named = self._handlers.get(job.queue, {})
        if (handler := named.get(job.name, named.get(None))) is None:
            return None
        parts = job, BoundHandler(handler, self.hooks, self._client.limits), Detached(writer)
        return Batch([BatchMember(*parts)]) if handler.batch else Attempt(*parts)

    def _run(self, burst: bool, supervisor: SupervisorLink | None) -> str:
        if on_a_loop():
            raise WrongState("An event loop is running in this thread. Use `await worker.serve()`.")
        with self._prepare(burst, supervisor) as resources:
            from queuecore.worker.running import run_on_own_loop

            return run_on_own_loop(resources)

    def _identity(self) -> dict[str, Any]:
        name = self._given_name or f"{socket.gethostname()}:{os.getpid()}"
        return {"id": secrets.token_hex(6), "name": name}

    @contextmanager
    def _prepare(self, burst: bool, supervisor: SupervisorLink | None) -> Iterator["Resources"]:
        _check_platform()
        from queuecore.worker.resources import Resources

        if not self._handlers:
            raise InvalidInput("The worker has no handlers. Add one with @worker.handler(QUEUE).")
        if not self._running.acquire(blocking=False):
            raise WrongState("The worker is already running.")
        try:
            if self._pid != os.getpid():  # Made before a fork: each child is a worker of its own.
                self._settings, self._pid = replace(self._settings, **self._identity()), os.getpid()
            self._warn_of_differing_concurrency()
            settings = replace(self._settings, token_prefix=secrets.token_urlsafe(9))
            yield Resources(
                self._target,
                self._handlers,
                self.hooks,
                settings,
                self._controls,
                burst,
                supervisor,
            )
        finally:
            self._controls.reset()
            self._running.release()

    def _warn_of_differing_concurrency(self) -> None:
        for queue, named in self._handlers.items():
            stated = {handler.concurrency for handler in named.values() if handler.concurrency}
            if len(stated) > 1:
                message = f"Handlers of queue {queue!r} differ in concurrency: {min(stated)} holds."
                report(logging.WARNING, "concurrency_differs", message, queue=queue)


def supervise(
    factory: Callable[[], Worker],
    processes: int = 1,
    burst: bool = False,
    *,
    health_port: int | None = None,
    health_host: str = "",
) -> int:
    """Run `factory()`'s worker in each of `processes` forked children. Returns an exit code.

    Call it on the main thread, before starting other threads. With `health_port`, it answers
    `/live` and `/ready` there, on every address unless `health_host` names one.
    """
    _check_platform()
    from queuecore.worker.probes import ProbeServer
    from queuecore.worker.supervisor import Supervisor

    def run(link: SupervisorLink) -> str:
        worker = factory()
        worker.hooks.after_fork()
        return worker._run(burst, link)

    processes = whole(processes, "processes", 1)
    if health_port is None:
        return Supervisor(run, processes, burst, None).run()
    with closing(ProbeServer(health_host, health_port)) as probes:
        return Supervisor(run, processes, burst, probes).run()


def no_handler(job: Job) -> InvalidInput:
    return InvalidInput(f"No handler for {job.name!r} on queue {job.queue!r}.")


def _check_platform() -> None:
    if not hasattr(os, "fork"):
        raise WrongState("A worker needs Linux, macOS or another Unix. On Windows, use WSL.")
    for library, module, check in (
        ("gevent", "gevent.monkey", "is_module_patched"),
        ("eventlet", "eventlet.patcher", "is_monkey_patched"),
    ):
        is_patched = getattr(sys.modules.get(module), check, None)
        if is_patched and any(map(is_patched, ("thread", "threading", "socket", "select", "time"))):
            raise WrongState(
                f"A worker cannot run in a process that {library} has patched: it needs real "
                "threads. Start it without the patch, and use async handlers for many at once."
            )
