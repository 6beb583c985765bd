"""Lets a caller learn which jobs a change to a whole queue took, though it returns only a count."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[list[str]], None] | None] = ContextVar("listener", default=None)


@contextmanager
def on_jobs_changed(listener: Callable[[list[str]], None]) -> Iterator[None]:
    """In this context, clean, drain, obliterate, retry all and promote all report each slice."""
    former = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(former)


def report_changed(job_ids: list[str]) -> None:
    if job_ids and (listener := _listener.get()):
        listener(job_ids)
