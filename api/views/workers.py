"""Workers, their controls, and the leases that they hold."""

from dataclasses import dataclass
from operator import attrgetter

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.actions import (
    action_operation,
    action_path,
)
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import (
    Page,
    PageQuery,
    QueueQuery,
    cut,
    page,
)
from queuedeck.api.shapes import publish
from queuedeck.services import fields
from queuedeck.services.actions import Result, get_action, perform
from queuedeck.services.queries import leases, workers
from queuedeck.services.queries.leases import LeaseView
from queuedeck.services.queries.workers import WorkerView
from queuedeck.services.serializers import StrictSerializer, combine

publish(
    WorkerView,
    "Worker",
    running=(int, lambda worker, _: worker.running),
    concurrency=(int | None, lambda worker, _: worker.concurrency),
    problem=(str | None, lambda worker, _: worker.problem),
    url=(str, lambda worker, links: links.member("workers", worker.id)),
)
publish(
    LeaseView, "Lease", job_url=(str, lambda lease, links: links.job(lease.queue, lease.job_id))
)

WORKER = "workers/<qname:id>"
CONCURRENCY = get_action("set_worker_concurrency")


class QueuePageQuery(QueueQuery, PageQuery):
    pass


class WhichQueueSerializer(StrictSerializer):
    queue = fields.CharField(
        default=None, max_length=2000, help_text="Required if the worker serves several."
    )


@dataclass(frozen=True)
class Asked:
    """A worker obeys at its next heartbeat, so there is no new state to show yet."""

    detail: str


def _asked(result: Result) -> Asked:
    return Asked(result.message)


class WorkerListView(ApiView):
    @operation("list_workers", Page[WorkerView], query=QueuePageQuery)
    def get(self, request: Request) -> Response:
        """List live workers, ours and BullMQ's."""
        rows = workers.list_workers(self.caller, self.query.pop("queue"))
        return self.respond(cut(self.links, rows, attrgetter("id"), **self.query))


class WorkerDetailView(ApiView):
    @operation("get_worker", WorkerView)
    def get(self, request: Request, id: str) -> Response:
        """Read one worker, with its handlers, their policies and its load."""
        return self.respond(workers.get_worker(self.caller, id))


class ConcurrencyView(ApiView):
    @action_operation(
        CONCURRENCY.name,
        {202: Asked},
        body=[combine(CONCURRENCY.name, WhichQueueSerializer, CONCURRENCY.serializer)],
        example={"concurrency": 20},
        present=_asked,
    )
    def put(self, request: Request, id: str) -> Response:
        queue = self.take(WhichQueueSerializer)["queue"]
        return self.answer(perform(self.caller, CONCURRENCY.name, queue, id, self.body))


class LeaseListView(ApiView):
    @operation("list_leases", Page[LeaseView], query=QueuePageQuery)
    def get(self, request: Request) -> Response:
        """List running jobs with their deadlines: expired ones first, then the longest running."""
        return self.respond(page(self.links, leases.list_leases(self.caller, **self.query)))


urlpatterns = [
    path("workers", WorkerListView.as_view(), name="workers"),
    path(WORKER, WorkerDetailView.as_view(), name="worker"),
    action_path(f"{WORKER}/pause", "pause_worker", {202: Asked}, present=_asked),
    action_path(f"{WORKER}/resume", "resume_worker", {202: Asked}, present=_asked),
    action_path(f"{WORKER}/stop", "stop_worker", {202: Asked}, present=_asked),
    path(f"{WORKER}/concurrency", ConcurrencyView.as_view(), name="set_worker_concurrency"),
    path("leases", LeaseListView.as_view(), name="leases"),
]
