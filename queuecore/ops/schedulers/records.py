"""Reading schedulers, and judging whether each is still alive."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from queuecore.errors import InvalidInput, SchedulerNotFound
from queuecore.model import jsontext
from queuecore.model.integers import stored_number, whole
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_text
from queuecore.model.schedule import Schedule
from queuecore.model.states import UNFINISHED
from queuecore.model.times import duration_of, from_ms
from queuecore.ops.inspect.listing import resolve_range
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.schedulers import repeatables
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command, pairs

SCHEDULERS = Script("schedulers")
SLICE_SCHEDULERS = 200
OVERDUE_MS = 60_000


@dataclass(slots=True)
class Scheduler:
    """A scheduler as it was when it was read: its settings, its next run and its health."""

    queue: str
    id: str
    # Its hash, and over that the `inherited` fields, which only its newest run holds.
    fields: dict[str, str]
    inherited: dict[str, str]
    # Changes with any field of the hash, so that a write can tell that it is not stale.
    stamp: str
    schedule: Schedule
    # The newest run: its due time in ms, its state and its stored options.
    due: int
    run_id: str
    run_state: str
    run_opts: dict[str, Any]
    # Redis's time when this was read.
    now: int

    @property
    def name(self) -> str:
        return self.fields.get("name", self.id)

    @property
    def pattern(self) -> str | None:
        return self.schedule.pattern

    @property
    def every(self) -> timedelta | None:
        return duration_of(self.schedule.every) if self.schedule.every else None

    @property
    def tz(self) -> str | None:
        return self.schedule.tz

    @property
    def start(self) -> datetime | None:
        return None if self.schedule.start is None else from_ms(self.schedule.start)

    @property
    def end(self) -> datetime | None:
        return None if self.schedule.end is None else from_ms(self.schedule.end)

    @property
    def limit(self) -> int | None:
        return self.schedule.limit

    @property
    def offset(self) -> timedelta | None:
        return None if self.schedule.offset is None else duration_of(self.schedule.offset)

    @property
    def iterations(self) -> int:
        return stored_number(self.fields.get("ic")) or 0

    @property
    def data_text(self) -> str:
        return self.fields.get("data", "{}")

    @property
    def opts(self) -> dict[str, Any]:
        return jsontext.load_object(self.fields.get("opts"))

    @property
    def paused(self) -> bool:
        return "ext.paused" in self.fields

    @property
    def version(self) -> str:
        """Changes with each save and with its settings, but not with a run or a pause.

        It is a plain digest of the data, so do not show it to someone who may not read that.
        """
        opts = {name: value for name, value in self.opts.items() if name != "tm"}  # A run's trace.
        timing = self.schedule.stored(0)
        parts = [self.name, timing, self.data_text, opts, self.fields.get("ext.savedOn")]
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def declaration(self) -> dict[str, Any]:
        """Where in code it is declared, as declared.py records it. Else empty."""
        return jsontext.load_object(self.fields.get("ext.declared"))

    @property
    def overrides_declaration(self) -> bool:
        """Whether it has been saved in some other way since its declaration was stored."""
        saved = self.declaration.get("saved")
        return saved is not None and str(saved) != self.fields.get("ext.savedOn")

    @property
    def is_repeatable(self) -> bool:
        """Whether it is of the old style, made by BullMQ 5's `add` with `repeat`."""
        return "ic" not in self.fields

    @property
    def run_prefix(self) -> str:
        """What the ids of its runs have before their time."""
        return self.run_id.rpartition(":")[0]

    @property
    def repeat_extras(self) -> dict[str, Any]:
        """Options that BullMQ needs back in each run of an old-style repeatable."""
        return jsontext.load_object(self.fields.get("ext.repeat")) if self.is_repeatable else {}

    @property
    def lag(self) -> int:
        """How long after its slot a run is due."""
        return repeatables.lag(self.repeat_extras, self.schedule.every)

    @property
    def count(self) -> int:
        """The newest run's number since the last upsert, which `limit` bounds."""
        repeat = self.run_opts.get("repeat")
        counted = stored_number(repeat.get("count")) if isinstance(repeat, dict) else None
        if counted:
            return counted
        if not (ours := stored_number(self.fields.get("ext.count"))):
            return self.iterations
        # BullMQ's workers count their runs only in `ic`.
        base = stored_number(self.fields.get("ext.countBase"))
        return ours if base is None else max(ours, self.iterations - base)

    @property
    def pending_job_id(self) -> str | None:
        return self.run_id if self.run_state in UNFINISHED and self.run_state != "active" else None

    @property
    def next_run_at(self) -> datetime | None:
        return from_ms(self.due + self.lag) if self.pending_job_id else None

    @property
    def remembered_runs(self) -> list[str]:
        """Ids of the latest runs that we started, newest first."""
        runs = jsontext.load_object(self.fields.get("ext.runs")).get("ids")
        return [str(run) for run in runs] if isinstance(runs, list) else []

    def following(self) -> int | None:
        """When the run after the newest is due, or None if the schedule ends with the newest."""
        if self.limit and self.count >= self.limit:
            return None
        return self.schedule.after(self.due, self.now - self.lag)

    @property
    def newest_has_started(self) -> bool:
        """False if that run is yet to come, or was taken away unrun so that its number is free."""
        if self.run_state != "unknown":
            return not self.pending_job_id
        is_withdrawn = self.paused or self.fields.get("ext.unrun") == str(self.due)
        return not is_withdrawn and self.health == "ended"

    @property
    def next_count(self) -> int:
        return self.count + self.newest_has_started

    def next_slot(self, schedule: Schedule) -> int | None:
        """When the next run would be due by `schedule`, its own or one to be saved.

        A save must neither shift an interval nor drop a run that is due.
        """
        if not schedule.has_slots_of(self.schedule):
            return schedule.first(self.now)
        now = self.now - self.lag
        if self.pending_job_id or (self.due > now and not self.newest_has_started):
            return schedule.within_end(self.due)
        return schedule.after(self.due, now)

    def coming_runs(self, schedule: Schedule, count: int) -> list[datetime]:
        if schedule.limit:
            count = min(count, schedule.limit - self.next_count + 1)
        slots = schedule.slots_from(self.next_slot(schedule), count, self.now - self.lag)
        return [slot + duration_of(self.lag) for slot in slots]

    @property
    def problem(self) -> str | None:
        """Why our workers cannot make the next run, if they cannot."""
        try:
            self.following()
        except InvalidInput as error:
            cause = str(error)
        else:
            return None
        try:
            self.schedule.cron  # noqa: B018  It raises if the pattern is the cause.
        except InvalidInput:
            rule = f"{self.pattern!r:.100} is not cron" if self.pattern else "It has no pattern"
            cause = f"{rule}, so it needs a BullMQ worker with its custom repeatStrategy."
        return f"Queuedeck cannot compute its next run. {cause}"

    @property
    def health(self) -> str:
        """ "ok", "paused", "ended", "overdue" (no worker takes it) or "lost" (no next run)."""
        if self.paused:
            return "paused"
        if self.pending_job_id:
            return "overdue" if self.now - self.due - self.lag > OVERDUE_MS else "ok"
        try:
            if self.following() is None:
                return "ended"
        except InvalidInput:
            return "lost"
        # The worker that has just claimed the newest run is about to make the next.
        return "ok" if self.run_state == "active" else "lost"


