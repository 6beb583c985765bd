"""Looking over a queue's schedulers, of which there may be tens of thousands."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.integers import stored_number
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.times import from_ms
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.schedulers.records import OVERDUE_MS, Scheduler, read_schedulers
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Request, Steps

IDS = Script("scheduler_ids")
HEALTH = Script("scheduler_health")
SLICE_IDS = 25_000
SLICE_HASHES = 2500  # Where each scheduler's hash is read.


class LastRun(NamedTuple):
    at: datetime
    state: str  # "unknown" if it has been deleted, and nothing recorded how it ended.
    job: Job | None


def scheduler_ids(
    queue: QueueRef, total: int, after: str, count: int, text: str
) -> Steps[list[str]]:
    """The next ids in order, of `total`. Only some of those that lack the `text` are left out."""
    wanted = text.casefold()
    length = SLICE_HASHES if wanted else SLICE_IDS
    best: list[str] = []
    for first in range(0, total, length):
        best = yield from IDS(queue, first, length, count, after, wanted, *best)
    return best


def count_by_health(queue: QueueRef, total: int) -> Steps[Counter[str]]:
    """Only the schedulers that have no pending run are read."""
    ranks = range(0, total, SLICE_HASHES)
    calls = [HEALTH.command(queue, first, SLICE_HASHES, OVERDUE_MS) for first in ranks]
    tally, rest = Counter[str](), set()
    for on_time, paused, overdue, ids in (yield Request(calls, queue.base)) if calls else ():
        tally.update(ok=on_time, paused=paused, overdue=overdue)
        rest.update(ids)
    _, schedulers = yield from read_schedulers(queue, [*rest])
    return tally + Counter(scheduler.health for scheduler in schedulers if scheduler)


def last_runs(
    queue: QueueRef, schedulers: Sequence[Scheduler], field_bytes: int
) -> Steps[list[LastRun | None]]:
    """Of each scheduler, the latest run other than the pending one."""
    candidates = [_latest_ids(scheduler) for scheduler in schedulers]
    ids = [run_id for some in candidates for run_id in some]
    found = yield from read_jobs(queue, ids, field_bytes, "completed")
    stored = {job.id: job for job in found if job and not job.problem}
    return [
        max(_runs(scheduler, some, stored), key=lambda run: run.at, default=None)
        for scheduler, some in zip(schedulers, candidates, strict=True)
    ]


def _latest_ids(scheduler: Scheduler) -> set[str]:
    """BullMQ's workers do not note their runs, so those are found by their time."""
    ids = {scheduler.run_id, *scheduler.remembered_runs[:1]}
    with suppress(InvalidInput):
        slots = scheduler.schedule.slots_before(scheduler.due, 1) if scheduler.count > 1 else ()
        ids.update(f"{scheduler.run_prefix}:{slot}" for slot in slots)
    return ids - {scheduler.pending_job_id or ""}


def _runs(scheduler: Scheduler, ids: set[str], stored: dict[str, Job]) -> list[LastRun]:
    runs = []
    for job in filter(None, map(stored.get, ids)):
        if at := job.finished_at or job.started_at or job.created_at:
            runs.append(LastRun(at, job.state or "unknown", job))
    deleted = jsontext.load_object(scheduler.fields.get("ext.deletedRun"))
    if ended := stored_number(deleted.get("at")):
        runs.append(LastRun(from_ms(ended), str(deleted.get("state")), None))
    for run_id in scheduler.remembered_runs[:1]:
        due = stored_number(run_id.rpartition(":")[2]) if ":" in run_id else None
        if due and run_id not in stored and run_id != deleted.get("id"):
            runs.append(LastRun(from_ms(min(due, scheduler.now)), "unknown", None))
    return runs
