"""What a project's code uses to add jobs, handle them and schedule them."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, Unpack

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from queuecore.errors import InvalidInput
from queuecore.model.names import check_queue_name
from queuecore.model.times import zone
from queuecore.ops.schedulers.declared import Declaration
from queuecore.ops.schedulers.saving import Definition
from queuecore.worker import Function, Handler, HandlerOptions
from queuedeck.connections import get_limits, split_name
from queuedeck.enqueue.producer import get_queue

__all__ = ["get_queue", "handler", "schedule"]

F = TypeVar("F", bound=Function)


class Declared(NamedTuple):
    queue: str
    function: Function
    options: HandlerOptions


handlers: list[Declared] = []
schedules: dict[tuple[str, str], Declaration] = {}  # By queue and id.


def handler(queue: str, **options: Unpack[HandlerOptions]) -> Callable[[F], F]:
    """Declare a handler for the worker command. The options are those of `Worker.handler`."""

    def declare(function: F) -> F:
        Handler(function, options)  # Refuses a bad option here, where the traceback shows it.
        handlers.append(Declared(queue, function, options))
        return function

    return declare


def schedule(id: str, target: Any, **options: Any) -> None:
    """Declare a schedule, which workers keep stored.

    `target` is a task, which takes `args` and `kwargs`, or the name of a queue. The other options
    are those of `Queue.upsert_job_scheduler`, and `tz` is TIME_ZONE unless given.
    """
    module = sys._getframe(1).f_globals["__name__"]
    try:
        tz = options.pop("tz", zone(settings.TIME_ZONE or "UTC"))
        queue, template = _template(target, options)
        definition = Definition.build(id, get_limits(), **template, tz=tz)
    except InvalidInput as error:
        raise type(error)(f"The schedule {id!r} in {module} is not valid. {error}") from None
    declared = Declaration(module, definition, tz or "UTC")
    if queue and (other := schedules.setdefault((queue, id), declared)) != declared:
        raise ImproperlyConfigured(
            f"The schedule {id!r} of queue {queue!r} is declared twice: "
            f"in {other.module} and in {module}."
        )


def _template(target: Any, options: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The queue, if there is one, and the options with those that the target implies."""
    if isinstance(target, str):
        check_queue_name(split_name(target)[1])
        return target, options
    if not hasattr(target, "get_backend"):
        raise InvalidInput(f"Its target must be a task or a queue's name, not {target!r:.60}.")
    args, kwargs = options.pop("args", ()), options.pop("kwargs", {})
    if not hasattr(backend := target.get_backend(), "job_for"):
        return None, options  # Such as the immediate backend in tests, which runs nothing later.
    return backend.full_name(target.queue_name), backend.job_for(target, args, kwargs) | options
