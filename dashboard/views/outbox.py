"""Jobs that are committed, and stuck on their way to Redis."""

from django.http import HttpRequest, HttpResponse

from queuedeck.auth.access import Caller
from queuedeck.dashboard.addresses import given, pager
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.responses import page
from queuedeck.services.queries.outbox import list_outbox, outbox_queues


@guarded()
def outbox(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue = given(request, "queue")
    listing = list_outbox(caller, queue, given(request, "cursor"))
    return page(
        request,
        caller,
        "pages/outbox",
        title="Outbox",
        queue=queue,
        queues=outbox_queues(caller, queue),
        entries=listing.items,
        **pager(request, listing.next),
    )
