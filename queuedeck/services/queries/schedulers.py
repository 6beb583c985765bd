"""Schedulers, with their health and their last runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice

from django.utils.crypto import salted_hmac

from queuecore import Connection, RawJson, ops
from queuecore.errors import InvalidInput
from queuecore.model.jsonspans import is_json
from queuecore.model.names import escape_surrogates
from queuecore.model.stored_options import long_names
from queuecore.ops.inspect.status import queue_statuses
from queuecore.ops.schedulers.records import Scheduler, no_such_scheduler, read_schedulers
from queuecore.ops.schedulers.surveying import last_runs, scheduler_ids
from queuedeck import exactjson
from queuedeck.auth.access import Caller
from queuedeck.connections import get_queue, join_name, split_name
from queuedeck.services.catalogue import offered
from queuedeck.services.masking import template_mask
from queuedeck.services.queries.listing import Listing, page_rows, read_cursor, write_cursor
from queuedeck.services.queries.schedule_preview import RUNS_AHEAD, describe_schedule
from queuedeck.services.queries.scope import gather, open_queue
from queuedeck.services.queries.summaries import FIELD_BYTES, JobSummary, summarize

MAX_READ = 2000
STATUSES = {
    "ok": "On time",
    "failed": "Last run failed",
    "overdue": "Overdue",
    "lost": "Next run lost",
    "paused": "Paused",
    "ended": "Ended",
}


@dataclass(frozen=True)
class LastRun:
    at: datetime  # When it ended, or else when it began.
    outcome: str  # A job's state, or "unknown" if the run was deleted without a record of that.
    job_id: str | None = None  # None if it is no longer stored.
    error: str | None = None


@dataclass(frozen=True)
class SchedulerView:
    queue: str
    id: str
    name: str
    pattern: str | None
    every: timedelta | None
    tz: str | None
    start: datetime | None
    end: datetime | None
    limit: int | None
    iterations: int
    next_run_at: datetime | None
    pending_job_id: str | None
    last_run: LastRun | None
    description: str
    data: RawJson | None  # None if it is not valid JSON.
    opts: RawJson | None
    masked: bool
    paused: bool
    health: str  # "ok", "paused", "ended", "overdue" or "lost"
    problem: str | None  # Why our workers cannot make its next run.
    declared_in: str | None  # The module, if it is declared in code.
    # "stored", "edited" (since it was stored) or "dropped" (from the code, so it is about to go)
    declaration: str | None
    version: str  # To send back with an edit.
    actions: tuple[str, ...]
    # Only for one scheduler, not in lists:
    next_runs: list[datetime] = field(default_factory=list)
    recent_runs: list[JobSummary] = field(default_factory=list)


def list_schedulers(
    caller: Caller,
    queue: str | None = None,
    cursor: str | None = None,
    limit: int | None = None,
    q: str = "",
    status: str | None = None,
) -> Listing[SchedulerView]:
    """By queue and id, since each run moves a scheduler in Redis's own order.

    `q` is a part of the id or the job name. `status` is a health, or "failed" for the last run.
    """
    limit = page_rows(limit, 200)
    if status and status not in STATUSES:
        raise InvalidInput(f"status must be one of {', '.join(STATUSES)}.")
    at_queue, at_id = read_cursor(cursor, str, str) if cursor else ("", "")
    room = limit + 1

    def read(alias: str, connection: Connection, names: list[str]) -> Iterator[SchedulerView]:
        nonlocal room
        for own, counts in sorted(ops.run(connection, queue_statuses, names).items()):
            name = join_name(alias, own)
            if counts.schedulers and room and (alias, own) >= split_name(at_queue):
                after = at_id if name == at_queue else ""
                views = _matching(caller, name, counts.schedulers, after, room, q.strip(), status)
                for view in islice(views, room):
                    room -= 1
                    yield view

    found = gather(caller, queue, read)
    rows = found.items[:limit]
    following = write_cursor(rows[-1].queue, rows[-1].id) if len(found.items) > limit else None
    return Listing(rows, following, found.problems, found.discovering)


def _matching(
    caller: Caller, name: str, total: int, after: str, count: int, q: str, status: str | None
) -> Iterator[SchedulerView]:
    queue = get_queue(name)
    while True:
        count = min(count, MAX_READ)
        ids = ops.run(queue, scheduler_ids, total, after, count, q)
        wanted = [
            scheduler
            for scheduler in ops.run(queue, read_schedulers, [*dict.fromkeys(ids)])[1]
            if scheduler
            and any(q.casefold() in text.casefold() for text in (scheduler.id, scheduler.name))
            and (not status or status in ("failed", scheduler.health))
        ]
        for scheduler, last in zip(wanted, _last_runs(caller, name, wanted), strict=True):
            if status != "failed" or last and last.outcome == "failed":
                yield _view(caller, name, scheduler, last)
        if len(ids) < count:
            return
        after, count = ids[-1], 4 * count


def _last_runs(
    caller: Caller, queue: str, schedulers: Sequence[Scheduler]
) -> Iterator[LastRun | None]:
    for run in ops.run(get_queue(queue), last_runs, schedulers, FIELD_BYTES):
        if run is None or run.job is None:
            yield run and LastRun(run.at, run.state)
        elif shown := summarize(caller, queue, [run.job]):
            error = shown[0].error if run.state != "completed" else None
            yield LastRun(run.at, run.state, run.job.id, error)
        else:
            yield None


def open_scheduler(caller: Caller, queue: str, scheduler_id: str) -> Scheduler:
    """The scheduler as Redis holds it, unmasked."""
    scheduler = open_queue(caller, queue).get_job_scheduler(scheduler_id)
    if scheduler is None:
        raise no_such_scheduler(queue, scheduler_id)
    return scheduler


def get_scheduler(
    caller: Caller, queue: str, scheduler_id: str, reveal: bool = False, runs: int | None = None
) -> SchedulerView:
    """Only the audited action `reveal_scheduler` may pass `reveal`."""
    scheduler = open_scheduler(caller, queue, scheduler_id)
    [last] = _last_runs(caller, queue, [scheduler])
    view = _view(caller, queue, scheduler, last, reveal)
    opened, runs = get_queue(queue), page_rows(runs, RUNS_AHEAD)
    try:
        next_runs = opened.next_runs(scheduler_id, runs)
    except InvalidInput:
        next_runs = []  # Its description says that the schedule cannot be read.
    recent = summarize(caller, queue, opened.recent_runs(scheduler_id))
    return replace(view, next_runs=next_runs, recent_runs=recent)


def public_version(queue: str, scheduler: Scheduler) -> str:
    """Keyed, or whoever may not see a masked value could test guesses against it."""
    what = ascii((queue, scheduler.id, scheduler.version))
    return salted_hmac("queuedeck.scheduler", what, algorithm="sha256").hexdigest()[:24]


def _declaration(scheduler: Scheduler) -> str | None:
    if not scheduler.declaration:
        return None
    if "missed" in scheduler.declaration:
        return "dropped"
    return "edited" if scheduler.overrides_declaration else "stored"


def _view(
    caller: Caller, queue: str, scheduler: Scheduler, last_run: LastRun | None, reveal: bool = False
) -> SchedulerView:
    stored = [scheduler.data_text, exactjson.render(long_names(scheduler.opts))]
    mask = template_mask(queue, scheduler.name, stored[0], stored[1], reveal)
    texts = [mask.data or "", mask.opts or ""]
    data, opts = (RawJson(escape_surrogates(t)) if is_json(t) else None for t in texts)
    health, problem = scheduler.health, scheduler.problem
    actions = offered(caller, "scheduler", queue, health)
    return SchedulerView(
        queue=queue,
        id=scheduler.id,
        name=scheduler.name,
        pattern=scheduler.pattern,
        every=scheduler.every,
        tz=scheduler.tz,
        start=scheduler.start,
        end=scheduler.end,
        limit=scheduler.limit,
        iterations=scheduler.iterations or scheduler.count,
        next_run_at=scheduler.next_run_at,
        pending_job_id=scheduler.pending_job_id,
        last_run=last_run,
        description=describe_schedule(scheduler.schedule),
        data=data,
        opts=opts,
        masked=texts != stored,
        paused=scheduler.paused,
        health=health,
        problem=problem,
        declared_in=scheduler.declaration.get("module"),
        declaration=_declaration(scheduler),
        version=public_version(queue, scheduler),
        actions=tuple(name for name in actions if not (problem and name == "repair_scheduler")),
    )
