"""The user's code that a worker calls besides handlers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from queuecore.worker.job import RunningJob

Hook = Callable[[], object]
JobHook = Callable[[RunningJob], Any]  # Returns a context manager.


@dataclass
class Hooks:
    around_def: list[JobHook] = field(default_factory=list)
    around_async: list[JobHook] = field(default_factory=list)
    start: list[Hook] = field(default_factory=list)
    fork: list[Hook] = field(default_factory=list)
    stop: list[Hook] = field(default_factory=list)
    periodic: list[tuple[float, Hook]] = field(default_factory=list)

    def after_fork(self) -> None:
        call_all(self.fork)


def call_all(hooks: list[Hook]) -> None:
    for hook in hooks:
        hook()
