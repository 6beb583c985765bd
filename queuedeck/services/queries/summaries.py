"""A job as a row of a list: small, whatever the size of its data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from queuecore import Job, WaitingFor, ops
from queuecore.model.jsontext import byte_size
from queuecore.model.names import escape_surrogates
from queuecore.ops.inspect.reading import read_jobs
from queuedeck.auth.access import Caller
from queuedeck.connections import get_queue, sibling_name
from queuedeck.services.catalogue import offered
from queuedeck.services.masking import JobMask

FIELD_BYTES = 16 * 1024  # Lists leave larger fields in Redis.
REREAD_BYTES = 4 * 1024 * 1024  # What one list may fetch after all, to show errors safely.
PREVIEW_LENGTH = 160
ERROR_LENGTH = 300
WITHHELD = "This job is large. Open it to see its error."
PERCENT = re.compile(r"[0-9]{1,3}(\.[0-9]+)?")
# A line with no match is passed over whole, or each "child" in it would be tried in turn.
FAILED_CHILD = re.compile(r"\bchild (?:(.+) failed|.*)")


@dataclass(frozen=True)
class JobSummary:
    queue: str
    id: str
    name: str
    state: str
    created_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    run_at: datetime | None
    priority: int
    attempts: int
    attempts_made: int
    progress: float | None  # Only if it is a percentage.
    worker: str | None
    error: str | None
    preview: str
    data_bytes: int
    scheduler_id: str | None
    group: str | None
    held_reason: str | None  # Why its group or its paused name keeps it from starting.
    waiting_for: WaitingFor | None
    note: str | None
    problem: str | None
    actions: tuple[str, ...]

    @property
    def listed_time(self) -> datetime | None:
        """The one of its times that says most in its state."""
        in_state = {"delayed": self.run_at, "active": self.started_at}.get(self.state)
        return in_state or self.finished_at or self.created_at

    @property
    def attempts_begun(self) -> int:
        return self.attempts_made + (self.state == "active")

    @property
    def attempt_limit(self) -> int | None:
        """None if the job states none, or if a retry by an operator has taken it past that."""
        return self.attempts if self.attempts >= max(self.attempts_begun, 1) else None


def summarize(caller: Caller, queue: str, jobs: Iterable[Job]) -> list[JobSummary]:
    """Rows for those of the queue's jobs that the caller may see."""
    jobs = _reread_large(caller, queue, list(jobs))
    return [summary_of(caller, queue, job) for job in jobs if caller.sees(queue, job)]


def summary_of(caller: Caller, queue: str, job: Job) -> JobSummary:
    values = summary_fields(caller, queue, job, JobMask(queue, job))
    values["error"] = values["error"] and shorten(values["error"], ERROR_LENGTH)
    return JobSummary(**values)


def summary_fields(caller: Caller, queue: str, job: Job, mask: JobMask) -> dict[str, Any]:
    state = job.state or "unknown"
    progress = job.fields.get("progress", "")
    is_percent = PERCENT.fullmatch(progress) and float(progress) <= 100
    error = WITHHELD if "failedReason" in job.omitted else job.error
    wait = job.waiting_for
    return {
        "queue": queue,
        "id": job.id,
        "name": shorten(job.name or "", ERROR_LENGTH),
        "state": state,
        "created_at": job.created_at,
        "started_at": job.started_at,
        "finished_at": job.finished_at,
        "run_at": None if wait and not wait.until else job.run_at,
        "priority": job.priority,
        "attempts": job.attempts,
        "attempts_made": job.attempts_made,
        "progress": float(progress) if is_percent else None,
        "worker": job.worker,
        "error": error and safe_text(caller, queue, mask, error),
        "preview": shorten(mask.data or "", PREVIEW_LENGTH),
        "data_bytes": job.omitted.get("data") or byte_size(job.fields.get("data", "")),
        "scheduler_id": job.scheduler_id,
        "group": job.group and escape_surrogates(job.group),
        "held_reason": job.held_reason and escape_surrogates(job.held_reason),
        "waiting_for": wait,
        "note": job.note and safe_text(caller, queue, mask, job.note),
        "problem": job.problem,
        "actions": offered(caller, "job", queue, state, job),
    }


def safe_text(caller: Caller, queue: str, mask: JobMask, text: str) -> str:
    """An error, trace or log line, without the job's secrets or the names of hidden queues."""
    if not mask.complete:
        return WITHHELD
    if caller.is_limited:
        text = FAILED_CHILD.sub(partial(_without_hidden_child, caller, queue), text)
    return escape_surrogates(mask.scrub(text))


def _without_hidden_child(caller: Caller, queue: str, match: re.Match[str]) -> str:
    return "a child failed" if match[1] and not sees_key(caller, queue, match[1]) else match[0]


def sees_key(caller: Caller, queue: str, key: str) -> bool:
    """Whether a key such as "bull:mail:17", named by a job of `queue`, is in a visible queue."""
    prefix = f"{get_queue(queue).prefix}:"
    if not key.startswith(prefix):
        return False
    return caller.sees(sibling_name(queue, key.removeprefix(prefix).partition(":")[0]))


def shorten(text: str, length: int) -> str:
    return escape_surrogates(text if len(text) <= length else f"{text[: length - 1]}…")


def _reread_large(caller: Caller, queue: str, jobs: list[Job]) -> list[Job]:
    """An error can be scrubbed only with the whole data at hand, and a hook may look at it."""
    wanted, budget = {}, REREAD_BYTES
    for index, job in enumerate(jobs):
        has_text = job.error or job.note or "failedReason" in job.omitted
        size = sum(job.omitted.values())
        if size and (caller.is_hooked or (has_text and size <= budget)):
            wanted[index] = job.id
            budget -= size
    if wanted:
        for index, whole in zip(
            wanted, ops.run(get_queue(queue), read_jobs, [*wanted.values()]), strict=True
        ):
            jobs[index] = whole or jobs[index]
    return jobs
