"""Figures for each job name, and what takes Redis's memory."""

from dataclasses import dataclass

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import CursorField, LimitField, Page, QueueQuery, cut, page
from queuedeck.api.shapes import publish
from queuedeck.conf import get_config
from queuedeck.services import fields
from queuedeck.services.queries import job_types, memory
from queuedeck.services.queries.charts import PERIODS
from queuedeck.services.queries.health import redis_health
from queuedeck.services.queries.job_types import JobType, JobTypeDetail
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.memory import Forecast, MemoryUse
from queuedeck.services.serializers import StrictSerializer
from queuedeck.urlnames import segment

publish(
    JobType,
    "JobType",
    url=(str, lambda row, links: f"{links.queue(row.queue)}/job-types/{segment(row.name)}"),
)


class PeriodQuery(StrictSerializer):
    period = fields.ChoiceField(choices=tuple(PERIODS), default="hour")


class JobTypeQuery(QueueQuery, PeriodQuery):
    name = fields.CharField(default="", help_text="Only names that contain this, in any case.")
    sort = fields.ChoiceField(
        choices=job_types.SORTS, default="rate", help_text="A figure sorts with its largest first."
    )
    limit = LimitField()
    cursor = CursorField()


class JobTypeListView(ApiView):
    @operation("list_job_types", Page[JobType], query=JobTypeQuery)
    def get(self, request: Request) -> Response:
        """List each job name's attempts in the period, with wait and run times in ms."""
        limit = page_rows(self.query.pop("limit"), get_config().max_page_rows)
        found = job_types.list_job_types(self.caller, limit=limit, **self.query)
        return self.respond(page(self.links, found.listing))


class JobTypeView(ApiView):
    @operation("get_job_type", JobTypeDetail, query=PeriodQuery)
    def get(self, request: Request, queue: str, name: str) -> Response:
        """Read one job name's figures, its chart, and live workers' handlers for it."""
        return self.respond(job_types.get_job_type(self.caller, queue, name, self.query["period"]))


@dataclass(frozen=True)
class MemoryPage:
    results: list[MemoryUse]
    next: str | None
    problems: dict[str, str]
    discovering: bool
    connections: list[Forecast]


class MemoryQuery(QueueQuery):
    limit = LimitField()
    cursor = CursorField()


class MemoryView(ApiView):
    @operation("get_memory", MemoryPage, query=MemoryQuery)
    def get(self, request: Request) -> Response:
        """Estimate the memory of each queue and state, and when each Redis will be full."""
        uses = memory.memory_use(self.caller, self.query.pop("queue"))
        rows = cut(self.links, uses, _largest_first, **self.query)
        ahead = memory.forecasts(redis_health(self.caller))
        return self.respond(MemoryPage(**vars(rows), connections=ahead))


def _largest_first(use: MemoryUse) -> str:
    return f"{10**15 - (use.bytes or 0):016} {use.queue}"


urlpatterns = [
    path("job-types", JobTypeListView.as_view(), name="job_types"),
    path("queues/<qname:queue>/job-types/<qname:name>", JobTypeView.as_view(), name="job_type"),
    path("memory", MemoryView.as_view(), name="memory"),
]
