"""Failures by cause, charts, the audit log and the health of Redis."""

from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlencode

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.base import ApiView, operation
from queuedeck.api.links import Links
from queuedeck.api.paging import (
    CursorField,
    LimitField,
    Page,
    QueueQuery,
    cut,
    page,
)
from queuedeck.api.shapes import publish
from queuedeck.api.views.jobs import Progress
from queuedeck.services import fields
from queuedeck.services.failures.groups import Group, failure_groups
from queuedeck.services.failures.retrying import Retrying, retrying_groups
from queuedeck.services.queries import audit, charts, health
from queuedeck.services.queries.audit import AuditView
from queuedeck.services.queries.charts import Chart
from queuedeck.services.queries.health import RedisHealth
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.search import STEP_SECONDS

GROUPING_SECONDS = 5.0


def _jobs_url(group: Group, links: Links) -> str:
    state = {"state": "failed"} if group.q.startswith("cause:") else {}
    return f"{links.root}/jobs?{urlencode({'queue': group.queue, **state, 'q': group.q})}"


publish(AuditView, "AuditEntry")
publish(
    Group,
    "FailureGroup",
    names=(dict[str, int], lambda group, _: dict(group.names)),
    sample_url=(str, lambda group, links: links.job(group.queue, group.sample_id)),
    jobs_url=(str, _jobs_url),
)


@dataclass(frozen=True)
class FailurePage:
    results: list[Group]
    next: str | None
    problems: dict[str, str]
    discovering: bool
    other: int  # Jobs whose causes are too rare to list.
    trend_step: timedelta
    progress: Progress
    retrying: Retrying  # Jobs with attempts left, by the cause of their last failure.


class FailureQuery(QueueQuery):
    partial = fields.BooleanField(
        help_text="Answer with the groups so far, even if some jobs are not yet grouped."
    )  # type: ignore[assignment]
    limit = LimitField()
    cursor = CursorField()


class FailureListView(ApiView):
    @operation("list_failures", FailurePage, query=FailureQuery)
    def get(self, request: Request) -> Response:
        """Group failed jobs by cause, the largest group first.

        While a long backlog is being grouped, `results` is empty and `next` asks again.
        """
        queue, partial = self.query.pop("queue"), self.query.pop("partial")
        found = failure_groups(self.caller, queue, STEP_SECONDS if partial else GROUPING_SECONDS)
        rows = cut(self.links, Listing(found.groups), _largest_first, **self.query)
        if not found.complete and not partial:
            rows = Page([], self.links.again())
        progress = Progress(found.grouped, found.total, found.percent, found.complete)
        counted = found.problems, found.discovering, found.other, found.trend_step, progress
        retrying = retrying_groups(self.caller, queue, STEP_SECONDS)
        return self.respond(FailurePage(rows.results, rows.next, *counted, retrying))


def _largest_first(group: Group) -> str:
    return f"{10**12 - group.count:013} {group.key} {group.queue}"


class ChartQuery(QueueQuery):
    period = fields.ChoiceField(choices=tuple(charts.PERIODS), default="hour")


class ChartView(ApiView):
    @operation("get_chart", Chart, query=ChartQuery)
    def get(self, request: Request) -> Response:
        """Read rates per minute, backlog, and wait and run times in ms. Null is a gap, not zero."""
        return self.respond(charts.chart(self.caller, self.query["queue"], self.query["period"]))


class AuditQuery(QueueQuery):
    actor = fields.CharField(
        default=None, help_text="Who made the change. Names match in any letter case."
    )
    user = fields.CharField(
        default=None, help_text="Whose groups, rights, scopes or tokens were changed."
    )
    action = fields.CharField(default=None, help_text="Such as `retry_job`.")
    interface = fields.CharField(
        default=None, help_text="Such as `api`, `command`, `dashboard` or `admin`."
    )
    outcome = fields.CharField(default=None, help_text="Such as `done` or `denied`.")
    job_id = fields.CharField(
        default=None, max_length=2000, help_text="Only what was done to this job."
    )
    after = fields.DateTimeField(default=None)
    before = fields.DateTimeField(default=None)
    limit = LimitField(usual=50)
    cursor = CursorField()


class AuditListView(ApiView):
    @operation("list_audit", Page[AuditView], query=AuditQuery)
    def get(self, request: Request) -> Response:
        """Read the audit log, newest first."""
        return self.respond(page(self.links, audit.list_audit(self.caller, **self.query)))


class ConnectionListView(ApiView):
    @operation("list_connections", Page[RedisHealth])
    def get(self, request: Request) -> Response:
        """List each Redis, up or down, with its memory and what should be fixed."""
        return self.respond(Page(health.redis_health(self.caller)))


urlpatterns = [
    path("failures", FailureListView.as_view(), name="failures"),
    path("charts", ChartView.as_view(), name="chart"),
    path("audit", AuditListView.as_view(), name="audit"),
    path("connections", ConnectionListView.as_view(), name="connections"),
]
