"""Retries, timeouts and the like, for which `@task` has no arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, Unpack

from queuecore.errors import InvalidInput
from queuecore.model.names import GroupName, check_list, check_text
from queuecore.model.options import OPTIONS, AttemptOptions, JobOptions, RecordOptions
from queuecore.model.stored_options import to_stored, unknown_option
from queuecore.worker import CustomBackoff, Handler, HandlerOptions
from queuedeck.tasks.computed import COMPUTED, check_function

F = TypeVar("F")
# It gets the task's arguments by name.
OfArguments: TypeAlias = Callable[..., Any]


class TaskOptions(AttemptOptions[CustomBackoff], RecordOptions, total=False):
    """The options of `job_options`. A duration is a number of seconds, or a timedelta."""

    retry_on: type[BaseException] | Sequence[type[BaseException]] | None
    unique: bool | OfArguments
    aliases: Sequence[str]
    group: GroupName | OfArguments | None
    isolation: Literal["process"] | None
    capture_logs: bool | int


class CallOptions(JobOptions, total=False):
    """The options of one call. They win over the task's, and None takes one of those away."""

    unique: bool | OfArguments


KNOWN = tuple(sorted(TaskOptions.__annotations__))
KNOWN_FOR_CALLS = tuple(CallOptions.__annotations__)
JOB_OPTIONS = [name for name in KNOWN if name in KNOWN_FOR_CALLS]
HANDLER_OPTIONS = [name for name in KNOWN if name in HandlerOptions.__annotations__]
# Celery's names, and what to write in their place.
_INSTEAD = {
    "autoretry_for": "retry_on",
    "countdown": "delay",
    "eta": "run_at",
    "max_retries": "attempts, which counts the first try too",
    "queue": "@task(queue_name=...) or task.using(queue_name=...)",
    "retry_backoff": "backoff",
    "soft_time_limit": "timeout",
    "task_id": "job_id",
    "time_limit": "timeout",
}


def job_options(**options: Unpack[TaskOptions]) -> Callable[[F], F]:
    """Give a task its retries, timeout and the like. It goes above or below `@task`.

    Raises:
        InvalidInput: An option is unknown or wrong.
    """

    def decorate(task: F) -> F:
        function: Any = getattr(task, "func", task)
        try:
            check_options(options, function)
        except InvalidInput as error:
            path = f"{function.__module__}.{function.__qualname__}"
            raise type(error)(f"The options of {path} are not valid. {error}") from None
        function.job_options = {**getattr(function, "job_options", {}), **options}
        return task

    return decorate


def check_options(options: Mapping[str, Any], function: Any = None) -> None:
    """Those of a task's function, or without one the defaults of a backend."""
    _check_names(options, KNOWN)
    _check_values(for_job(options), function)
    if "aliases" in options and function is None:
        raise InvalidInput("aliases are the former names of one task, so they have no default.")
    for alias in check_list(options.get("aliases", ()), "aliases"):
        check_text(alias, "An alias")
    for_worker: Any = for_handler(options)
    Handler(print, for_worker)


def check_call_options(options: Mapping[str, Any], function: Any) -> None:
    _check_names(options, KNOWN_FOR_CALLS)
    _check_values(options, function)


def declared_options(task: Any) -> Mapping[str, Any]:
    return getattr(task.func, "job_options", {})


def for_job(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that each call needs. A backoff function stays with the handler."""
    return {
        name: one
        for name in JOB_OPTIONS
        if (one := options.get(name)) is not None and (name in COMPUTED or not callable(one))
    }


def for_handler(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in HANDLER_OPTIONS if name in options}


def _check_names(options: Mapping[str, Any], known: tuple[str, ...]) -> None:
    if unknown := sorted(options.keys() - set(known)):
        if instead := _INSTEAD.get(unknown[0]):
            raise InvalidInput(f"Unknown job option {unknown[0]!r}. Use {instead}.")
        raise unknown_option(unknown[0], known)


def _check_values(options: Mapping[str, Any], function: Any) -> None:
    fixed = dict(options)
    for name in COMPUTED:
        if callable(fixed.get(name)):
            computing = fixed.pop(name)
            if function:
                check_function(name, computing, function)
    if not isinstance(fixed.get("unique"), bool | None):
        raise InvalidInput("unique must be True, False or a function of the task's arguments.")
    to_stored(**{name: value for name, value in fixed.items() if name in OPTIONS})
