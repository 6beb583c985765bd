"""Everything about one job."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils.crypto import salted_hmac

from queuecore import Job, RawJson
from queuecore.errors import InvalidInput, RedisRefused
from queuecore.model import jsontext
from queuecore.model.job import HEADERS
from queuecore.model.jsonspans import Walk, is_json, splice
from queuecore.model.masking.rules import MASK_JSON
from queuecore.model.names import escape_surrogates
from queuecore.model.traces import trace_of
from queuecore.ops.inspect.search.traces import read_traces
from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.connections import get_queue
from queuedeck.services.masking import JobMask
from queuedeck.services.queries.audit import AuditView, job_history
from queuedeck.services.queries.flows import JobLink, child_counts, parent_of
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.scope import open_job_or_stand_in
from queuedeck.services.queries.steps import (
    StepView,
    UnreadSignal,
    describe_signals,
    describe_steps,
)
from queuedeck.services.queries.summaries import JobSummary, safe_text, shorten, summary_fields

SHOWN_BYTES = 256 * 1024  # Of one field, unless the whole job is asked for.
LOG_TAIL = 200
JSON_LABELS = {"data": "Data", "result": "Result", "progress_data": "Progress", "opts": "Options"}


@dataclass(frozen=True)
class Attempt:
    number: int
    error: str
    trace: str


@dataclass(frozen=True)
class Moment:
    event: str  # "created", "due", "started", "completed", "failed" or "cancelled"
    at: datetime


@dataclass(frozen=True)
class JobLogs:
    lines: list[str]
    start: int  # The index of the first of these lines.
    count: int
    problem: str | None = None  # Why the log cannot be read.


@dataclass(frozen=True)
class JobTrace:
    id: str
    sampled: bool  # If not, the tracing system has kept nothing of it.
    url: str | None


@dataclass(frozen=True)
class JobDetail(JobSummary):
    data: RawJson | None
    result: RawJson | None
    progress_data: RawJson | None
    opts: RawJson | None
    unreadable: dict[str, str]  # The text of those four fields that are not valid JSON.
    omitted: dict[str, int]  # The size of those that were left out.
    masked: bool
    version: str  # Of its data. An edit that gives it is refused if the data has changed since.
    failures: list[Attempt]
    timeline: list[Moment]
    steps: list[StepView]
    signals: list[UnreadSignal]  # That no wait has taken yet.
    logs: JobLogs
    lease_expires_at: datetime | None
    attempts_started: int
    stalls: int
    blocks_group: bool  # It has failed, and its ordered group waits for it.
    timeout: timedelta | None
    deduplication_id: str | None
    headers: dict[str, str]  # Masked. A value that is not text is given as its JSON.
    trace: JobTrace | None
    parent: JobLink | None
    children: dict[str, int]
    history: list[AuditView]

    @property
    def header_rows(self) -> list[tuple[str, str]]:
        """For templates, where a header named "items" would hide the method."""
        return list(self.headers.items())


def get_job(caller: Caller, queue: str, job_id: str, whole: bool = True) -> JobDetail:
    return describe_job(caller, queue, open_job_or_stand_in(caller, queue, job_id), whole=whole)


def describe_job(
    caller: Caller, queue: str, job: Job, whole: bool = True, reveal: bool = False
) -> JobDetail:
    """Only the audited action `reveal_job` may pass `reveal`."""
    mask = JobMask(queue, job, reveal)
    parent = parent_of(caller, queue, job)
    texts = {
        "data": mask.data,
        "result": mask.result,
        "progress_data": mask.progress,
        "opts": visible_opts(caller, queue, job, mask),
    }
    present = {name: escape_surrogates(text) for name, text in texts.items() if text}
    omitted = {n: len(text) for n, text in present.items() if len(text) > SHOWN_BYTES and not whole}
    shown = {name: text for name, text in present.items() if name not in omitted}
    valid = {name: RawJson(text) for name, text in shown.items() if is_json(text)}
    return JobDetail(
        **summary_fields(caller, queue, job, mask),
        data=valid.get("data"),
        result=valid.get("result"),
        progress_data=valid.get("progress_data"),
        opts=valid.get("opts"),
        unreadable={name: text for name, text in shown.items() if name not in valid},
        omitted=omitted,
        version=version_of(queue, job),
        masked=mask.hides_something,
        failures=list(_failures(caller, queue, job, mask)),
        timeline=_timeline(job),
        steps=list(describe_steps(caller, queue, job, mask, whole)),
        signals=list(describe_signals(job, mask, whole)),
        logs=_logs(caller, queue, job, mask, -page_rows(None, LOG_TAIL), LOG_TAIL),
        lease_expires_at=job.lease_expires_at,
        attempts_started=job.attempts_started,
        stalls=job.stalls,
        blocks_group=_blocks_group(queue, job),
        timeout=job.timeout,
        deduplication_id=mask.deduplication_id,
        headers=_headers(shown.get("opts")),
        trace=_trace(job),
        parent=parent,
        children=child_counts(caller, queue, job.id),
        history=job_history(caller, queue, job.id),
    )


def _blocks_group(queue: str, job: Job) -> bool:
    if job.state != "failed" or not job.group:
        return False
    try:
        group = get_queue(queue).get_group(job.group)
    except InvalidInput:  # Another client has stored a name that no group can have.
        return False
    return group.blocked_at is not None and group.head == job.id


def version_of(queue: str, job: Job) -> str:
    """Keyed and tied to this job, since a plain digest would confirm a guess at a masked value."""
    subject = ascii((queue, job.id, job.version))
    return salted_hmac("queuedeck.job.version", subject, algorithm="sha256").hexdigest()[:32]


def job_logs(
    caller: Caller, queue: str, job_id: str, start: int = 0, limit: int | None = None
) -> JobLogs:
    """Oldest first. A negative `start` counts from the end."""
    job = open_job_or_stand_in(caller, queue, job_id)
    return _logs(caller, queue, job, JobMask(queue, job), start, page_rows(limit, LOG_TAIL))


def visible_opts(caller: Caller, queue: str, job: Job, mask: JobMask) -> str | None:
    """The job's options, which name its parent, without one that is in a hidden queue."""
    opts = mask.opts
    if not caller.is_limited or not job.parent or parent_of(caller, queue, job):
        return opts
    if not opts or not is_json(opts, strict=False):
        return None
    walk = Walk(opts)
    return splice(opts, [walk.replace(MASK_JSON) for _ in walk if walk.path == ["parent"]])


