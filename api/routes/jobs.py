"""Listing and searching jobs, and what can be read or done with one."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from queuecore.errors import RedisRefused
from queuecore.model.states import ACTIONS, STATE_NAMES
from queuedeck.api.paging import CURSOR, QUEUE, SHORT_PAGING, Limit, page
from queuedeck.api.routes.queues import WAIT
from queuedeck.api.routing import Ask, Reply, Section
from queuedeck.api.shapes import Writer, publish
from queuedeck.auth.access import Permission
from queuedeck.services.arguments import Choice, Integer, Text, Zone
from queuedeck.services.queries import events, flows, job_detail, jobs, search
from queuedeck.services.queries.events import Outcome
from queuedeck.services.queries.flows import FlowNode, JobLink
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.summaries import JobSummary

JOB_URL: tuple[Any, Writer] = str, lambda job, links: links.job(job.queue, job.id)
publish(JobSummary, "JobSummary", url=JOB_URL)
publish(JobDetail, "Job", url=JOB_URL)
publish(JobLink, "JobLink", url=JOB_URL)
publish(Outcome, "Outcome", url=JOB_URL)

section = Section("Jobs")
ONE = "/queues/{queue}/jobs/{id}"
SEARCH_SECONDS = 2.0
FILTER = (
    Choice(
        "state", "Only jobs in this state. Ready is waiting or prioritized.", choices=STATE_NAMES
    ),
    Text("q", "A search, such as `error:timeout data.customer.id:42`.", default=""),
    Zone("zone", "For times in the search that have no offset.", default="UTC"),
)


@dataclass(frozen=True)
class Progress:
    """How far a search has come, over all of its pages so far."""

    scanned: int
    total: int
    percent: int
    complete: bool


@dataclass(frozen=True)
class JobPage:
    results: list[JobSummary]
    next: str | None
    problems: dict[str, str]
    discovering: bool
    progress: Progress | None = None


@dataclass(frozen=True)
class JobCount:
    count: int
    as_of: datetime
    next: str | None
    problems: dict[str, str]
    discovering: bool
    progress: Progress


@dataclass(frozen=True)
class LogPage:
    results: list[str]
    next: str | None
    start: int
    count: int


def _progress(found: search.Progress) -> Progress:
    return Progress(found.scanned, found.total, found.percent, found.complete)


@section.read("/jobs", JobPage, QUEUE, *FILTER, *SHORT_PAGING)
def list_jobs(ask: Ask, q: str, zone: str, **wanted: Any) -> JobPage:
    """List or search jobs. A page may be short or empty: only `next` says if there is more."""
    if not q.strip():
        return JobPage(**vars(page(ask, jobs.list_jobs(ask.caller, **wanted))))
    found = search.search_jobs(ask.caller, q, zone=zone, seconds=SEARCH_SECONDS, **wanted)
    listing = Listing(found.jobs, found.next, found.problems, found.discovering)
    return JobPage(**vars(page(ask, listing)), progress=_progress(found))


@section.read("/queues/{queue}/jobs", JobPage, *FILTER, *SHORT_PAGING)
def list_queue_jobs(ask: Ask, **wanted: Any) -> JobPage:
    """List or search the jobs of one queue."""
    return list_jobs(ask, **wanted)


@section.read(
    "/jobs/count",
    JobCount,
    QUEUE,
    *FILTER,
    Choice("action", "Only jobs that this bulk action would take.", choices=tuple(ACTIONS)),
    CURSOR,
)
def count_jobs(ask: Ask, **wanted: Any) -> JobCount:
    """Count what a search matches. The count is whole once `next` is null."""
    found = search.count_jobs(ask.caller, seconds=SEARCH_SECONDS, **wanted)
    following = ask.links.again(cursor=found.next) if found.next else None
    return JobCount(
        found.count, found.as_of, following, found.problems, found.discovering, _progress(found)
    )


@section.read(ONE, JobDetail)
def get_job(ask: Ask, queue: str, id: str) -> JobDetail:
    """Read a job, with its data, result, errors, last log lines and history."""
    return job_detail.get_job(ask.caller, queue, id)


section.action("PATCH", ONE, "edit_job", JobDetail, example={"data": {"user": 7}})
section.action("DELETE", ONE, "delete_job", None)
section.action("POST", f"{ONE}/retry", "retry_job", JobDetail)
section.action("POST", f"{ONE}/cancel", "cancel_job", JobDetail)
section.action("POST", f"{ONE}/promote", "promote_job", JobDetail)
section.action(
    "POST",
    f"{ONE}/reschedule",
    "reschedule_job",
    JobDetail,
    example={"delay_ms": 3_600_000},
    either=("run_at", "delay_ms"),
)
section.action("POST", f"{ONE}/prioritize", "prioritize_job", JobDetail, example={"priority": 1})
section.action("POST", f"{ONE}/duplicate", "duplicate_job", JobDetail, 201)
section.action("POST", f"{ONE}/reveal", "reveal_job", JobDetail)


@section.read(
    f"{ONE}/logs",
    LogPage,
    Integer(
        "start", "The first line, from 0. Below 0, from the end.", minimum=-(2**31), maximum=2**31
    ),
    Limit(usual=job_detail.LOG_TAIL),
)
def list_logs(ask: Ask, queue: str, id: str, start: int | None, limit: int | None) -> LogPage:
    """Read a job's log, oldest line first."""
    logs = job_detail.job_logs(ask.caller, queue, id, start or 0, limit)
    if logs.problem:
        raise RedisRefused(logs.problem)
    end = logs.start + len(logs.lines)
    following = ask.links.again(start=str(end)) if end < logs.count else None
    return LogPage(logs.lines, following, logs.start, logs.count)


@section.route(
    "GET",
    f"{ONE}/result",
    permission=Permission.VIEW,
    answers={200: Outcome, 202: Outcome},
    query=[WAIT],
)
def wait_for_result(ask: Ask, queue: str, id: str, timeout_ms: int | None) -> Reply:
    """Wait for a job to finish. 200 has its result or its error; 202 means not yet."""
    outcome = events.job_outcome(ask.caller, queue, id, timedelta(milliseconds=timeout_ms or 0))
    return Reply(200 if outcome.finished else 202, outcome)


@section.read(f"{ONE}/flow", FlowNode)
def get_flow(ask: Ask, queue: str, id: str) -> FlowNode:
    """Read the tree that a job is part of, from its top. A job in no flow is a tree of one."""
    tree = flows.flow_tree(ask.caller, queue, id)
    return tree or FlowNode(job_detail.get_job(ask.caller, queue, id, whole=False))
