"""Jobs that have steps: what they wait for, signals, and retrying from a step."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.actions import action_path
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import Page, QueueQuery, page
from queuedeck.api.views.jobs import JOB
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.waits import WaitGroup, list_waits


class WaitListView(ApiView):
    @operation("list_waits", Page[WaitGroup], query=QueueQuery)
    def get(self, request: Request) -> Response:
        """Count the suspended jobs by what they wait for. Each row's `state` and `q` list them."""
        return self.respond(page(self.links, list_waits(self.caller, **self.query)))


urlpatterns = [
    path("waits", WaitListView.as_view(), name="waits"),
    action_path(
        f"{JOB}/signal",
        "signal_job",
        JobDetail,
        example={"name": "approved", "data": {"by": "ops"}},
    ),
    action_path(
        f"{JOB}/retry-from-step", "retry_from_step", JobDetail, example={"from_start": True}
    ),
]
