"""Alerts and their rules."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.dashboard.addresses import given, pager, paginate
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.responses import page
from queuedeck.services.alerts import queries
from queuedeck.services.alerts.conditions import CONDITIONS
from queuedeck.services.queries.listing import page_rows

ON_OVERVIEW = 4
RECENT = 15


def firing_context(caller: Caller) -> dict[str, Any]:
    """The context of parts/firing.html."""
    firing = queries.list_alerts(caller, "firing", limit=page_rows(None, ON_OVERVIEW))
    count = sum(queries.count_firing(caller).values()) if firing.next else len(firing.items)
    return {"firing": firing.items, "firing_count": count}


@guarded()
def alerts(request: HttpRequest, caller: Caller) -> HttpResponse:
    """Those that are firing above the latest that have resolved, or only the latter."""
    queue, cursor = given(request, "queue"), given(request, "cursor")
    only_resolved = given(request, "status") == "resolved"
    paged = queries.list_alerts(caller, "resolved" if only_resolved else "firing", queue, cursor)
    resolved = paged
    if not only_resolved:
        resolved = queries.list_alerts(caller, "resolved", queue, limit=page_rows(None, RECENT))
    return page(
        request,
        caller,
        "pages/alerts",
        title="Alerts",
        queue=queue,
        only_resolved=only_resolved,
        firing=[] if only_resolved else paged.items,
        resolved=resolved,
        has_channels=bool(get_config().alert_channels),
        failing=queries.failing_channels(caller),
        **pager(request, paged.next),
    )


@guarded()
def alert(request: HttpRequest, caller: Caller, alert_id: str) -> HttpResponse:
    found = queries.get_alert(caller, alert_id)
    rules = (rule for rule in queries.list_rules(caller).items if rule.id == found.rule_id)
    context: dict[str, Any] = {"alert": found, "rule": next(rules, None), "section": "alerts"}
    return page(request, caller, "pages/alert", title=found.rule, **context)


@guarded()
def rules(request: HttpRequest, caller: Caller) -> HttpResponse:
    firing = queries.count_firing(caller)
    shown, paging = paginate(request, queries.list_rules(caller).items, 50)
    of_redis = {name for name, condition in CONDITIONS.items() if not condition.per_queue}
    return page(
        request,
        caller,
        "pages/alert_rules",
        title="Alert rules",
        every=5,
        rows=[(rule, firing.get(rule.id, 0), rule.when in of_redis) for rule in shown],
        channels=list(get_config().alert_channels),
        may_create=caller.may(Permission.ALERTS),
        **paging,
    )
