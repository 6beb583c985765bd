"""Changing schedulers. There is no scheduler process: whoever claims a run makes the next.

Each change reads the scheduler, computes a due time, and writes only if nothing moved meanwhile.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from queuecore import jsontext
from queuecore.adding import add_entries, refusal
from queuecore.base import Limits, QueueRef
from queuecore.errors import InvalidInput, WrongState
from queuecore.integers import stored_number
from queuecore.job import Job
from queuecore.names import check_text
from queuecore.options import MAX_PRIORITY, to_stored
from queuecore.plans import dump_opts, plan_for
from queuecore.reading import get_job
from queuecore.schedule import Schedule
from queuecore.scheduler_records import Scheduler, read_schedulers, require_scheduler
from queuecore.scripts import LUA_BYTES, Change
from queuecore.steps import Request, Steps
from queuecore.times import Duration, Instant, check_zone

logger = logging.getLogger("queuecore.worker")

SCHEDULE = Change("schedule")
REMEMBERED_RUNS = 20
_REPLACED_FIELDS = ("pattern", "every", "tz", "startDate", "endDate", "limit", "data", "opts")
_OWN_OPTIONS = ("jobId", "delay", "runAt", "de", "parent", "timestamp")


@dataclass(slots=True)
class _Run:
    schedule: Schedule
    due: int
    count: int
    name: str
    data: str
    opts: Mapping[str, Any]
    plan: Mapping[str, Any]


@dataclass(slots=True)
class _Write:
    order: dict[str, Any]
    fields: dict[str, Any] = field(default_factory=dict)
    run: _Run | None = None


_REMOVAL = _Write({"withdraw": True, "remove": True})


def _run_arguments(scheduler_id: str, run: _Run, now: int) -> tuple[str, str, str]:
    """BullMQ's workers make the next run from these options, so they must be complete."""
    repeat = {**run.schedule.stored(run.due), "count": run.count}
    opts = {
        "attempts": 0,
        **run.opts,
        "jobId": f"repeat:{scheduler_id}:{run.due}",
        "repeatJobKey": scheduler_id,
        "timestamp": now,
        "delay": max(run.due - now, 0),
        "repeat": repeat,
    }
    if run.schedule.pattern:
        opts["prevMillis"] = run.due
    return run.name, run.data, jsontext.dump_text(opts)


def _change(
    queue: QueueRef, scheduler_id: str, decide: Callable[[Scheduler | None, int], _Write | None]
) -> Steps[_Write | None]:
    check_text(scheduler_id, "A scheduler id")
    for _ in range(100):
        now, (current,) = yield from read_schedulers(queue, [scheduler_id])
        if (write := decide(current, now)) is None:
            return None
        seen = {"seen": str(current.due) if current else ""}
        order = {**write.order, **seen, "was_paused": bool(current and current.paused)}
        while True:
            job, fields = ("", "", ""), write.fields
            if run := write.run:
                order |= {"due": run.due, "plan": run.plan}
                job = _run_arguments(scheduler_id, run, now)
                fields = {**fields, "ext.count": run.count}
            flat = chain.from_iterable(fields.items())
            (word,) = yield from SCHEDULE(
                queue, scheduler_id, jsontext.dump_text(order), *job, *flat
            )
            if word != "taken" or not run:
                break
            # That slot has run already, ahead of its time. It must not run twice.
            if (later := run.schedule.after(run.due, now)) is None:
                return None
            run.due = later
        if word == "done":
            return write
        if word != "moved":
            raise refusal(queue, word, order["plan"])
    raise WrongState(f"The scheduler {scheduler_id} keeps changing. Try again.")


def _first_due(schedule: Schedule, current: Scheduler | None, now: int) -> int | None:
    """An upsert at each deploy must neither shift an interval nor drop a run that is due."""
    if current is None:
        return schedule.first(now)
    old = current.schedule
    offset = old.offset if schedule.offset is None else schedule.offset
    unchanged = replace(old, end=schedule.end, limit=schedule.limit)
    if schedule.every:
        unchanged = replace(unchanged, tz=schedule.tz)
    if replace(schedule, offset=offset) != unchanged:
        return schedule.first(now)
    if current.pending_job_id or (current.paused and current.due > now):
        return schedule.within_end(current.due)
    return schedule.after(current.due, now)