def _headers(masked_opts: str | None) -> dict[str, str]:
    headers = jsontext.load_object(masked_opts).get(HEADERS)
    return {
        escape_surrogates(name): escape_surrogates(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
        for name, value in (headers.items() if isinstance(headers, dict) else ())
    }


def _trace(job: Job) -> JobTrace | None:
    if (trace := trace_of(job)) is None:
        return None
    url = get_config().trace_url.replace("{trace_id}", trace.id)
    return JobTrace(trace.id, trace.is_sampled, url or None)


def _logs(caller: Caller, queue: str, job: Job, mask: JobMask, start: int, limit: int) -> JobLogs:
    end = start + limit - 1
    try:
        logs = get_queue(queue).get_job_logs(job.id, start, end if start >= 0 else min(end, -1))
    except RedisRefused as error:
        return JobLogs([], 0, 0, problem=str(error))
    lines = [safe_text(caller, queue, mask, line) for line in logs.lines]
    return JobLogs(lines, start if start >= 0 else max(logs.count + start, 0), logs.count)


def _failures(caller: Caller, queue: str, job: Job, mask: JobMask) -> Iterator[Attempt]:
    # Only the newest traces may have been kept, and a success is an attempt without one.
    failed = job.attempts_made - (job.state == "completed")
    traces = list(read_traces(job, lambda text: safe_text(caller, queue, mask, text)))
    for number, (trace, raised) in enumerate(traces, max(failed - len(traces), 0) + 1):
        yield Attempt(number, shorten(raised.headline, 300), trace)


def _timeline(job: Job) -> list[Moment]:
    due = job.run_at if job.run_at != job.created_at and not job.waiting_for else None
    ending = job.state if job.state in ("completed", "failed", "cancelled") else "finished"
    moments = {"created": job.created_at, "due": due, "started": job.started_at}
    moments[ending] = job.finished_at
    return sorted((Moment(event, at) for event, at in moments.items() if at), key=lambda m: m.at)
