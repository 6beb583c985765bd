"""A queue's events, and waiting for a job's result. Waits are short and few."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from queuecore import Job, Queue, RawJson, State, ops
from queuecore.errors import (
    InvalidInput,
    JobFailed,
    JobNotFound,
    LimitExceeded,
    UnreadableJob,
    WaitTimeout,
)
from queuecore.model.jsonspans import is_json
from queuecore.model.states import FINISHED
from queuecore.ops.inspect.events import Event, last_event_id
from queuecore.ops.inspect.events import read_events as read_stream
from queuecore.ops.inspect.reading import read_jobs
from queuedeck import exactjson
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import get_queue
from queuedeck.services.masking import JobMask
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.matching import valid_id
from queuedeck.services.queries.scope import open_job, open_queue
from queuedeck.services.queries.summaries import FIELD_BYTES, safe_text

MAX_WAIT = timedelta(seconds=30)
# A wait holds one of the server's threads, and the console needs the others.
MAX_WAITERS = 8
_waiters = threading.BoundedSemaphore(MAX_WAITERS)
# The fields of an event that never hold a job's data.
HARMLESS = ("prev", "name", "delay", "count", "attemptsMade", "deduplicatedJobId")


@dataclass(frozen=True)
class EventView:
    id: str
    event: str
    at: datetime
    job_id: str | None
    fields: dict[str, str]
    # These three are None unless the job's secrets are known, so that they can be scrubbed.
    result: RawJson | None = None
    progress: RawJson | None = None
    error: str | None = None


@dataclass(frozen=True)
class Events:
    items: list[EventView]
    last_id: str  # Read on from here. Hidden events may lie between the last item and this.


@dataclass(frozen=True)
class Outcome:
    queue: str
    id: str
    state: str
    finished: bool
    result: RawJson | None
    error: str | None


def read_events(
    caller: Caller,
    queue: str,
    after: str = "0",
    limit: int | None = None,
    wait: timedelta = timedelta(),
) -> Events:
    """Oldest first. `after` is an event's id, "0" for the oldest kept, or "now"."""
    limit = page_rows(limit, 100)
    opened = open_queue(caller, queue)
    if after == "now":
        after = ops.run(opened, last_event_id)
    with _turn(wait) as allowed:
        events = ops.run(opened, read_stream, after, limit, allowed)
    jobs = _jobs_of(caller, opened, events)
    views = []
    for event in events:
        job = jobs.get(event.job_id or "")
        if job and job.created_at and job.created_at > event.time + timedelta(seconds=1):
            job = None  # A later job has taken its id.
        if event.job_id and caller.is_hooked and not (job and caller.sees(queue, job)):
            continue
        views.append(_view(caller, queue, event, job))
    return Events(views, events[-1].id if events else after)


def job_outcome(caller: Caller, queue: str, job_id: str, wait: timedelta = timedelta()) -> Outcome:
    """How the job stands once it has finished, or once the wait is over."""
    with _turn(wait) as allowed:
        job = open_job(caller, queue, job_id)
        if allowed and job.state not in FINISHED:
            job = _awaited(caller, queue, job, allowed)
    mask = JobMask(queue, job)
    error = job.error if job.state in ("failed", "cancelled") else None
    return Outcome(
        queue=queue,
        id=job.id,
        state=job.state or "unknown",
        finished=job.state in FINISHED,
        result=_json(mask.result) if job.state == "completed" else None,
        error=error and safe_text(caller, queue, mask, error),
    )


@contextmanager
def _turn(wait: timedelta) -> Iterator[timedelta]:
    """How long this call may wait. With too many waiting, it answers at once."""
    if wait > MAX_WAIT:
        raise LimitExceeded(f"A request waits at most {MAX_WAIT.seconds * 1000:,} ms.")
    if not wait or not _waiters.acquire(blocking=False):
        yield timedelta()
        return
    try:
        yield wait
    finally:
        _waiters.release()


def _awaited(caller: Caller, queue: str, job: Job, wait: timedelta) -> Job:
    opened = get_queue(queue)
    ending: tuple[State, dict[str, str]] | None = None
    try:
        result = opened.wait_for_result(job.id, wait)
        ending = "completed", {"returnvalue": exactjson.render(result)}
    except (WaitTimeout, UnreadableJob, InvalidInput):
        pass  # The job itself says how it stands.
    except JobFailed as failure:
        ending = "failed", {"failedReason": str(failure).removeprefix(f"Job {job.id} failed: ")}
    try:
        return open_job(caller, queue, job.id)
    except JobNotFound:
        if ending is None:
            raise
    # It was removed as it finished. What was read before the wait still has its secrets.
    ended = Job(job.queue, job.id, job.fields | ending[1], ending[0])
    caller.require(Permission.VIEW, queue, ended)
    return ended


def _jobs_of(caller: Caller, queue: Queue, events: list[Event]) -> dict[str, Job]:
    needed = (
        event.job_id
        for event in events
        if caller.is_hooked or event.name in ("completed", "failed", "progress")
    )
    ids = [job_id for job_id in dict.fromkeys(needed) if job_id and valid_id(job_id)]
    jobs = ops.run(queue, read_jobs, ids, field_bytes=None if caller.is_hooked else FIELD_BYTES)
    return {job.id: job for job in jobs if job}


def _view(caller: Caller, queue: str, event: Event, job: Job | None) -> EventView:
    told = event.fields
    head = event.id, event.name, event.time, event.job_id
    harmless = {name: told[name] for name in HARMLESS if name in told}
    if job is None or job.omitted.keys() - {"stacktrace", "failedReason"}:
        return EventView(*head, harmless)
    then = {"returnvalue": told.get("returnvalue"), "progress": told.get("data")}
    fields = job.fields | {name: text for name, text in then.items() if text}
    mask = JobMask(queue, Job(job.queue, job.id, fields, job.state))
    error = told.get("failedReason")
    return EventView(
        *head,
        harmless,
        result=_json(mask.result) if then["returnvalue"] else None,
        progress=_json(mask.progress) if then["progress"] else None,
        error=error and safe_text(caller, queue, mask, error),
    )


def _json(text: str | None) -> RawJson | None:
    return RawJson(text) if text and is_json(text) else None