def read_schedulers(
    queue: QueueRef, ids: Sequence[str]
) -> Steps[tuple[int, list[Scheduler | None]]]:
    """Redis's time, and each scheduler or None."""
    found: list[Scheduler | None] = []
    now = 0
    while len(found) < len(ids):
        part = ids[len(found) : len(found) + SLICE_SCHEDULERS]
        asked = (text for one in part for text in (one, repeatables.likely_run_prefix(one)))
        now, rows = yield from SCHEDULERS(queue, *asked)
        for scheduler_id, row in zip(part, rows, strict=False):
            found.append(_from_row(queue, scheduler_id, row, now) if row else None)
    return now, found


def _from_row(queue: QueueRef, scheduler_id: str, row: list[Any], now: int) -> Scheduler:
    due, flat, stamp, run_id, run_state, run_flat = row
    stored, run = pairs(flat), pairs(run_flat)
    run_opts = jsontext.load_object(run.get("opts"))
    inherited = repeatables.inherited_fields(scheduler_id, stored, run_id, run, run_opts)
    fields = stored | inherited
    return Scheduler(
        queue=queue.name,
        id=scheduler_id,
        fields=fields,
        inherited=inherited,
        stamp=stamp,
        schedule=Schedule.parse(fields, scheduler_id),
        due=int(due),
        run_id=run_id,
        run_state=run_state,
        run_opts=run_opts,
        now=now,
    )


