"""Suspended jobs, by what they wait for."""

from django.http import HttpRequest, HttpResponse

from queuedeck.auth.access import Caller
from queuedeck.dashboard.addresses import given
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.responses import page
from queuedeck.services.queries.waits import list_waits

MAX_ROWS = 200


@guarded()
def waits(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue = given(request, "queue")
    listing = list_waits(caller, queue)
    return page(
        request,
        caller,
        "pages/waits",
        title="Waits",
        every=0,  # Each refresh would read every delayed job.
        problems=listing.problems,
        queue=queue,
        groups=listing.items[:MAX_ROWS],
    )
