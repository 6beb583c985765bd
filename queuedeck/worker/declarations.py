"""Finds the handlers and tasks that a project declares."""

from collections.abc import Collection, Iterator
from typing import Any

from queuedeck import jobs
from queuedeck.tasks import compat
from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.options import for_handler
from queuedeck.tasks.registry import by_name, discover
from queuedeck.tasks.running import handler_for
from queuedeck.tasks.stages import FLOW_NAME, FOLLOW_UP_NAME, flow_task

TASK_SLOTS = 8  # For each queue, unless the worker is told otherwise.


def task_backends() -> list[RedisBackend]:
    every = compat.framework.task_backends.all()
    return [backend for backend in every if isinstance(backend, RedisBackend)]


def find_handlers(
    more_queues: Collection[str] = (), slots: int | None = None
) -> list[jobs.Declared]:
    """With full queue names. `more_queues` count for task backends that allow any queue."""
    discover()
    return [*jobs.handlers, *_task_handlers(more_queues, slots or TASK_SLOTS)]


def _task_handlers(more_queues: Collection[str], slots: int) -> Iterator[jobs.Declared]:
    served: set[str] = set()
    tasks = by_name()
    for backend in task_backends() if tasks else ():
        queues = backend.queues or {
            *(task.queue_name for task in tasks.values() if task.backend == backend.alias),
            *(name.rpartition(":")[2] for name in more_queues),
        }
        for queue in sorted(queues):
            if (name := backend.full_name(queue)) in served:
                continue
            served.add(name)
            own = dict.fromkeys((FLOW_NAME, FOLLOW_UP_NAME), flow_task(backend.alias, queue))
            # Every task on every queue, since `using` can send any task to any of them.
            for job_name, task in (tasks | own).items():
                function = handler_for(task.using(queue_name=queue, backend=backend.alias))
                options: Any = for_handler(backend.options_of(task))
                options |= {"name": job_name, "concurrency": slots}
                yield jobs.Declared(name, function, options)
