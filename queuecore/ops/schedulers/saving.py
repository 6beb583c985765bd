"""Creating, replacing and editing schedulers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from queuecore.errors import Conflict, InvalidInput
from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.model.keys import Limits, QueueRef
from queuecore.model.names import check_text
from queuecore.model.options import SingleJobOptions, options_in
from queuecore.model.schedule import Schedule
from queuecore.model.stored_options import to_stored
from queuecore.model.times import Duration, Instant, check_zone
from queuecore.ops.inspect.reading import get_job
from queuecore.ops.produce.plans import dump_opts, plan_for
from queuecore.ops.schedulers.records import Scheduler, no_such_scheduler, require_scheduler
from queuecore.ops.schedulers.writes import Run, Write, change_scheduler, stored_plan
from queuecore.transport.scripts import LUA_BYTES
from queuecore.transport.steps import Steps

TIMING = ("pattern", "every", "tz", "start", "end", "limit", "offset")
_EDITABLE = (*TIMING, "immediately", "name", "data", "opts")
_REPLACED_FIELDS = ("pattern", "every", "tz", "startDate", "endDate", "limit", "data", "opts")
_OWN_OPTIONS = (*(one.key for one in options_in(SingleJobOptions).values()), "parent", "timestamp")


@dataclass(frozen=True, slots=True)
class Definition:
    """All that a scheduler is to be, checked."""

    schedule: Schedule
    name: str
    data: str
    opts: Mapping[str, Any]
    plan: Mapping[str, Any]
    immediately: bool = False

    @classmethod
    def build(
        cls,
        scheduler_id: str,
        limits: Limits,
        /,
        immediately: bool = False,
        name: str | None = None,
        data: Any = None,
        **options: Any,
    ) -> "Definition":
        """From the arguments of `upsert_job_scheduler`. Needs no Redis."""
        timing = {key: options.pop(key) for key in TIMING if key in options}
        schedule = Schedule.build(**timing, seed=check_text(scheduler_id, "A scheduler id"))
        _check_immediately(immediately, schedule.start)
        name, text = _job_name(scheduler_id, name), _data_text(data, limits)
        return cls(schedule, name, text, *_template_options(options), immediately)

    def fields(self, due: int) -> dict[str, Any]:
        template = {"data": self.data, "opts": dump_opts(self.opts)}
        filled = {key: text for key, text in template.items() if text != "{}"}
        return {"name": self.name, **self.schedule.stored(due), **filled}


def _check_immediately(immediately: bool, start: int | None) -> None:
    if immediately and start is not None:
        raise InvalidInput("Give either immediately or a start, not both.")


def _job_name(scheduler_id: str, name: str | None) -> str:
    return check_text(scheduler_id if name is None else name, "A job name", empty=True)


def _data_text(data: Any, limits: Limits) -> str:
    limits = Limits(min(LUA_BYTES, limits.data_bytes), limits.nesting)
    return "{}" if data is None else jsontext.dump_text(data, "A scheduler's data", limits)


def _template_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    stored = to_stored(**{name: value for name, value in options.items() if name != "overlap"})
    given = stored.pop("overlap", None)  # Forms, REST and edits have it among the `opts`.
    if (overlap := options.get("overlap") or given) not in (None, "allow", "skip"):
        raise InvalidInput(f"overlap must be 'allow' or 'skip', not {overlap!r:.40}.")
    if overlap == "skip":
        stored["overlap"] = overlap
    if any(key in stored for key in _OWN_OPTIONS):
        raise InvalidInput(
            "A scheduler's runs cannot have an id, a delay, a parent or deduplication."
        )
    if not stored["attempts"]:
        del stored["attempts"]
    dump_opts(stored)  # Refuses what cannot be stored.
    return stored, plan_for(stored, options)


def saving(definition: Definition, current: Scheduler | None, now: int, count: int) -> Write:
    """Stores the definition, with its next run numbered `count`. With no run left, it is ended."""
    extras = None
    if current and current.is_repeatable:
        definition, extras = _as_repeatable(definition, current)
    schedule = definition.schedule
    endless = replace(schedule, end=None)
    if definition.immediately and schedule.pattern:
        due: int | None = now
    else:
        due = current.next_slot(endless) if current else endless.first(now)
    if due is None:
        raise InvalidInput("The schedule has no run before the end of the calendar.")
    is_ended = schedule.within_end(due) is None or count > (schedule.limit or count)
    fields = {**definition.fields(due), "ext.savedOn": now}
    if current and extras is not None:
        fields |= {"ext.repeat": jsontext.dump_text(extras), "ext.runPrefix": current.run_prefix}
    else:
        fields["ic"] = (current and current.iterations) or 1
    idle = is_ended or bool(current and current.paused)
    template = (definition.name, definition.data, definition.opts, definition.plan)
    run = Run(schedule, due, count, *template, extras)
    return Write({"withdraw": True, "unset": _REPLACED_FIELDS, "idle": idle}, fields, run)


def _as_repeatable(definition: Definition, current: Scheduler) -> tuple[Definition, dict[str, Any]]:
    """BullMQ's workers look an old-style repeatable up by its `key`, or else by its settings."""
    new, old, extras = definition.schedule, current.schedule, current.repeat_extras
    if current.run_prefix == f"repeat:{current.id}":
        if not new.has_slots_of(old):
            extras.pop("offset", None)
        return definition, extras | {"key": current.id}
    kept = replace(old, start=new.start, limit=new.limit)
    if definition.name != current.name or new.end != old.end or not new.has_slots_of(kept):
        raise InvalidInput(
            "BullMQ 5.7 finds this repeatable by its name, timing, zone and end, so changing "
            "them would stop it. Create a new scheduler, and delete this one."
        )
    return replace(definition, schedule=kept), extras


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
    timing = dict(zip(TIMING, (pattern, every, tz, start, end, limit, offset), strict=True))
    definition = Definition.build(
        scheduler_id, queue.limits, immediately, name, data, **timing, **options
    )

    def decide(current: Scheduler | None, now: int) -> Write:
        check_zone(tz or "UTC", current.tz if current else None)
        if definition.schedule.within_end(now) is None:
            raise InvalidInput("The end of the schedule is in the past.")
        return saving(definition, current, now, count=1)

    write = yield from change_scheduler(queue, scheduler_id, decide)
    if not write or not write.run_id:
        return None
    fields = {"name": definition.name, "data": definition.data, "rjk": scheduler_id}
    job = yield from get_job(queue, write.run_id)
    return job or Job(queue.name, write.run_id, fields, "unknown")


