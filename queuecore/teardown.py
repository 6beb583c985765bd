"""Emptying a queue, or removing it altogether."""

from queuecore.base import QueueRef
from queuecore.errors import WrongState
from queuecore.schedulers import remove_job_scheduler
from queuecore.scripts import Script
from queuecore.states import FINISHED, UNFINISHED
from queuecore.status import counts
from queuecore.steps import Steps, command
from queuecore.sweeping import sweep
from queuecore.throttling import pause

FORGET = Script("forget")
# Parents go first, or deleting their children would release them to run.
_INACTIVE = ("waiting-children", "waiting", "prioritized", "delayed", *FINISHED)


def _remove_schedulers(queue: QueueRef) -> Steps[int]:
    removed = 0
    while ids := (yield from command(queue, "ZRANGE", queue.key("repeat"), 0, 499)):
        before = removed
        for scheduler_id in ids:
            removed += yield from remove_job_scheduler(queue, scheduler_id)
        if removed == before:
            break
    return removed


def stop_and_remove_all_jobs(queue: QueueRef) -> Steps[dict[str, int]]:
    """Removes the schedulers and every job that is not running.

    Returns the jobs `removed`, the `schedulers` removed and the `active` jobs left.
    """
    removed = 0
    for state in _INACTIVE:
        removed += yield from sweep(queue, state, "drain")
    inactive = sum(n for state, n in (yield from counts(queue)).items() if state in _INACTIVE)
    schedulers = yield from _remove_schedulers(queue)
    for state in _INACTIVE:
        yield from sweep(queue, state, "drain")
    active = (yield from counts(queue))["active"]
    return {"removed": removed + inactive, "schedulers": schedulers, "active": active}


def obliterate(queue: QueueRef, force: bool = False) -> Steps[int]:
    """Deletes the queue with all its jobs, and counts them. Running jobs need `force`."""
    if not force and (active := (yield from counts(queue))["active"]):
        raise WrongState(
            f"The queue {queue.name} has {active:,} running jobs. Let them finish, or force it."
        )
    yield from pause(queue)
    removed = 0
    for _ in range(10):
        for state in (*_INACTIVE[:1], *UNFINISHED, *FINISHED):
            removed += yield from sweep(queue, state, "obliterate")
        yield from _remove_schedulers(queue)
        if (yield from FORGET(queue)):
            return removed
    raise WrongState(
        f"Jobs keep arriving in {queue.name}, which is now paused. Stop its producers."
    )