def upsert_job_scheduler(
    queue: QueueRef,
    /,
    scheduler_id: str,
    pattern: str | None = None,
    every: Duration | None = None,
    tz: object = "UTC",
    start: Instant | None = None,
    end: Instant | None = None,
    limit: int | None = None,
    immediately: bool = False,
    offset: Duration | None = None,
    name: str | None = None,
    data: Any = None,
    **options: Any,
) -> Steps[Job | None]:
    """Creates or replaces a scheduler. `name`, `data` and the job options are its template.

    Returns its pending run: None while it is paused, or if no run comes before `end`.
    """
    schedule = Schedule.build(
        pattern, every, tz, start, end, limit, offset, check_text(scheduler_id, "A scheduler id")
    )
    if immediately and start is not None:
        raise InvalidInput("Give either immediately or a start, not both.")
    job_name = check_text(scheduler_id if name is None else name, "A job name", empty=True)
    limits = Limits(min(LUA_BYTES, queue.limits.data_bytes), queue.limits.nesting)
    text = "{}" if data is None else jsontext.dump_text(data, "A scheduler's data", limits)
    stored = to_stored(**options)
    if any(key in stored for key in _OWN_OPTIONS):
        raise InvalidInput(
            "A scheduler's runs cannot have an id, a delay, a parent or deduplication."
        )
    if not stored["attempts"]:
        del stored["attempts"]
    template = {"data": text, "opts": dump_opts(stored)}

    def decide(current: Scheduler | None, now: int) -> _Write | None:
        check_zone(tz or "UTC", current.tz if current else None)
        if schedule.end is not None and schedule.end < now:
            raise InvalidInput("The end of the schedule is in the past.")
        due = now if immediately and schedule.pattern else _first_due(schedule, current, now)
        if due is None:
            # The old schedule must not run on in place of the new one.
            return _REMOVAL if current else None
        fields = {
            "name": job_name,
            "ic": (current and current.iterations) or 1,
            **schedule.stored(due),
            **{key: value for key, value in template.items() if value != "{}"},
        }
        order = {
            "withdraw": True,
            "unset": _REPLACED_FIELDS,
            "idle": bool(current and current.paused),
        }
        run = _Run(schedule, due, 1, job_name, text, stored, plan_for(stored, options))
        return _Write(order, fields, run)

    write = yield from _change(queue, scheduler_id, decide)
    if not write or not write.run or write.order["idle"]:
        return None
    run_id = f"repeat:{scheduler_id}:{write.run.due}"
    fields = {"name": job_name, "data": text, "rjk": scheduler_id}
    return (yield from get_job(queue, run_id)) or Job(queue.name, run_id, fields, "unknown")


def _stored_plan(opts: Mapping[str, Any]) -> dict[str, Any]:
    """From options that another client may have written, so nothing is refused."""
    plan: dict[str, Any] = {"lifo": opts.get("lifo") is True}
    if (priority := stored_number(opts.get("priority"))) is not None:
        plan["priority"] = min(max(priority, 0), MAX_PRIORITY)
    if isinstance(opts.get("band"), str):
        plan["band"] = opts["band"]
    return plan


def _run_of(scheduler: Scheduler, due: int, count: int, data: str | None = None) -> _Run:
    # The newest run's options also hold the defaults of the BullMQ queue object that made it.
    opts = scheduler.run_opts or scheduler.opts
    text = scheduler.data_text if data is None or "ic" in scheduler.fields else data
    return _Run(scheduler.schedule, due, count, scheduler.name, text, opts, _stored_plan(opts))


def _remember(scheduler: Scheduler, job_id: str) -> dict[str, str]:
    ids = [job_id, *scheduler.remembered_runs][:REMEMBERED_RUNS]
    return {"ext.runs": jsontext.dump_text({"ids": ids})}