def edit_job_scheduler(
    queue: QueueRef, scheduler_id: str, /, version: str | None = None, **changes: Any
) -> Steps[Scheduler]:
    """Changes only what is given, and None empties it. Past runs still count towards `limit`.

    `changes` are arguments of `upsert_job_scheduler`, with the job options as `opts`.

    Raises:
        Conflict: `version` is given, and is no longer the scheduler's.
    """
    if unknown := changes.keys() - set(_EDITABLE):
        raise InvalidInput(f"An edit takes {', '.join(_EDITABLE)}, not {min(unknown)!r:.40}.")

    def decide(current: Scheduler | None, now: int) -> Write:
        if version is not None and (current is None or current.version != version):
            raise changed_meanwhile(scheduler_id, current)
        if current is None:
            raise no_such_scheduler(queue.name, scheduler_id)
        return saving(_edited(current, changes, queue.limits), current, now, current.next_count)

    yield from change_scheduler(queue, scheduler_id, decide)
    return (yield from require_scheduler(queue, scheduler_id))


def changed_meanwhile(scheduler_id: str, current: Scheduler | None) -> Conflict:
    happened = "changed" if current else "deleted"
    return Conflict(
        f"The scheduler {scheduler_id} has been {happened} since you read it, so nothing was "
        "saved. Read it again, and repeat your edit."
    )


def _edited(current: Scheduler, changes: Mapping[str, Any], limits: Limits) -> Definition:
    schedule = current.schedule.edited(**{key: changes[key] for key in TIMING if key in changes})
    if changes.get("tz"):
        check_zone(changes["tz"], current.tz)
    immediately = bool(changes.get("immediately"))
    _check_immediately(immediately, schedule.start if (schedule.start or 0) > current.now else None)
    name = _job_name(current.id, changes.get("name", current.name))
    data = _data_text(changes["data"], limits) if "data" in changes else current.data_text
    opts, plan = current.opts, stored_plan(current.opts)
    if "opts" in changes:
        opts, plan = _template_options({"opts": changes["opts"]})
    return Definition(schedule, name, data, opts, plan, immediately)
