"""Running schedulers. There is no scheduler process: whoever claims a run makes the next."""

import logging
from collections.abc import Callable
from contextlib import suppress

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops.produce.adding import add_entries
from queuecore.ops.produce.plans import dump_opts
from queuecore.ops.schedulers.records import Scheduler, require_scheduler
from queuecore.ops.schedulers.writes import Run, Write, change_scheduler, removal, stored_plan
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Request, Steps

logger = logging.getLogger("queuecore.worker")

REMEMBERED_RUNS = 20
OVERLAP = Script("overlap")
# Among a claimed job's fields, and never stored: the unfinished run that it would overlap.
OVERLAPS = "ext.overlaps"


def _run_of(scheduler: Scheduler, due: int, count: int) -> Run:
    opts = scheduler.opts
    template = (scheduler.name, scheduler.data_text, opts, stored_plan(opts))
    extras = scheduler.repeat_extras if scheduler.is_repeatable else None
    return Run(scheduler.schedule, due, count, *template, extras)


def _remember(scheduler: Scheduler, job_id: str) -> dict[str, str]:
    ids = [job_id, *scheduler.remembered_runs][:REMEMBERED_RUNS]
    return {"ext.runs": jsontext.dump_text({"ids": ids})}


def advance_past(queue: QueueRef, run_id: str) -> Steps[None]:
    """Makes the run after this one, unless it is made already or the schedule ends here."""
    found: list[Scheduler | None] = []

    def decide(current: Scheduler | None, now: int) -> Write | None:
        found.append(current)
        if not current or current.run_id != run_id or current.paused:
            return None
        due = None
        with suppress(InvalidInput):  # Raised below, once what is known of it is safe.
            due = current.following()
        if due is None:
            # This run may soon be deleted, and with it all that only it says of the scheduler.
            return Write({}, {**current.inherited, "ext.count": current.count})
        run = _run_of(current, due, current.count + 1)
        return Write({"advance": True}, _remember(current, run_id) if current.stamp else {}, run)

    if not (scheduler_id := run_id.removeprefix("repeat:").rpartition(":")[0]):
        return
    write = yield from change_scheduler(queue, scheduler_id, decide)
    if found[-1] is None:  # The id of a run that BullMQ 5.7 made does not name its scheduler.
        read = [("HGET", queue.key(run_id), "rjk")]
        (named,) = yield Request(read, queue.base, keep_errors=True)
        if named and isinstance(named, str) and named != scheduler_id:
            write = yield from change_scheduler(queue, named, decide)
    if write and not write.run and found[-1] and (problem := found[-1].problem):
        raise InvalidInput(problem)


def begin_run(queue: QueueRef, run: Job) -> Steps[None]:
    """For a run that has just been claimed."""
    # Before the next run exists, so that runs take their turns in order.
    if run.opts.get("overlap") == "skip" and (
        earlier := (yield from OVERLAP(queue, run.fields["rjk"], run.id))
    ):
        run.fields[OVERLAPS] = earlier
    yield from keep_schedule_going(queue, run.id)


def keep_schedule_going(queue: QueueRef, run_id: str) -> Steps[None]:
    """As advance_past, for a worker, which a scheduler that cannot be read must not stop."""
    try:
        yield from advance_past(queue, run_id)
    except InvalidInput as error:
        # This run still takes place, and the console shows the scheduler as lost.
        extra = {"action": "schedule_lost", "queue": queue.name, "job_id": run_id}
        logger.error("The run after %s cannot be made: %s", run_id, error, extra=extra)


def _change_existing(
    queue: QueueRef, scheduler_id: str, decide: Callable[[Scheduler], Write | None]
) -> Steps[Scheduler]:
    def decide_if_there(current: Scheduler | None, now: int) -> Write | None:
        return decide(current) if current else None

    yield from change_scheduler(queue, scheduler_id, decide_if_there)
    return (yield from require_scheduler(queue, scheduler_id))


def remove_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[bool]:
    """Removes it with its pending run. False if there was none."""
    write = yield from change_scheduler(queue, scheduler_id, lambda s, _: removal() if s else None)
    return write is not None


def pause_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler]:
    """Withdraws the pending run and makes no more. The pause outlasts an upsert of ours."""

    def decide(current: Scheduler) -> Write | None:
        # A run that has started may be gone by the resume, which must not take it as unrun.
        fields = {**current.inherited, "ext.paused": current.now, "ext.count": current.next_count}
        return None if current.paused else Write({"withdraw": True}, fields)

    return (yield from _change_existing(queue, scheduler_id, decide))


def _restart(current: Scheduler) -> Write:
    order, count = {"unset": ["ext.paused"]}, current.next_count
    if current.pending_job_id:
        return Write(order)
    try:
        due = current.next_slot(current.schedule)
    except InvalidInput as error:
        raise InvalidInput(current.problem or str(error)) from None
    if due is None or count > (current.limit or count):
        return Write(order, {} if current.newest_has_started else {"ext.unrun": current.due})
    return Write(order, run=_run_of(current, due, count))


def resume_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler]:
    """Goes on with the next slot. Those missed during the pause are not made up for."""
    return (
        yield from _change_existing(
            queue, scheduler_id, lambda s: _restart(s) if s.paused else None
        )
    )


def repair_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler]:
    """Makes the next run of a scheduler that has lost it. A healthy one is left alone."""

    def decide(current: Scheduler) -> Write | None:
        if current.health != "lost":
            return None
        if current.problem:
            raise InvalidInput(current.problem)
        return _restart(current)

    return (yield from _change_existing(queue, scheduler_id, decide))


def run_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Job]:
    """Adds one extra job from the template, now. The schedule stays as it is."""
    scheduler = yield from require_scheduler(queue, scheduler_id)
    opts = {"attempts": 0, **scheduler.opts}
    plan = jsontext.dump_text(stored_plan(opts))
    (job,) = yield from add_entries(
        queue, [(scheduler.name, scheduler.data_text, dump_opts(opts), plan)]
    )

    if opts.get("overlap") == "skip":  # It runs in any case, and the schedule then makes way.
        yield from OVERLAP(queue, scheduler_id, job.id)

    def decide(current: Scheduler | None, now: int) -> Write | None:
        return Write({}, {**current.inherited, **_remember(current, job.id)}) if current else None

    yield from change_scheduler(queue, scheduler_id, decide)
    return job
