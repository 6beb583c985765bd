"""Retries, timeouts and the like, for which `@task` has no arguments."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, Unpack

from queuecore.errors import InvalidInput
from queuecore.model.options import OPTIONS, AttemptOptions, RecordOptions, to_stored
from queuecore.worker import CustomBackoff, HandlerOptions

F = TypeVar("F")


class TaskOptions(AttemptOptions[CustomBackoff], RecordOptions, total=False):
    """The options of `job_options`. A duration is a number of seconds, or a timedelta."""

    isolation: Literal["process"] | None
    capture_logs: bool | int


KNOWN = TaskOptions.__annotations__.keys()
JOB_OPTIONS = [name for name in KNOWN if name in OPTIONS]
HANDLER_OPTIONS = [name for name in KNOWN if name in HandlerOptions.__annotations__]


def job_options(**options: Unpack[TaskOptions]) -> Callable[[F], F]:
    """Give a task its retries, timeout and the like. It goes above or below `@task`.

    Raises:
        InvalidInput: An option is unknown or wrong.
    """
    check_options(options)

    def decorate(task: F) -> F:
        vars(getattr(task, "func", task))["job_options"] = options
        return task

    return decorate


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := sorted(options.keys() - KNOWN):
        known = sorted(KNOWN)
        raise InvalidInput(f"Unknown task option {unknown[0]!r}. Known: {', '.join(known)}.")
    to_stored(**for_job(options))


def for_job(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are stored with the job. A backoff function stays with the handler."""
    given = {name: options.get(name) for name in JOB_OPTIONS}
    return {name: one for name, one in given.items() if one is not None and not callable(one)}


def for_handler(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in HANDLER_OPTIONS if name in options}
