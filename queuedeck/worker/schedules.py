"""Brings the schedulers in Redis into line with those declared in code."""

import logging
import sys
from collections.abc import Collection
from importlib.util import find_spec

from queuecore import RedisUnavailable, Worker
from queuedeck import jobs
from queuedeck.connections import get_queue

logger = logging.getLogger("queuedeck.schedules")

# An option of the scheduler's jobs, which tells ours from those that people or programs made.
MARK = "declaredIn"
SYNC_RETRY_SECONDS = 5


class ScheduleSync:
    """Tried once before the worker starts, and then by the worker until Redis has answered."""

    def __init__(self, queues: Collection[str], modules: Collection[str] = ()) -> None:
        self.queues = queues
        self.modules = modules
        self.done = False

    def __call__(self) -> None:
        try:
            if not self.done:
                sync_schedules(self.queues)
                self.done = True
        except RedisUnavailable as error:
            logger.warning("The schedules are not stored yet. %s", error)

    def continue_in(self, worker: Worker) -> None:
        if not self.done:
            worker.every(SYNC_RETRY_SECONDS, self)

    def leave(self) -> None:
        """Called when the command ends, but not when one of its processes is replaced."""
        self.done = True


def sync_schedules(served: Collection[str] = ()) -> None:
    """Store every declared schedule, and remove those whose declaration has been deleted."""
    for (name, id), (module, arguments) in jobs.schedules.items():
        opts = {**arguments.get("opts", {}), MARK: module}
        get_queue(name).upsert_job_scheduler(id, **{**arguments, "opts": opts})
    for name in {*served, *(name for name, _ in jobs.schedules)}:
        queue = get_queue(name)
        for scheduler in queue.all_job_schedulers():
            id, marked = scheduler.id, scheduler.opts.get(MARK)
            if isinstance(marked, str) and (name, id) not in jobs.schedules and _is_known(marked):
                queue.remove_job_scheduler(id)
                logger.warning(
                    "Removed the schedule %r of queue %r: %s no longer declares it.",
                    *(id, name, marked),
                    extra={"action": "schedule_removed"},
                )


def _is_known(module: str) -> bool:
    """Whether this process can tell what the module declares: it is loaded, or it is gone.

    A module that was merely not imported here may belong to another worker or project.
    """
    package = module.rpartition(".")[0]
    if module in sys.modules:
        return True
    return hasattr(sys.modules.get(package), "__path__") and find_spec(module) is None
