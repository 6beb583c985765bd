"""Builds a project's worker from what its code declares."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from datetime import timedelta
from functools import cache, partial
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.worker import Worker
from queuedeck import jobs
from queuedeck.conf import get_middleware
from queuedeck.connections import connection_settings, get_connection, get_limits, split_name
from queuedeck.duties import find_duties
from queuedeck.duties.runner import DutyRunner
from queuedeck.duties.status import due_duties
from queuedeck.tasks import compat, endings


def choose(handlers: list[jobs.Declared], queues: Collection[str]) -> list[jobs.Declared]:
    """The handlers of these queues, or all. They must be on one connection."""
    known = sorted({handler.queue for handler in handlers})
    if not known:
        raise InvalidInput(
            "No handlers or tasks were found. Declare them in an app's tasks.py or jobs.py, "
            "or name their module."
        )
    if unknown := sorted(set(queues) - set(known)):
        raise InvalidInput(f"Nothing handles {unknown[0]!r}. The queues are {', '.join(known)}.")
    if len({split_name(name)[0] for name in queues or known}) > 1:
        raise InvalidInput(
            f"A worker serves one connection. Choose among {', '.join(known)} with --queue."
        )
    return [handler for handler in handlers if not queues or handler.queue in queues]


def build_worker(handlers: list[jobs.Declared], **options: Any) -> Worker:
    alias = split_name(handlers[0].queue)[0]
    prefix = get_connection(alias).prefix
    worker = Worker(connection_settings()[alias][0], prefix=prefix, limits=get_limits(), **options)
    for queue, function, given in handlers:
        worker.register(split_name(queue)[1], function, **given)
    add_middleware(worker)
    if compat.has_receivers(compat.signals.task_finished):
        _announce_endings(worker, handlers)
    return worker


def _announce_endings(worker: Worker, handlers: list[jobs.Declared]) -> None:
    tasks: dict[str, dict[Any, Any]] = defaultdict(dict)
    for queue, function, given in handlers:
        if task := getattr(function, "task", None):
            tasks[split_name(queue)[1]][given.get("name")] = task
    for queue, named in tasks.items():
        worker.on_end(partial(endings.announce, named), queue, completed=False)


def add_middleware(worker: Worker) -> None:
    """That of the settings, but for any that a module has given to its own worker already."""
    own = set(map(type, worker.hooks.middleware))
    for middleware in get_middleware():
        if type(middleware) not in own:
            worker.add_middleware(middleware)


def add_duties(worker: Worker) -> None:
    # Read-only mode binds operators. What the application itself asked for must still happen.
    duties = due_duties() | {name: find_duties()[name] for name in ("outbox", "retention")}
    running = ExitStack()
    # Once, but not in `on_start`: isolated jobs are forked from the process as that leaves it, and
    # would wait forever for any lock that a duty's thread held just then.
    worker.every(timedelta(days=1), cache(lambda: running.enter_context(DutyRunner(duties))))
    worker.on_stop(running.close)
