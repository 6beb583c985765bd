"""The kinds of answer: a page, a fragment of one, a dialog, and a toast."""

import json
from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import get_token
from django.template.loader import render_to_string
from django.utils import timezone

from queuecore.errors import QueueError
from queuecore.model.names import escape_surrogates
from queuecore.model.times import local_ms
from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.dashboard.navigation import navigation
from queuedeck.dashboard.notices import running_operations, site_notices
from queuedeck.dashboard.preferences import THEMES, theme_of
from queuedeck.errors import Discovering, http_status
from queuedeck.services.queries.scope import awaits_first_scan, visible_queues
from queuedeck.templatetags.queuedeck_links import link

REFRESH_SECONDS = 3
QUEUES_PER_SECOND = 50
DISCOVERING = "pages/discovering"
ERRORS = {
    400: ("That cannot be shown", "Correct the address, or start again from the overview."),
    403: ("You do not have access", "Ask an administrator for a Queuedeck role that allows it."),
    404: ("Not found", "It may have been removed, by an operator or by a retention rule."),
    503: ("Redis is unavailable", "Check that it is running. This page returns when it does."),
}


def is_htmx(request: HttpRequest) -> bool:
    return request.headers.get("HX-Request-Type") == "partial"


def is_refresh(request: HttpRequest) -> bool:
    return request.headers.get("HX-Source") == "main#main"


def fragment(
    request: HttpRequest, template: str, status: int = 200, **context: Any
) -> HttpResponse:
    # Not through render(): the host's context processors would cost every poll their queries.
    context |= {"request": request, "csrf_token": get_token(request)}
    html = render_to_string(f"queuedeck/{template}.html", context)
    return HttpResponse(escape_surrogates(html), status=status)


def page(
    request: HttpRequest,
    caller: Caller,
    template: str,
    *,
    title: str,
    every: float = REFRESH_SECONDS,
    problems: Mapping[str, str] | None = None,
    status: int = 200,
    **context: Any,
) -> HttpResponse:
    """The whole page, or only its <main> for a refresh. `every` is the seconds between those.

    A page that reads every queue passes the `problems` that its read met, if only an empty dict.
    """
    if problems is not None and every >= REFRESH_SECONDS:
        # Such a read is what costs Redis time, so with more queues it is made less often.
        every += len(visible_queues(caller)) // QUEUES_PER_SECOND
    if problems is not None and awaits_first_scan() and not visible_queues(caller):
        # Its empty list would say that all is well.
        context, template, every = {"section": template.removeprefix("pages/")}, DISCOVERING, 1
    healthy = status < 403
    has_access = caller.may(Permission.VIEW)
    context = {
        "section": template.removeprefix("pages/"),
        **context,
        "caller": caller,
        "content": f"queuedeck/{template}.html",
        "title": title,
        "every": every,
        "now_ms": local_ms(),
        "zone": timezone.get_current_timezone_name(),
        "notices": site_notices(caller, problems or {}, context.get("health")) if healthy else [],
        "has_access": has_access,
        "code": status,
    }
    if is_refresh(request):
        return fragment(request, "main", status, **context)
    frame = {
        **(navigation(context["section"]) if has_access else {}),
        "running": running_operations(caller) if healthy else [],
        "may_manage_team": caller.may(Permission.TEAM),
        "themes": THEMES,
        "theme": theme_of(request),
        "read_only": get_config().read_only,
    }
    return fragment(request, "frame", status, **context, **frame)


def dialog(
    request: HttpRequest, caller: Caller, name: str, title: str, status: int = 200, **context: Any
) -> HttpResponse:
    """Opened by its address, a dialog is a page of its own."""
    if is_htmx(request):
        return fragment(request, f"dialogs/{name}", status, title=title, **context)
    return page(request, caller, f"dialogs/{name}", title=title, every=0, status=status, **context)


def toast(
    request: HttpRequest, message: str, status: int = 204, **detail: str | bool | None
) -> HttpResponse:
    """Closes the dialog and refreshes the page. With `go`, it shows on that page instead."""
    if not is_htmx(request):
        return HttpResponseRedirect(str(detail.get("go") or link("overview")))
    answer: Mapping[str, Any] = {"message": message, "failed": status >= 400, **detail}
    headers = {"HX-Trigger": json.dumps({"queuedeck:answer": answer}), "HX-Reswap": "none"}
    return HttpResponse(status=status, headers=headers)


def show_error(request: HttpRequest, caller: Caller, error: QueueError) -> HttpResponse:
    status = http_status(error)
    if is_htmx(request) and not is_refresh(request):
        return toast(request, str(error)[:1000], status)
    if isinstance(error, Discovering):
        return page(request, caller, DISCOVERING, title="Looking for queues", every=1)
    title, advice = ERRORS.get(status, ("That did not work", ""))
    every = REFRESH_SECONDS if status == 503 else 0
    return page(
        request,
        caller,
        "pages/error",
        title=title,
        every=every,
        status=status,
        message=str(error),
        advice=advice,
    )
