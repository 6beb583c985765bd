"""Schedulers, and previews of a schedule."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.errors import NotFound
from queuedeck.api.actions import (
    action_operation,
    action_path,
    deletes,
)
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import (
    CursorField,
    LimitField,
    Page,
    QueueQuery,
    page,
)
from queuedeck.api.shapes import publish
from queuedeck.api.views.queues import QUEUE
from queuedeck.services import fields
from queuedeck.services.actions.schedulers import ScheduleSerializer
from queuedeck.services.queries import schedule_preview, schedulers
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.schedule_preview import Preview
from queuedeck.services.queries.schedulers import SchedulerView
from queuedeck.services.serializers import StrictSerializer, combine

publish(
    SchedulerView, "Scheduler", url=(str, lambda row, links: links.scheduler(row.queue, row.id))
)

SCHEDULER = f"{QUEUE}/schedulers/<qname:id>"


class SchedulerPageQuery(StrictSerializer):
    q = fields.CharField(default="", help_text="A part of the id or of the job name.")
    status = fields.ChoiceField(
        choices=tuple(schedulers.STATUSES),
        default=None,
        help_text="A `health`, or `failed` for those whose last run failed.",
    )
    limit = LimitField(usual=200)
    cursor = CursorField()


class PreviewQuery(ScheduleSerializer):
    scheduler_id = fields.CharField(
        default=None, help_text="The id that it will have, which picks each H of the pattern."
    )


class RunsQuery(StrictSerializer):
    runs = fields.IntegerField(
        default=schedule_preview.RUNS_AHEAD,
        min_value=1,
        max_value=100,
        help_text="How many next runs.",
    )


class SchedulerListView(ApiView):
    @operation(
        "list_schedulers",
        Page[SchedulerView],
        query=combine("schedulers", QueueQuery, SchedulerPageQuery),
    )
    def get(self, request: Request) -> Response:
        """List schedulers by queue and id. `next_runs` and `recent_runs` are empty in lists."""
        return self.respond(page(self.links, schedulers.list_schedulers(self.caller, **self.query)))


class QueueSchedulerListView(ApiView):
    @operation("list_queue_schedulers", Page[SchedulerView], query=SchedulerPageQuery)
    def get(self, request: Request, queue: str) -> Response:
        """List the schedulers of one queue."""
        found = schedulers.list_schedulers(self.caller, queue=queue, **self.query)
        return self.respond(page(self.links, found))


class PreviewView(ApiView):
    @operation("preview_schedule", Preview, query=PreviewQuery)
    def get(self, request: Request) -> Response:
        """Put a schedule into words and list its next runs, without saving it."""
        return self.respond(schedule_preview.preview_schedule(**self.query))


class SchedulerDetailView(ApiView):
    @operation("get_scheduler", SchedulerView, query=RunsQuery)
    def get(self, request: Request, queue: str, id: str) -> Response:
        """Read a scheduler, with its next runs and the outcomes of its recent ones."""
        return self.respond(schedulers.get_scheduler(self.caller, queue, id, **self.query))

    @action_operation(
        "save_scheduler",
        {200: SchedulerView, 201: SchedulerView},
        example={"pattern": "0 9 * * 1-5", "tz": "Europe/Warsaw", "name": "digest"},
    )
    def put(self, request: Request, queue: str, id: str) -> Response:
        try:
            schedulers.open_scheduler(self.caller, queue, id)
            status = 200
        except NotFound:
            status = 201
        return self.respond(self.perform("save_scheduler", self.body).value, status)

    delete = deletes("delete_scheduler")


urlpatterns = [
    path("schedulers", SchedulerListView.as_view(), name="schedulers"),
    path(f"{QUEUE}/schedulers", QueueSchedulerListView.as_view(), name="queue_schedulers"),
    path("schedulers/preview", PreviewView.as_view(), name="preview_schedule"),
    path(SCHEDULER, SchedulerDetailView.as_view(), name="scheduler"),
    action_path(f"{SCHEDULER}/pause", "pause_scheduler", SchedulerView),
    action_path(f"{SCHEDULER}/resume", "resume_scheduler", SchedulerView),
    action_path(f"{SCHEDULER}/run", "run_scheduler", {201: JobDetail}),
    action_path(f"{SCHEDULER}/repair", "repair_scheduler", SchedulerView),
    action_path(f"{SCHEDULER}/reveal", "reveal_scheduler", SchedulerView),
]