def advance_past(queue: QueueRef, run_id: str, data: str | None = None) -> Steps[None]:
    """Makes the run after this one, unless it is made already or the schedule ends here.

    `data` is that run's: BullMQ 5's old-style repeatables keep theirs nowhere else.
    """

    def decide(current: Scheduler | None, now: int) -> _Write | None:
        if not current or current.run_id != run_id or current.paused:
            return None
        if (due := current.following()) is None:
            return None
        run = _run_of(current, due, current.count + 1, data)
        return _Write({"advance": True}, _remember(current, run_id), run)

    if scheduler_id := run_id.removeprefix("repeat:").rpartition(":")[0]:
        if data is None:
            read = [("HGET", queue.key(run_id), "data")]
            (stored,) = yield Request(read, queue.base, keep_errors=True)
            data = stored if isinstance(stored, str) else None
        yield from _change(queue, scheduler_id, decide)


def keep_schedule_going(queue: QueueRef, run_id: str, data: str | None = None) -> Steps[None]:
    """As advance_past, for a worker, which a scheduler that cannot be read must not stop."""
    try:
        yield from advance_past(queue, run_id, data)
    except InvalidInput as error:
        # This run still takes place, and the console shows the scheduler as lost.
        extra = {"action": "schedule_lost", "queue": queue.name, "job_id": run_id}
        logger.error("The run after %s cannot be made: %s", run_id, error, extra=extra)


def _change_existing(
    queue: QueueRef, scheduler_id: str, decide: Callable[[Scheduler], _Write | None]
) -> Steps[Scheduler]:
    def decide_if_there(current: Scheduler | None, now: int) -> _Write | None:
        return decide(current) if current else None

    yield from _change(queue, scheduler_id, decide_if_there)
    return (yield from require_scheduler(queue, scheduler_id))


def remove_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[bool]:
    """Removes it with its pending run. False if there was none."""
    return bool((yield from _change(queue, scheduler_id, lambda s, _: _REMOVAL if s else None)))


def pause_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler]:
    """Withdraws the pending run and makes no more. The pause outlasts an upsert of ours."""

    def decide(current: Scheduler) -> _Write | None:
        # A last run that has started may be gone by the resume, which must not take it as unrun.
        fields = {
            "ext.paused": current.now,
            "ext.count": current.count + (current.health == "ended"),
        }
        return None if current.paused else _Write({"withdraw": True}, fields)

    return (yield from _change_existing(queue, scheduler_id, decide))


def _restart(current: Scheduler) -> _Write:
    order = {"unset": ["ext.paused"]}
    if current.run_state == "unknown":
        # The newest run was taken away unrun, so its number is still free.
        is_ahead = current.due > current.now
        due = current.due if is_ahead else current.schedule.after(current.due, current.now)
        count = current.count
        if current.limit and count > current.limit:
            due = None
    else:
        due, count = None if current.pending_job_id else current.following(), current.count + 1
    return _Write(order, run=None if due is None else _run_of(current, due, count))


def resume_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler]:
    """Goes on with the next slot. Those missed during the pause are not made up for."""
    return (
        yield from _change_existing(
            queue, scheduler_id, lambda s: _restart(s) if s.paused else None
        )
    )


def repair_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler]:
    """Makes the next run of a scheduler that has lost it. A healthy one is left alone."""

    def decide(current: Scheduler) -> _Write | None:
        return _restart(current) if current.health == "lost" else None

    return (yield from _change_existing(queue, scheduler_id, decide))


def run_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Job]:
    """Adds one extra job from the template, now. The schedule stays as it is."""
    scheduler = yield from require_scheduler(queue, scheduler_id)
    opts = {"attempts": 0, **scheduler.opts}
    plan = jsontext.dump_text(_stored_plan(opts))
    (job,) = yield from add_entries(
        queue, [(scheduler.name, scheduler.data_text, dump_opts(opts), plan)]
    )
    yield from _change(
        queue, scheduler_id, lambda s, _: _Write({}, _remember(s, job.id)) if s else None
    )
    return job
