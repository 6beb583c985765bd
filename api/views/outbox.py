"""Jobs that are committed, and stuck on their way to Redis."""

from dataclasses import dataclass

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.actions import action_path, deletes
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import Page, QueueQuery, ShortPageQuery, page
from queuedeck.api.shapes import publish
from queuedeck.services.actions import Result
from queuedeck.services.queries import outbox
from queuedeck.services.queries.outbox import OutboxEntryView
from queuedeck.urlnames import encode

publish(
    OutboxEntryView,
    "OutboxEntry",
    url=(str, lambda entry, links: f"{links.queue(entry.queue)}/outbox/{encode(entry.id)}"),
)

OUTBOX = "queues/<qname:queue>/outbox"


class OutboxQuery(QueueQuery, ShortPageQuery):
    pass


@dataclass(frozen=True)
class OutboxChange:
    count: int  # Of jobs.
    detail: str


def _change(result: Result) -> OutboxChange:
    return OutboxChange(result.count or 0, result.message)


class OutboxListView(ApiView):
    @operation("list_outbox", Page[OutboxEntryView], query=OutboxQuery)
    def get(self, request: Request) -> Response:
        """List the entries that should have reached Redis by now, oldest first."""
        return self.respond(page(self.links, outbox.list_outbox(self.caller, **self.query)))


class OutboxEntryDetailView(ApiView):
    @operation("get_outbox_entry", OutboxEntryView)
    def get(self, request: Request, queue: str, id: str) -> Response:
        """Read a stuck entry, with the data of its first 100 jobs."""
        return self.respond(outbox.get_outbox_entry(self.caller, queue, id))

    delete = deletes("discard_outbox_entry")


urlpatterns = [
    path("outbox", OutboxListView.as_view(), name="outbox"),
    action_path(f"{OUTBOX}/retry", "retry_outbox", OutboxChange, present=_change),
    action_path(f"{OUTBOX}/discard", "discard_outbox", OutboxChange, present=_change),
    path(f"{OUTBOX}/<qname:id>", OutboxEntryDetailView.as_view(), name="outbox_entry"),
    action_path(f"{OUTBOX}/<qname:id>/retry", "retry_outbox_entry", OutboxChange, present=_change),
]
