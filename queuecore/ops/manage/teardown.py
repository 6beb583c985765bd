"""Emptying a queue, or removing it altogether."""

from queuecore.errors import Conflict, WrongState
from queuecore.model.keys import QueueRef
from queuecore.model.states import FINISHED, UNFINISHED
from queuecore.ops.consume.endings import forget_endings
from queuecore.ops.inspect.status import counts
from queuecore.ops.manage.cleaning import Selection, check_selection, select, sweep
from queuecore.ops.manage.limits import pause
from queuecore.ops.schedulers.running import remove_job_scheduler
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command

FORGET = Script("forget")
# Parents go first, or deleting their children would release them to run.
_INACTIVE = ("waiting-children", "waiting", "prioritized", "delayed", *FINISHED)
_AS_JOBS_TRAVEL = ("waiting-children", "delayed", "prioritized", "waiting", "active", *FINISHED)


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


class StillArriving(WrongState):
    """An obliterate deleted `changed` jobs, but could not delete the queue."""

    def __init__(self, queue: str, changed: int) -> None:
        super().__init__(
            f"Jobs keep arriving in {queue}, which is now paused. Stop its producers. "
            f"So far {changed:,} jobs were deleted."
        )
        self.changed = changed


def select_all(queue: QueueRef) -> Steps[Selection]:
    """The jobs that obliterate would delete now. Give them to it as `only`."""
    return (yield from select(queue, _AS_JOBS_TRAVEL, "obliterate"))


def _require_no_arrivals(queue: QueueRef, only: Selection) -> Steps[Selection]:
    """The jobs that are there now. A scheduler's further runs go with their scheduler."""
    present = yield from select_all(queue)
    if new := sum(not job_id.startswith("repeat:") for job_id in present.ids - only.ids):
        raise Conflict(
            f"{new:,} more {'job has' if new == 1 else 'jobs have'} arrived in {queue.name} since "
            "they were counted, so nothing was deleted. If more keep coming, stop its producers."
        )
    return Selection(present.ids | only.ids)


def obliterate(queue: QueueRef, force: bool = False, only: Selection | None = None) -> Steps[int]:
    """Deletes the queue with all its jobs, and counts them. Running jobs need `force`.

    With `only`, it raises Conflict if the queue holds a job that select_all did not return.
    """
    if not force and (active := (yield from counts(queue))["active"]):
        raise WrongState(
            f"The queue {queue.name} has {active:,} running jobs. Let them finish, or force it."
        )
    if only is not None:
        only = yield from _require_no_arrivals(queue, check_selection(only))
    yield from pause(queue)
    removed = 0
    for _ in range(10):
        for state in (*_INACTIVE[:1], *UNFINISHED, *FINISHED):
            removed += yield from sweep(queue, state, "obliterate", only=only)
        yield from _remove_schedulers(queue)
        yield from forget_endings(queue)
        if (yield from FORGET(queue)):
            return removed
    raise StillArriving(queue.name, removed)
