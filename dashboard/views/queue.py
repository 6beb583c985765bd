"""One queue's charts and settings, and the charts of all."""

from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse

from queuecore.model.states import FINISHED
from queuedeck.auth.access import Caller
from queuedeck.dashboard.figures import chart_context
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.queue_status import (
    blocker_context,
    retention_words,
    state_links,
    status_badges,
)
from queuedeck.dashboard.responses import page
from queuedeck.services.queries.audit import queue_history
from queuedeck.services.queries.former_names import aliases_in, list_former_names
from queuedeck.services.queries.groups import limits_in_words
from queuedeck.services.queries.health import redis_health
from queuedeck.services.queries.queues import QueueView, get_queue_view, queue_bands
from queuedeck.services.queries.workers import count_by_state
from queuedeck.templatetags.queuedeck_pages import fine_span
from queuedeck.wording import counted


@guarded()
def queue(request: HttpRequest, caller: Caller, queue: str) -> HttpResponse:
    view, workers = get_queue_view(caller, queue), count_by_state(caller, queue)
    return page(
        request,
        caller,
        "pages/queue",
        title=queue,
        section="overview",
        queue=queue,
        badges=status_badges(view),
        states=state_links(view.counts, queue),
        settings=list(_settings(view)),
        workers=workers.total(),
        not_working=sorted(item for item in workers.items() if item[0] != "running"),
        aliases=len(aliases_in(caller, queue)) if view.workers else 0,
        bands=queue_bands(caller, queue) if view.bands else [],
        history=queue_history(caller, queue, 8),
        **blocker_context(view),
        **chart_context(request, caller, queue),
    )


@guarded()
def former_names(request: HttpRequest, caller: Caller, queue: str) -> HttpResponse:
    rows = list_former_names(caller, queue)
    return page(
        request,
        caller,
        "pages/former_names",
        title="Former names",
        section="overview",
        every=60,  # Each refresh scans the queue.
        queue=queue,
        rows=rows,
        is_partial=not all(row.complete for row in rows),
    )


@guarded()
def charts(request: HttpRequest, caller: Caller) -> HttpResponse:
    return page(
        request,
        caller,
        "pages/charts",
        title="Charts",
        every=10,
        health=redis_health(caller),
        **chart_context(request, caller, None),
    )


def _settings(view: QueueView) -> Iterator[dict[str, Any]]:
    def setting(label: str, value: object, action: str, state: str = "") -> dict[str, Any]:
        button = f"Change: {label.lower()}"
        return {"label": label, "value": value, "action": action, "state": state, "button": button}

    cap = f"{view.concurrency:,} at once" if view.concurrency else "No cap"
    yield setting("Concurrency", cap, "set_concurrency")
    limit = view.rate_limit
    rate = f"{limit.max:,} per {fine_span(limit.duration)}" if limit else "None"
    if view.rate_limited_for:
        rate += f", held for another {fine_span(view.rate_limited_for)}"
    yield setting("Rate limit", rate, "set_rate_limit")
    size = counted(view.max_size, "unfinished job") if view.max_size else "No limit"
    yield setting("Maximum size", size, "set_max_size")
    each = limits_in_words(view.group_limits) or "no limits"
    yield setting("Each group", each[0].upper() + each[1:], "set_default_group_limits")
    for state in FINISHED:
        kept = retention_words(view.retention.get(state))
        yield setting(f"Keep {state}", kept, "set_retention", state)
    yield setting("Default priority", view.default_priority or "None", "set_default_priority")
    yield setting("Priority bands", ", ".join(view.bands) or "None", "set_bands")
