"""Middleware: objects whose methods are called as jobs are added, run and ended."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import asynccontextmanager, contextmanager
from difflib import get_close_matches
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model.job import Job

METHODS = ("on_add", "around_add", "around", "on_end", "on_start", "on_fork", "on_stop")
_ASYNC_METHODS = ("on_end",)


class OutgoingJob(Job):
    """A job that is about to be added. Its `id` is empty if the queue is to give it one.

    What middleware puts in `headers` and `trace_context` is stored with the job.
    """

    __slots__ = ("headers", "trace_context")
    headers: dict[str, Any]
    trace_context: dict[str, str]


def check_middleware(middleware: Iterable[object]) -> tuple[object, ...]:
    """The instances. A class is called with no arguments."""
    if not isinstance(middleware, list | tuple):
        raise InvalidInput(f"middleware must be a list, not {type(middleware).__name__}.")
    instances = tuple(one() if isinstance(one, type) else one for one in middleware)
    for one in instances:
        _check(one)
    return instances


def _check(middleware: object) -> None:
    if isinstance(middleware, str):
        raise InvalidInput(f"Middleware is an object or a class, not text such as {middleware!r}.")
    title = f"The middleware {getattr(middleware, '__name__', type(middleware).__name__)}"
    names = [name for name in METHODS if getattr(middleware, name, None) is not None]
    if not names:
        close = (get_close_matches(name, METHODS, 1, 0.7) for name in dir(middleware))
        hint = next((f" Did you mean {found[0]}?" for found in close if found), "")
        raise InvalidInput(f"{title} has none of the methods {', '.join(METHODS)}.{hint}")
    for name in names:
        method = getattr(middleware, name)
        if not callable(method):
            raise InvalidInput(f"{title}'s {name} must be a method, not {method!r:.40}.")
        if inspect.iscoroutinefunction(method) and name not in _ASYNC_METHODS:
            raise InvalidInput(f"{title}'s {name} must be a plain def, not an async one.")


def methods_of(middleware: Iterable[object], name: str) -> list[Callable[..., Any]]:
    """In the list's order. One that yields becomes a context manager."""
    found = (getattr(one, name, None) for one in middleware)
    return [_entered(method) for method in found if method is not None]


def _entered(method: Callable[..., Any]) -> Callable[..., Any]:
    if inspect.isasyncgenfunction(method):
        return asynccontextmanager(method)
    return contextmanager(method) if inspect.isgeneratorfunction(method) else method


def for_adding(middleware: Iterable[object]) -> tuple[object, ...]:
    """Those that have a part in adding. Any other must not slow an add down."""
    return tuple(
        m for m in middleware if methods_of([m], "on_add") or methods_of([m], "around_add")
    )
