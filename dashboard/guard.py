"""What wraps every view: sign-in, CSRF, the time zone, security headers and error pages."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt, csrf_protect

from queuecore.errors import QueueError
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.login_url import login_url
from queuedeck.bodies import check_form_size, check_sender
from queuedeck.csp import content_security_policy
from queuedeck.dashboard.preferences import zone_of
from queuedeck.dashboard.responses import is_htmx, is_refresh, show_error, toast
from queuedeck.database_errors import database_page, unavailable
from queuedeck.errors import NotAuthenticated, NotRecorded
from queuedeck.services.actions import all_actions

View = Callable[..., HttpResponseBase]


def guarded(*methods: str) -> Callable[[View], View]:
    """The view gets the Caller after the request. It relies on none of the host's middleware."""
    allowed = methods or ("GET", "HEAD")

    def decorate(view: View) -> View:
        @csrf_protect
        def protected(request: HttpRequest, caller: Caller, **names: Any) -> HttpResponseBase:
            caller.require(Permission.VIEW)
            return view(request, caller, **names)

        @wraps(view)
        def guard(request: HttpRequest, **names: Any) -> HttpResponseBase:
            if request.method not in allowed:
                return HttpResponseNotAllowed(allowed)
            try:
                with timezone.override(zone_of(request)):
                    response = _answer(protected, request, names)
            except Exception as raised:
                if not (error := unavailable(raised)):
                    raise
                is_toast = is_htmx(request) and not is_refresh(request)
                response = toast(request, str(error), 503) if is_toast else database_page(error)
                response["Queuedeck-Outage"] = "database"
            response["Content-Security-Policy"] = content_security_policy()
            response["Cache-Control"] = "no-store"
            response["X-Content-Type-Options"] = "nosniff"
            response["Queuedeck-Page"] = "1"  # Tells our scripts that no proxy answered instead.
            return response

        # An audit entry must be committed before its effect, and a bulk operation before it runs.
        unwrapped = transaction.non_atomic_requests(guard)
        # CSRF is checked inside. The middleware would parse a body before anyone's rights.
        unwrapped = csrf_exempt(unwrapped)
        # Django's LoginRequiredMiddleware would answer a refresh with the sign-in page itself.
        return login_not_required(unwrapped)

    return decorate


def _answer(view: View, request: HttpRequest, names: dict[str, Any]) -> HttpResponseBase:
    caller = Caller.of(request, "dashboard")
    try:
        if request.method == "POST":
            action = all_actions().get(names.get("name", ""))
            check_sender(
                request,
                caller,
                action.permission if action else Permission.VIEW,
                names.get("queue") or None,
                action.name if action else "",
                names.get("target", ""),
            )
            check_form_size(request)
        return view(request, caller, **names)
    except NotAuthenticated:
        return _to_login(request)
    except NotRecorded:
        raise
    except QueueError as error:
        return show_error(request, caller, error)


def _to_login(request: HttpRequest) -> HttpResponse:
    if not is_htmx(request):
        return redirect_to_login(request.get_full_path(), login_url())
    # The session ended under an open page: come back to that page, not to its fragment.
    current = urlsplit(request.headers.get("HX-Current-URL", ""))
    back = current._replace(scheme="", netloc="").geturl()
    login = redirect_to_login(back, login_url())["Location"]
    return HttpResponse(status=401, headers={"HX-Redirect": login})
