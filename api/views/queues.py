"""Queues, their settings and their events."""

from dataclasses import dataclass
from datetime import timedelta
from operator import attrgetter
from typing import Any

from django.urls import URLPattern, path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.model.queue_settings import Band
from queuedeck.api.actions import (
    action_path,
    deletes,
    performs,
    setting_handlers,
    view_path,
)
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import (
    LimitField,
    Page,
    PageQuery,
    cut,
)
from queuedeck.api.shapes import publish
from queuedeck.services import fields
from queuedeck.services.actions import Result
from queuedeck.services.queries import events, queues
from queuedeck.services.queries.events import EventView
from queuedeck.services.queries.pauses import PauseView
from queuedeck.services.queries.queues import QueueView
from queuedeck.services.serializers import StrictSerializer

# The actions would be a third of a list of queues, and /capabilities has them.
publish(QueueView, "Queue", actions=None, url=(str, lambda queue, links: links.queue(queue.name)))
publish(EventView, "Event")
publish(PauseView, "Pause")

QUEUE = "queues/<qname:queue>"
WAIT = "How long to wait, up to 30,000. By default not at all."


class WaitQuery(StrictSerializer):
    timeout_ms = fields.MillisecondsField(default=None, help_text=WAIT)


class EventQuery(StrictSerializer):
    after = fields.CharField(
        default="0", help_text="An event's id, or `now`. By default from the oldest that is kept."
    )
    timeout_ms = fields.MillisecondsField(default=None, help_text=WAIT)
    limit = LimitField(usual=100)


@dataclass(frozen=True)
class Removed:
    removed: int
    detail: str
    queue: QueueView


@dataclass(frozen=True)
class Recovered:
    recovered: int
    detail: str
    queue: QueueView


def _removed(result: Result) -> Removed:
    return Removed(result.count or 0, result.message, result.value)


def _recovered(result: Result) -> Recovered:
    return Recovered(result.count or 0, result.message, result.value)


class QueueListView(ApiView):
    @operation("list_queues", Page[QueueView], query=PageQuery)
    def get(self, request: Request) -> Response:
        """List the queues by name, with their counts, their limits and what holds them back."""
        rows = queues.list_queues(self.caller)
        found = cut(self.links, rows, attrgetter("name"), **self.query)
        queues.add_pauses(self.caller, found.results)
        return self.respond(found)


class QueueDetailView(ApiView):
    @operation("get_queue", QueueView)
    def get(self, request: Request, queue: str) -> Response:
        """Read one queue. It is found at once, even if it is not listed yet."""
        return self.respond(queues.get_queue_view(self.caller, queue))

    delete = deletes("obliterate_queue")


class EventListView(ApiView):
    @operation("list_events", Page[EventView], query=EventQuery)
    def get(self, request: Request, queue: str) -> Response:
        """Follow a queue's events, oldest first. The stream has no end, so `next` is never null."""
        after, limit = self.query["after"], self.query["limit"]
        wait = timedelta(milliseconds=self.query["timeout_ms"] or 0)
        found = events.read_events(self.caller, queue, after, limit, wait)
        return self.respond(Page(found.items, self.links.again(after=found.last_id)))


class BandsView(ApiView):
    @operation("list_bands", Page[Band])
    def get(self, request: Request, queue: str) -> Response:
        """List the priority bands, most urgent first, with their ranges and counts."""
        return self.respond(Page(queues.queue_bands(self.caller, queue)))

    put, delete = setting_handlers(
        "set_bands",
        QueueView,
        {"bands": [{"name": "vip", "bandwidth": 1000}, {"name": "free", "bandwidth": 1000}]},
        "Remove the priority bands.",
    )


def _setting_path(part: str, name: str, example: Any, removal: str) -> URLPattern:
    put, delete = setting_handlers(name, QueueView, example, removal)
    return view_path(f"{QUEUE}/{part}", name, put=put, delete=delete)


urlpatterns = [
    path("queues", QueueListView.as_view(), name="queues"),
    path(QUEUE, QueueDetailView.as_view(), name="queue"),
    action_path(f"{QUEUE}/pause", "pause_queue", QueueView, example={"reason": "Upgrade"}),
    action_path(f"{QUEUE}/resume", "resume_queue", QueueView),
    action_path(
        f"{QUEUE}/clean",
        "clean_queue",
        Removed,
        present=_removed,
        example={"state": "completed", "grace_ms": 86_400_000},
    ),
    action_path(f"{QUEUE}/drain", "drain_queue", Removed, present=_removed),
    action_path(f"{QUEUE}/recover", "recover_leases", Recovered, present=_recovered),
    path(f"{QUEUE}/events", EventListView.as_view(), name="events"),
]
settings_urlpatterns = [
    _setting_path(
        "concurrency",
        "set_concurrency",
        {"concurrency": 10},
        "Remove the cap on how many jobs run at once.",
    ),
    _setting_path(
        "rate-limit",
        "set_rate_limit",
        {"max": 100, "duration_ms": 60_000},
        "Remove the rate limit.",
    ),
    _setting_path("max-size", "set_max_size", {"max_size": 100_000}, "Remove the maximum size."),
    view_path(
        f"{QUEUE}/hold",
        "hold_queue",
        put=performs("hold_queue", QueueView, example={"duration_ms": 60_000}),
        delete=deletes("lift_rate_limit"),
    ),
    _setting_path(
        "default-priority",
        "set_default_priority",
        {"priority": "normal"},
        "Give no priority to later jobs that state none.",
    ),
    path(f"{QUEUE}/bands", BandsView.as_view(), name="bands"),
    view_path(
        f"{QUEUE}/retention",
        "set_retention",
        put=performs(
            "set_retention",
            QueueView,
            example={"state": "completed", "age_ms": 86_400_000, "count": 10_000},
        ),
    ),
]
