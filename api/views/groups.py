"""A queue's groups, and its paused job names."""

from typing import get_args

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.model.groups import GroupOrder
from queuedeck.api.actions import action_path, deletes, performs, view_path
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import Page, ShortPageQuery, page
from queuedeck.api.shapes import publish
from queuedeck.api.views.queues import QUEUE
from queuedeck.services import fields
from queuedeck.services.queries import groups
from queuedeck.services.queries.groups import GroupView
from queuedeck.services.queries.queues import QueueView
from queuedeck.urlnames import segment

publish(
    GroupView,
    "Group",
    url=(str, lambda row, links: f"{links.queue(row.queue)}/groups/{segment(row.name)}"),
)

GROUP = f"{QUEUE}/groups/<qname:id>"
LIMITS = {"concurrency": 2, "max_size": 50_000}
NAME = {"name": "send_invoice"}


class GroupsQuery(ShortPageQuery):
    sort = fields.ChoiceField(
        choices=get_args(GroupOrder),
        default="backlog",
        help_text="The largest, oldest or busiest first. `blocked` lists only those.",
    )


class GroupListView(ApiView):
    @operation("list_groups", Page[GroupView], query=GroupsQuery)
    def get(self, request: Request, queue: str) -> Response:
        """List a queue's groups, with their counts, their limits and what holds each back."""
        return self.respond(page(self.links, groups.list_groups(self.caller, queue, **self.query)))


class GroupDetailView(ApiView):
    @operation("get_group", GroupView)
    def get(self, request: Request, queue: str, id: str) -> Response:
        """Read one group. One that has no jobs is empty, and has the default limits."""
        return self.respond(groups.get_group(self.caller, queue, id))


urlpatterns = [
    path(f"{QUEUE}/groups", GroupListView.as_view(), name="groups"),
    path(GROUP, GroupDetailView.as_view(), name="group"),
    view_path(
        f"{GROUP}/limits",
        "set_group_limits",
        patch=performs("set_group_limits", GroupView, example=LIMITS),
        delete=deletes("remove_group_limits"),
    ),
    action_path(f"{GROUP}/pause", "pause_group", GroupView),
    action_path(f"{GROUP}/resume", "resume_group", GroupView),
    action_path(f"{GROUP}/unblock", "unblock_group", GroupView),
    view_path(
        f"{QUEUE}/group-limits",
        "set_default_group_limits",
        patch=performs("set_default_group_limits", QueueView, example=LIMITS),
    ),
    action_path(f"{QUEUE}/job-names/pause", "pause_job_name", QueueView, example=NAME),
    action_path(f"{QUEUE}/job-names/resume", "resume_job_name", QueueView, example=NAME),
]
