"""What a project's code uses to add jobs, handle them and schedule them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, Unpack, cast, overload

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from queuecore import Duration, SchedulerOptions
from queuecore.errors import InvalidInput
from queuecore.model.names import check_queue_name
from queuecore.model.times import zone
from queuecore.ops.schedulers.declared import Declaration
from queuecore.ops.schedulers.saving import Definition
from queuecore.worker import (
    BatchFunction,
    BatchOptions,
    Function,
    Handler,
    HandlerFunction,
    HandlerOptions,
)
from queuedeck.connections import get_limits, split_name
from queuedeck.enqueue.producer import TransactionalQueue, get_queue

__all__ = ["ScheduleOptions", "TransactionalQueue", "get_queue", "handler", "schedule"]

Data = TypeVar("Data")
Result = TypeVar("Result")


class Task(Protocol):
    """A task of django.tasks, or of its backport."""

    def get_backend(self) -> Any: ...


class ScheduleOptions(SchedulerOptions, total=False):
    """The options of `schedule`: a cron `pattern` or an interval `every`, and a scheduler's."""

    pattern: str | None
    every: Duration | None


class Declared(NamedTuple):
    queue: str
    function: Function
    options: HandlerOptions


handlers: list[Declared] = []
schedules: dict[tuple[str, str], Declaration] = {}  # By queue and id.


@overload
def handler(
    queue: str, **options: Unpack[HandlerOptions[Data]]
) -> Callable[[HandlerFunction[Data, Result]], HandlerFunction[Data, Result]]: ...
@overload
def handler(
    queue: str, **options: Unpack[BatchOptions[Data]]
) -> Callable[[BatchFunction[Data, Result]], BatchFunction[Data, Result]]: ...
def handler(queue: str, **options: Any) -> Callable[[Any], Any]:
    """Declare a handler for the worker command. The options are those of `Worker.handler`.

    Raises:
        InvalidInput: An option is unknown or wrong.
    """

    given = cast(HandlerOptions, options)

    def declare(function: Function) -> Function:
        Handler(function, given)  # Refuses a bad option here, where the traceback shows it.
        handlers.append(Declared(queue, function, given))
        return function

    return declare


@overload
def schedule(id: str, target: str, **options: Unpack[ScheduleOptions]) -> None: ...
@overload
def schedule(
    id: str,
    target: Task,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] = ...,
    **options: Unpack[ScheduleOptions],
) -> None: ...
def schedule(id: str, target: Task | str, **options: Any) -> None:
    """Declare a schedule, which workers keep stored.

    `target` is a task, which takes `args` and `kwargs`, or the name of a queue. The other options
    are those of `Queue.upsert_job_scheduler`, and `tz` is TIME_ZONE unless given.

    Raises:
        InvalidInput: The target, the timing or an option is wrong.
        ImproperlyConfigured: The queue has a different schedule under this id.
    """
    frame: Any = inspect.currentframe()
    module = frame.f_back.f_globals["__name__"]
    try:
        tz = options.pop("tz", zone(settings.TIME_ZONE or "UTC"))
        queue, template = _template(target, options)
        definition = Definition.build(id, get_limits(), **template, tz=tz)
    except InvalidInput as error:
        of_task = f" of {path}" if (path := getattr(target, "module_path", None)) else ""
        raise type(error)(
            f"The schedule {id!r}{of_task} in {module} is not valid. {error}"
        ) from None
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
    job = backend.job_for(target, args, kwargs, {"unique": False})
    if backend.options_of(target).get("unique"):  # Runs cannot be deduplicated. This comes closest.
        job["overlap"] = "skip"
    return backend.full_name(target.queue_name), job | options
