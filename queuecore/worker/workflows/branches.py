"""The asyncio tasks that a handler has started, which a wait must not cut off."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

Task: TypeAlias = asyncio.Task[Any]
# Each unfinished task of the job, with the one that started it. All of them share one dict.
_STARTERS: ContextVar[dict[Task, Task | None]] = ContextVar("queuecore_branches")


def start_branch(loop: Any, work: Any, factory: Any = None, **options: Any) -> Task:
    """A task factory, for a call from a job's own code."""
    if (starters := _STARTERS.get(None)) is None:
        _STARTERS.set(starters := {})  # First, since the task copies this context.
    task: Task = (
        factory(loop, work, **options) if factory else asyncio.Task(work, loop=loop, **options)
    )
    starters[task] = asyncio.current_task(loop)
    task.add_done_callback(starters.pop)
    return task


@contextmanager
def tracking_branches() -> Iterator[None]:
    """For a loop that runs one job."""
    loop = asyncio.get_running_loop()
    own = loop.get_task_factory()
    loop.set_task_factory(own or start_branch)
    try:
        yield
    finally:
        loop.set_task_factory(own)


def has_branches() -> bool:
    return bool(_STARTERS.get(None))


def running_beside(waiting: Collection[Task | None]) -> bool:
    """Whether the job has tasks besides these and those that started them, which await them."""
    starters = _STARTERS.get({})
    idle: set[Task] = set()
    for task in waiting:
        while task in starters and task not in idle:
            idle.add(task)
            task = starters[task]
    return len(idle) < len(starters)
