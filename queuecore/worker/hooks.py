"""The user's code that a worker calls besides handlers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from queuecore.errors import InvalidInput
from queuecore.model.job import Job
from queuecore.model.middleware import methods_of
from queuecore.ops.consume.endings import Wanted
from queuecore.worker import sentry
from queuecore.worker.job import RunningJob

F = TypeVar("F", bound=Callable[..., Any])
Hook = Callable[[], object]
JobHook = Callable[[RunningJob], Any]  # Returns a context manager.
EndHook = Callable[[Job], Any]


class Listener(NamedTuple):
    hook: EndHook
    queue: str | None = None  # None for all.
    wanted: Wanted = "all"


@dataclass
class Hooks:
    around_def: list[JobHook] = field(default_factory=list)
    around_async: list[JobHook] = field(default_factory=list)
    start: list[Hook] = field(default_factory=list)
    fork: list[Hook] = field(default_factory=list)
    stop: list[Hook] = field(default_factory=list)
    periodic: list[tuple[float, Hook]] = field(default_factory=list)
    end: list[Listener] = field(default_factory=list)
    around_end: list[EndHook] = field(default_factory=list)
    middleware: list[object] = field(default_factory=list)

    def use(self, middleware: object) -> None:
        self.middleware.append(middleware)
        self.start += methods_of([middleware], "on_start")
        self.fork += methods_of([middleware], "on_fork")
        self.stop += methods_of([middleware], "on_stop")
        self.end += map(Listener, methods_of([middleware], "on_end"))

    def around(self, is_async: bool) -> list[JobHook]:
        """Outermost first. Middleware finds what `around_job` hooks set up, such as a database."""
        hooks = self.around_async if is_async else self.around_def
        scope = [sentry.job_scope] if sentry.is_imported() else []
        return [*scope, *hooks, *methods_of(self.middleware, "around")]

    def wanted_endings(self, queue: str) -> Wanted | None:
        wanted = {one.wanted for one in self.end if one.queue in (None, queue)}
        return "all" if "all" in wanted else "unsuccessful" if wanted else None

    def for_ending(self, job: Job) -> list[EndHook]:
        on_queue = (one for one in self.end if one.queue in (None, job.queue))
        return [one.hook for one in on_queue if one.wanted == "all" or job.state != "completed"]

    def after_fork(self) -> None:
        call_all(self.fork)


def check_plain(function: F, what: str) -> F:
    """Nothing would await an `async def` here, so it would silently never run."""
    if not callable(function):
        raise InvalidInput(f"{what} must be callable, not {function!r:.40}.")
    if inspect.iscoroutinefunction(function):
        raise InvalidInput(f"{what} must be a plain def, not an async one.")
    return function


def call_all(hooks: list[Hook]) -> None:
    for hook in hooks:
        hook()
