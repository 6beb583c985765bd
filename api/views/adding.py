"""Adding jobs: one, a list, a flow, or drafts."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.errors import InvalidInput
from queuedeck.api.actions import (
    action_operation,
)
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import (
    Page,
)
from queuedeck.api.parsers import as_object
from queuedeck.api.views.jobs import JobPage, QueueJobsQuery, find_jobs
from queuedeck.api.views.queues import QUEUE
from queuedeck.auth.access import Permission
from queuedeck.services.actions import Result
from queuedeck.services.actions.adding import IdempotencySerializer
from queuedeck.services.actions.adding_flows import NodeSerializer
from queuedeck.services.catalogue import ReasonSerializer
from queuedeck.services.job_options import JobSerializer
from queuedeck.services.queries.flows import FlowNode
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.summaries import JobSummary
from queuedeck.services.serializers import combine

KEY_HEADER = "Idempotency-Key"
EXAMPLE = {"name": "welcome", "data": {"user": 7}, "attempts": 3, "backoff_ms": 10_000}


def refuse_idempotency_key(request: Request) -> None:
    """To ignore the key would invite the very repeat that it is sent to prevent."""
    if KEY_HEADER in request.headers:
        raise InvalidInput(
            f"Only POST /queues/QUEUE/jobs takes an {KEY_HEADER}. Here, give the jobs your own ids."
        )


def _added(result: Result) -> JobDetail | Page[JobSummary]:
    return Page(result.value) if isinstance(result.value, list) else result.value


class QueueJobListView(ApiView):
    @operation("list_queue_jobs", JobPage, query=QueueJobsQuery, tag="Jobs")
    def get(self, request: Request, queue: str) -> Response:
        """List or search the jobs of one queue."""
        return self.respond(find_jobs(self, queue=queue, **self.query))

    @operation(
        "add_jobs",
        {201: JobDetail | Page[JobSummary]},
        permission=Permission.ADD,
        query=ReasonSerializer,
        headers={KEY_HEADER: IdempotencySerializer.shared().fields["idempotency_key"]},
        body=[combine("add_job", JobSerializer, ReasonSerializer), JobSerializer(many=True)],
        example=EXAMPLE,
        actions=["add_job", "add_jobs"],
        present=_added,
    )
    def post(self, request: Request, queue: str) -> Response:
        """Add one job, or a list of them. If one is not valid, none is added.

        The queue is created if need be. One job is answered whole, and a list with summaries.
        """
        shared = {"idempotency_key": request.headers.get(KEY_HEADER), **self.query}
        if isinstance(self.json, list):
            return self.answer(self.perform("add_jobs", {"jobs": self.json, **shared}))
        return self.answer(self.perform("add_job", shared | as_object(self.json, "A job")))


class FlowListView(ApiView):
    @action_operation(
        "add_flow",
        {201: FlowNode},
        body=[combine("add_flow", NodeSerializer, ReasonSerializer)],
        example={"name": "report", "children": [{"name": "fetch", "on_failure": "fail_parent"}]},
    )
    def post(self, request: Request, queue: str) -> Response:
        refuse_idempotency_key(request)
        arguments = {**self.take(ReasonSerializer), "flow": self.body}
        return self.respond(self.perform("add_flow", arguments).value)


class DraftListView(ApiView):
    @action_operation(
        "add_drafts",
        {201: Page[JobSummary]},
        example={"data": {"user": 7}, "priority": "high", "retry_max": 5},
        present=_added,
    )
    def post(self, request: Request, queue: str) -> Response:
        refuse_idempotency_key(request)
        return self.answer(self.perform("add_drafts", self.body))


urlpatterns = [
    path(f"{QUEUE}/jobs", QueueJobListView.as_view(), name="queue_jobs"),
    path(f"{QUEUE}/flows", FlowListView.as_view(), name="add_flow"),
    path(f"{QUEUE}/drafts", DraftListView.as_view(), name="add_drafts"),
]
