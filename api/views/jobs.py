"""Listing and searching jobs, and what can be read or done with one."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.errors import RedisRefused
from queuecore.model.states import BULK_ACTIONS, STATE_NAMES
from queuedeck.api.actions import (
    action_path,
    deletes,
    performs,
    requiring,
)
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import (
    CursorField,
    LimitField,
    QueueQuery,
    ShortPageQuery,
    page,
)
from queuedeck.api.shapes import Writer, publish
from queuedeck.api.views.queues import QUEUE, WaitQuery
from queuedeck.services import fields
from queuedeck.services.queries import events, flows, job_detail, jobs, search
from queuedeck.services.queries.events import Outcome
from queuedeck.services.queries.flows import FlowNode, JobLink
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.summaries import JobSummary
from queuedeck.services.serializers import StrictSerializer, combine

JOB_URL: tuple[Any, Writer] = str, lambda job, links: links.job(job.queue, job.id)
publish(JobSummary, "JobSummary", url=JOB_URL)
publish(JobDetail, "Job", url=JOB_URL)
publish(JobLink, "JobLink", url=JOB_URL)
publish(Outcome, "Outcome", url=JOB_URL)

JOB = f"{QUEUE}/jobs/<qname:id>"
SEARCH_SECONDS = 2.0


class SearchQuery(StrictSerializer):
    state = fields.ChoiceField(
        choices=STATE_NAMES,
        default=None,
        help_text="Only jobs in this state. Ready is waiting or prioritized.",
    )
    q = fields.CharField(
        default="", help_text="A search, such as `error:timeout data.customer.id:42`."
    )
    zone = fields.ZoneField(default="UTC", help_text="For times in the search that have no offset.")


class QueueJobsQuery(SearchQuery, ShortPageQuery):
    pass


class CountQuery(QueueQuery, SearchQuery):
    action = fields.ChoiceField(
        choices=tuple(BULK_ACTIONS),
        default=None,
        help_text="Only jobs that this bulk action would take.",
    )
    cursor = CursorField()


class LogQuery(StrictSerializer):
    start = fields.IntegerField(
        default=None,
        min_value=-(2**31),
        max_value=2**31,
        help_text="The first line, from 0. Below 0, from the end.",
    )
    limit = LimitField(usual=job_detail.LOG_TAIL)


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


def find_jobs(view: ApiView, q: str, zone: str, **wanted: Any) -> JobPage:
    if not q.strip():
        return JobPage(**vars(page(view.links, jobs.list_jobs(view.caller, **wanted))))
    found = search.search_jobs(view.caller, q, zone=zone, seconds=SEARCH_SECONDS, **wanted)
    listing = Listing(found.jobs, found.next, found.problems, found.discovering)
    return JobPage(**vars(page(view.links, listing)), progress=_progress(found))


class JobListView(ApiView):
    @operation("list_jobs", JobPage, query=combine("jobs", QueueQuery, QueueJobsQuery))
    def get(self, request: Request) -> Response:
        """List or search jobs. A page may be short or empty: only `next` says if there is more."""
        return self.respond(find_jobs(self, **self.query))


class JobCountView(ApiView):
    @operation("count_jobs", JobCount, query=CountQuery)
    def get(self, request: Request) -> Response:
        """Count what a search matches. The count is whole once `next` is null."""
        found = search.count_jobs(self.caller, seconds=SEARCH_SECONDS, **self.query)
        following = self.links.again(cursor=found.next) if found.next else None
        status = found.problems, found.discovering, _progress(found)
        return self.respond(JobCount(found.count, found.as_of, following, *status))


class JobView(ApiView):
    @operation("get_job", JobDetail)
    def get(self, request: Request, queue: str, id: str) -> Response:
        """Read a job, with its data, result, errors, last log lines and history."""
        return self.respond(job_detail.get_job(self.caller, queue, id))

    patch = performs("edit_job", JobDetail, example={"data": {"user": 7}})
    delete = deletes("delete_job")


class LogView(ApiView):
    @operation("list_logs", LogPage, query=LogQuery)
    def get(self, request: Request, queue: str, id: str) -> Response:
        """Read a job's log, oldest line first."""
        start, limit = self.query["start"] or 0, self.query["limit"]
        logs = job_detail.job_logs(self.caller, queue, id, start, limit)
        if logs.problem:
            raise RedisRefused(logs.problem)
        end = logs.start + len(logs.lines)
        following = self.links.again(start=str(end)) if end < logs.count else None
        return self.respond(LogPage(logs.lines, following, logs.start, logs.count))


class ResultView(ApiView):
    @operation("wait_for_result", {200: Outcome, 202: Outcome}, query=WaitQuery)
    def get(self, request: Request, queue: str, id: str) -> Response:
        """Wait for a job to finish. 200 has its result or its error; 202 means not yet."""
        wait = timedelta(milliseconds=self.query["timeout_ms"] or 0)
        outcome = events.job_outcome(self.caller, queue, id, wait)
        return self.respond(outcome, 200 if outcome.finished else 202)


class FlowView(ApiView):
    @operation("get_flow", FlowNode)
    def get(self, request: Request, queue: str, id: str) -> Response:
        """Read the tree that a job is part of, from its top. A job in no flow is a tree of one."""
        tree = flows.flow_tree(self.caller, queue, id)
        return self.respond(
            tree or FlowNode(job_detail.get_job(self.caller, queue, id, whole=False))
        )


urlpatterns = [
    path("jobs", JobListView.as_view(), name="jobs"),
    path("jobs/count", JobCountView.as_view(), name="count_jobs"),
    path(JOB, JobView.as_view(), name="job"),
    action_path(f"{JOB}/retry", "retry_job", JobDetail),
    action_path(f"{JOB}/cancel", "cancel_job", JobDetail),
    action_path(f"{JOB}/promote", "promote_job", JobDetail),
    action_path(
        f"{JOB}/reschedule",
        "reschedule_job",
        JobDetail,
        # Each is a whole object, as client generators drop the fields beside a `oneOf`.
        body=[requiring("reschedule_job", [name], False) for name in ("run_at", "delay_ms")],
        example={"delay_ms": 3_600_000},
    ),
    action_path(f"{JOB}/prioritize", "prioritize_job", JobDetail, example={"priority": 1}),
    action_path(f"{JOB}/move", "move_job", JobDetail, example={"to": "emails-slow"}),
    action_path(f"{JOB}/duplicate", "duplicate_job", {201: JobDetail}),
    action_path(f"{JOB}/reveal", "reveal_job", JobDetail),
    path(f"{JOB}/logs", LogView.as_view(), name="logs"),
    path(f"{JOB}/result", ResultView.as_view(), name="wait_for_result"),
    path(f"{JOB}/flow", FlowView.as_view(), name="flow"),
]
