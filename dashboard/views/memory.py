"""Which queues and states take Redis's memory, and when it will be full."""

from collections import Counter

from django.http import HttpRequest, HttpResponse

from queuecore.model.states import FINISHED
from queuedeck.auth.access import Caller, Permission
from queuedeck.dashboard.addresses import given, paginate
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.queue_status import retention_words
from queuedeck.dashboard.responses import page
from queuedeck.services.queries.health import redis_health
from queuedeck.services.queries.memory import MemoryUse, forecasts, memory_use

PAGE_SIZE = 15


@guarded()
def memory(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue = given(request, "queue")
    listing, health = memory_use(caller, queue), redis_health(caller)
    uses = listing.items
    shown, paging = paginate(request, uses, PAGE_SIZE)
    by_state: Counter[str] = Counter()
    for use in uses:
        for one in use.states:
            by_state["finished" if one.state in FINISHED else "unfinished"] += one.bytes or 0
        by_state["other"] += use.other_bytes or 0
    return page(
        request,
        caller,
        "pages/memory",
        title="Memory",
        every=10,
        problems=listing.problems,
        queue=queue,
        forecasts=forecasts(health),
        totals=by_state,
        is_unsampled=any(use.bytes is None for use in uses),
        largest=max((size or 1 for use in uses for size in _sizes(use)), default=1),
        rows=[
            {
                "use": use,
                "states": [
                    (one, retention_words(one.retention) if one.state in FINISHED else "")
                    for one in use.states
                ],
                "may_limit": caller.may(Permission.LIMITS, use.queue),
                "may_clean": caller.may(Permission.CLEAN, use.queue),
            }
            for use in shown
        ],
        **paging,
    )


def _sizes(use: MemoryUse) -> list[int | None]:
    return [use.other_bytes, *(one.bytes for one in use.states)]
