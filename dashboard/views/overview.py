"""All queues at a glance."""

from collections.abc import Callable, Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.html import escape
from django.utils.safestring import SafeString

from queuedeck.auth.access import Caller, Permission
from queuedeck.dashboard.addresses import here, paginate
from queuedeck.dashboard.figures import figure, settled
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.queue_status import drain_words, needs_attention, status_badges
from queuedeck.dashboard.responses import REFRESH_SECONDS, page
from queuedeck.dashboard.views.alerts import firing_context
from queuedeck.services.queries.charts import Drain, chart, sparklines
from queuedeck.services.queries.health import redis_health
from queuedeck.services.queries.memory import piles
from queuedeck.services.queries.queues import QueueView, add_pauses, list_queues, total_counts
from queuedeck.templatetags.queuedeck_links import link

PAGE_SIZE = 40
CHARTS_UP_TO = 12  # Queues. More of them would push the charts off the screen.
COUNTED = ("waiting", "active", "delayed", "failed", "completed")
ON_A_PHONE = ("waiting", "failed")
# Each sorts with its largest value first.
ORDERS: dict[str, Callable[[QueueView], float]] = {
    "status": needs_attention,
    "waiting": lambda view: view.ready,
    "active": lambda view: view.counts["active"],
    "delayed": lambda view: view.counts["delayed"],
    "failed": lambda view: view.counts["failed"],
    "completed": lambda view: view.counts["completed"],
    "oldest": lambda view: view.oldest_ready_age.total_seconds() if view.oldest_ready_age else -1,
}


@guarded()
def overview(request: HttpRequest, caller: Caller) -> HttpResponse:
    listing = list_queues(caller)
    views = listing.items
    name = request.GET.get("name", "")
    # Rows keep their places while all fit on a page. Beyond that, trouble must not hide on page 9.
    sort = request.GET.get("sort") or ("status" if len(views) > PAGE_SIZE else "name")
    matching = [view for view in views if name.casefold() in view.name.casefold()]
    if sort in ORDERS:
        matching.sort(key=ORDERS[sort], reverse=True)
    shown, paging = paginate(request, matching, PAGE_SIZE)

    add_pauses(caller, shown)
    piled = piles(views)
    sparks = sparklines(caller, [view.name for view in shown])
    rows = [
        {
            "queue": view,
            "status": status_badges(view),
            "pause": view.pause,
            "note": view.problem or _backlog_note(view, sparks[view.name].drain),
            "counts": SafeString("".join(_count_cells(view))),
            "trend": sparks[view.name].completed[:-1],
        }
        for view in shown
    ]
    return page(
        request,
        caller,
        "pages/overview",
        title="Overview",
        every=1 if listing.discovering else REFRESH_SECONDS,
        problems=listing.problems,
        health=redis_health(caller),
        may_add=caller.may(Permission.ADD),
        piles=piled,
        may_limit=piled and caller.may(Permission.LIMITS, piled[0][0]),
        name=name,
        rows=rows,
        columns=_columns(request, sort),
        **paging,
        **firing_context(caller),
        **_totals(caller, views),
    )


def _backlog_note(view: QueueView, drain: Drain) -> str:
    words = drain_words(drain) if view.ready else ""
    return words and f"Backlog: {words.lower()}"


def _totals(caller: Caller, views: list[QueueView]) -> dict[str, Any]:
    hour, totals = settled(chart(caller)), total_counts(views)
    points = hour.points[-31:-1]
    latest = next((point for point in points[:-4:-1] if point.completed is not None), None)
    has_charts = len(views) <= CHARTS_UP_TO
    return {
        "has_charts": has_charts,
        "figures": [figure(hour, name) for name in ("throughput", "backlog") if has_charts],
        "queue_count": len(views),
        "stuck": sum(map(needs_attention, views)),
        "totals": totals,
        "ready": sum(view.ready for view in views),
        "oldest": min(filter(None, (view.oldest_ready_at for view in views)), default=None),
        "expired": sum(view.expired_leases for view in views),
        "schedulers": sum(view.schedulers for view in views),
        "completed_trend": [point.completed for point in points],
        "failed_trend": [point.failed for point in points],
        "completed_rate": latest and latest.completed,
        "failed_rate": latest and latest.failed,
    }


def _columns(request: HttpRequest, sort: str) -> Iterator[dict[str, str]]:
    labels = {"name": "Queue", "waiting": "Ready", "oldest": "Oldest ready"}
    for name in ("name", *ORDERS):
        direction = "ascending" if name == "name" else "descending"
        yield {
            "label": labels.get(name, name.capitalize()),
            "classes": "" if name in ("name", "status") else _classes(name),
            "url": here(request, sort=name, cursor=None),
            "order": direction if name == sort else "",
        }


def _classes(column: str) -> str:
    return "num" if column in ON_A_PHONE else "num wide"


def _count_cells(view: QueueView) -> Iterator[str]:
    jobs = escape(link("jobs", queue=view.name))
    for state in COUNTED:
        number = view.ready if state == "waiting" else view.counts[state]
        if not number:
            yield f'<td class="{_classes(state)} zero">0</td>'
            continue
        listed = "ready" if state == "waiting" else state
        tone = ' class="toned bad"' if state == "failed" else ""
        cell = f'<a{tone} href="{jobs}&amp;state={listed}">{number:,}</a>'
        yield f'<td class="{_classes(state)}">{cell}</td>'