def get_job_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler | None]:
    return (yield from read_schedulers(queue, [check_text(scheduler_id, "A scheduler id")]))[1][0]


def no_such_scheduler(queue: str, scheduler_id: str) -> SchedulerNotFound:
    return SchedulerNotFound(f"There is no scheduler {scheduler_id!r} in queue {queue!r}.")


def require_scheduler(queue: QueueRef, scheduler_id: str) -> Steps[Scheduler]:
    if (scheduler := (yield from get_job_scheduler(queue, scheduler_id))) is None:
        raise no_such_scheduler(queue.name, scheduler_id)
    return scheduler


def get_job_schedulers_count(queue: QueueRef) -> Steps[int]:
    return int((yield from command(queue, "ZCARD", queue.key("repeat"))))


def get_job_schedulers(
    queue: QueueRef, start: int = 0, end: int = -1, ascending: bool = False
) -> Steps[list[Scheduler]]:
    """An inclusive range of them, by their next run, latest first by default."""
    first, stop = resolve_range(queue, start, end, (yield from get_job_schedulers_count(queue)))
    if first == stop:
        return []
    name = "ZRANGE" if ascending else "ZREVRANGE"
    ids = yield from command(queue, name, queue.key("repeat"), first, stop - 1)
    return [scheduler for scheduler in (yield from read_schedulers(queue, ids))[1] if scheduler]


def all_job_schedulers(queue: QueueRef) -> Steps[list[Scheduler]]:
    """Page by page, so there may be more of them than one listing allows."""
    size = queue.limits.page_rows
    found: dict[str, Scheduler] = {}
    for start in range(0, (yield from get_job_schedulers_count(queue)), size):
        for scheduler in (yield from get_job_schedulers(queue, start, start + size - 1)):
            found[scheduler.id] = scheduler
    return list(found.values())


def next_runs(queue: QueueRef, scheduler_id: str, count: int = 5) -> Steps[list[datetime]]:
    """The coming runs. For a paused scheduler, those that resuming now would give."""
    count = whole(count, "count", 1, queue.limits.page_rows)
    scheduler = yield from require_scheduler(queue, scheduler_id)
    return scheduler.coming_runs(scheduler.schedule, count)


def recent_runs(queue: QueueRef, scheduler_id: str, count: int = 10) -> Steps[list[Job]]:
    """The latest runs that are still stored, newest first, without their large fields."""
    count = whole(count, "count", 1, 100)
    scheduler = yield from require_scheduler(queue, scheduler_id)
    try:
        slots = [scheduler.due, *scheduler.schedule.slots_before(scheduler.due, 2 * count)]
    except InvalidInput:
        slots = [scheduler.due]
    ids = {*scheduler.remembered_runs, *(f"{scheduler.run_prefix}:{slot}" for slot in slots)}
    jobs = yield from read_jobs(queue, list(ids - {scheduler.pending_job_id or ""}), 16384)
    runs = [job for job in jobs if job and not job.problem]
    runs.sort(key=lambda job: job.started_at or job.created_at or from_ms(0), reverse=True)
    return runs[:count]
