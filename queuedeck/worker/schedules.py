"""Keeps the schedulers in Redis in line with those that this process's code declares."""

import logging
import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from importlib.util import find_spec

from django.conf import settings

from queuecore import Connection, Worker, ops
from queuecore.errors import QueueError
from queuecore.model.times import to_ms
from queuecore.ops.schedulers import declared as declared_schedules
from queuecore.ops.schedulers.declared import Declaration, Release, digest, release_id
from queuedeck import jobs
from queuedeck.connections import get_connection, split_name

logger = logging.getLogger("queuedeck.schedules")

INTERVAL_SECONDS = 15.0
# A worker that was killed stops counting as alive after this long.
ALIVE_SECONDS = 60.0
REMOVAL_SECONDS = 300.0
# How many queues are looked at in each interval, so that idle ones add no cost.
MAX_QUEUES = 100


class ScheduleSync:
    """Called once before the worker starts, and then by each of its processes at intervals."""

    def __init__(self, queues: Collection[str], modules: Collection[str] = ()) -> None:
        """`modules` are those that the command line named."""
        self._id = secrets.token_hex(6)
        self._declared: dict[str, dict[str, dict[str, Declaration]]] = defaultdict(dict)
        self._served: dict[str, list[str]] = defaultdict(list)
        for (name, scheduler_id), declaration in jobs.schedules.items():
            alias, queue = split_name(name)
            self._declared[alias].setdefault(queue, {})[scheduler_id] = declaration
        for alias, queue in sorted(map(split_name, queues)):
            if queue not in self._declared[alias]:
                self._served[alias].append(queue)
        project = digest([(settings.SETTINGS_MODULE or "").partition(".")[0], sorted(modules)])
        self._release = Release(
            release_id(project, jobs.schedules), project, _is_known, to_ms(REMOVAL_SECONDS)
        )
        self._started: set[str] = set()
        self._problems: dict[tuple[str, ...], str] = {}

    def __call__(self) -> None:
        for alias in list(self._declared):
            try:
                self._sync(alias, get_connection(alias))
                self._problems.pop((alias,), None)
            except QueueError as error:
                self._report((alias,), f"The declared schedules are not up to date. {error}")

    def continue_in(self, worker: Worker) -> None:
        worker.every(INTERVAL_SECONDS, self)

    def leave(self) -> None:
        """Called when the command ends, but not when one of its processes is replaced."""
        for alias, declared in self._declared.items():
            with suppress(QueueError):  # Then its silence says the same, a little later.
                connection = get_connection(alias)
                ops.run(connection, declared_schedules.withdraw, declared, self._id)

    def _sync(self, alias: str, connection: Connection) -> None:
        declared, served, release = self._declared[alias], self._served[alias], self._release
        lapsed = ops.run(
            connection,
            declared_schedules.announce,
            declared,
            self._id,
            release.id,
            to_ms(ALIVE_SECONDS),
        )
        if is_start := alias not in self._started:
            queues, interval = [*declared, *served], None
        else:
            # After an outage the others seem dead too, until they have had an interval to speak.
            queues = _in_turn([name for name in declared if name not in lapsed]) + _in_turn(served)
            interval = int(INTERVAL_SECONDS * 900)  # In ms, and short of the next call.
        found = ops.run(connection, declared_schedules.survey, queues, release.id, interval)
        for name, survey in found.items():
            steps = declared_schedules.reconcile(
                ops.ref(connection).ref(name),
                declared.get(name, {}),
                release,
                survey,
                adopt=is_start,
            )
            for scheduler_id, error in ops.client(connection).run(steps).items():
                message = f"The schedule {scheduler_id!r} of queue {name!r} is not stored. {error}"
                self._report((alias, name, scheduler_id), message)
        self._started.add(alias)

    def _report(self, about: tuple[str, ...], message: str) -> None:
        if self._problems.get(about) != message:
            self._problems[about] = message
            logger.error("%s", message, extra={"action": "schedule_not_stored"})


def _in_turn(queues: Sequence[str]) -> list[str]:
    """This interval's share. By the clock, so that a replaced process does not start over."""
    shares = max(-(-len(queues) // MAX_QUEUES), 1)
    return list(queues[int(time.time() / INTERVAL_SECONDS) % shares :: shares])


def _is_known(module: str) -> bool:
    """Whether this process can tell what the module declares: it is loaded, or it is gone.

    A module that was merely not imported here may belong to another worker or project.
    """
    package = module.rpartition(".")[0]
    if module in sys.modules:
        return True
    return hasattr(sys.modules.get(package), "__path__") and find_spec(module) is None
