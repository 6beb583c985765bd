"""A queue's groups: who has how much waiting, and the buttons to limit them."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from queuedeck.auth.access import Caller
from queuedeck.dashboard.addresses import given, here, pager
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.queue_status import blocker_context
from queuedeck.dashboard.responses import page
from queuedeck.services.queries.groups import get_group, limits_in_words, list_groups
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.queues import get_queue_view

ORDERS = {"backlog": "Largest", "age": "Oldest", "running": "Busiest"}


@guarded()
def groups(request: HttpRequest, caller: Caller, queue: str) -> HttpResponse:
    view, name = get_queue_view(caller, queue), given(request, "name")
    sort: Any = given(request, "sort") or "backlog"
    if name:
        listing = Listing([get_group(caller, queue, name)])
    else:
        listing = list_groups(caller, queue, sort, given(request, "cursor"))
    orders = ORDERS | ({"blocked": "Blocked"} if view.blocked_groups or sort == "blocked" else {})
    return page(
        request,
        caller,
        "pages/groups",
        title=f"Groups of {queue}",
        section="overview",
        queue=queue,
        name=name or "",
        sort=sort,
        groups=listing.items,
        default_limits=limits_in_words(view.group_limits),
        orders=[
            (label, here(request, sort=key, cursor=None, name=None), key == sort and not name)
            for key, label in orders.items()
        ],
        **blocker_context(view),
        **pager(request, listing.next),
    )
