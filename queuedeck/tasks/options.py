"""Retries, timeouts and the like, for which `@task` has no arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

from queuecore.errors import InvalidInput
from queuecore.model.options import to_stored

F = TypeVar("F")

JOB_OPTIONS = ("attempts", "backoff", "timeout", "result_ttl", "keep_logs")
HANDLER_OPTIONS = ("attempts", "backoff", "timeout", "isolation", "capture_logs")


def job_options(**options: Any) -> Callable[[F], F]:
    """Decorates a task, above or below `@task`. See docs/django.md for the options."""
    check_options(options)

    def decorate(task: F) -> F:
        vars(getattr(task, "func", task))["job_options"] = options
        return task

    return decorate


def check_options(options: dict[str, Any]) -> None:
    known = sorted({*JOB_OPTIONS, *HANDLER_OPTIONS})
    if unknown := sorted(options.keys() - known):
        raise InvalidInput(f"Unknown task option {unknown[0]!r}. Known: {', '.join(known)}.")
    to_stored(**for_job(options))


def for_job(options: dict[str, Any]) -> dict[str, Any]:
    """Those that are stored with the job. A backoff function stays with the handler."""
    given = {name: options.get(name) for name in JOB_OPTIONS}
    return {name: one for name, one in given.items() if one is not None and not callable(one)}


def for_handler(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in HANDLER_OPTIONS if name in options}
