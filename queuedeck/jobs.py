"""What a project's code uses to add jobs, handle them and schedule them."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, Unpack

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from queuecore.schedule import Schedule
from queuecore.worker.handler import Function, Handler, HandlerOptions
from queuedeck.producer import get_queue

__all__ = ["get_queue", "handler", "schedule"]

F = TypeVar("F", bound=Function)

TIMING = ("pattern", "every", "tz", "start", "end", "limit")


class Declared(NamedTuple):
    queue: str
    function: Function
    options: HandlerOptions


class Scheduled(NamedTuple):
    module: str
    arguments: dict[str, Any]  # Of `Queue.upsert_job_scheduler`.


handlers: list[Declared] = []
schedules: dict[tuple[str, str], Scheduled] = {}  # By queue and id.


def handler(queue: str, **options: Unpack[HandlerOptions]) -> Callable[[F], F]:
    """Declare a handler for the worker command. The options are those of `Worker.handler`."""

    def declare(function: F) -> F:
        Handler(function, options)  # Refuses a bad option here, where the traceback shows it.
        handlers.append(Declared(queue, function, options))
        return function

    return declare


def schedule(id: str, target: Any, **options: Any) -> None:
    """Declare a schedule, which workers store when they start.

    `target` is a task, which takes `args` and `kwargs`, or the name of a queue. The other options
    are those of `Queue.upsert_job_scheduler`, and `tz` is TIME_ZONE unless given.
    """
    options.setdefault("tz", settings.TIME_ZONE or "UTC")
    Schedule.build(**{name: options[name] for name in TIMING if name in options})
    if isinstance(target, str):
        queue, options = target, {"name": id, **options}
    elif hasattr(backend := target.get_backend(), "job_for"):
        queue = backend.full_name(target.queue_name)
        job = backend.job_for(target, options.pop("args", ()), options.pop("kwargs", {}))
        options = {**job, **options}
    else:
        return  # Such as the immediate backend in tests, which has no later time to run it at.
    module = sys._getframe(1).f_globals["__name__"]
    declared = Scheduled(module, options)
    if schedules.setdefault((queue, id), declared) != declared:
        raise ImproperlyConfigured(f"The schedule {id!r} of queue {queue!r} is declared twice.")
