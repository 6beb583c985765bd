"""Lets a caller learn which jobs a change to a whole queue took, though it returns only a count."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[list[str]], None]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def on_jobs_changed(listener: Listener) -> Iterator[None]:
    """In this context, clean, drain, obliterate, retry all and promote all report each slice."""
    former = _listeners.set((listener, *_listeners.get()))
    try:
        yield
    finally:
        _listeners.reset(former)


def report_changed(job_ids: list[str]) -> None:
    for listener in _listeners.get() if job_ids else ():
        listener(job_ids)
