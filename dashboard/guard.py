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
from django.views.decorators.csrf import csrf_protect

from queuecore.errors import QueueError
from queuedeck.access import Caller, Permission
from queuedeck.csp import content_security_policy
from queuedeck.dashboard.preferences import zone_of
from queuedeck.dashboard.responses import is_htmx, show_error
from queuedeck.errors import NotAuthenticated
from queuedeck.login_url import login_url

View = Callable[..., HttpResponseBase]


def guarded(*methods: str) -> Callable[[View], View]:
    """The view gets the Caller after the request. It relies on none of the host's middleware."""
    allowed = methods or ("GET", "HEAD")

    def decorate(view: View) -> View:
        @wraps(view)
        def guard(request: HttpRequest, **names: Any) -> HttpResponseBase:
            if request.method not in allowed:
                return HttpResponseNotAllowed(allowed)
            caller = Caller.of(request, "dashboard")
            with timezone.override(zone_of(request)):
                try:
                    caller.require(Permission.VIEW)
                    response = view(request, caller, **names)
                except NotAuthenticated:
                    response = _to_login(request)
                except QueueError as error:
                    response = show_error(request, caller, error)
            response["Content-Security-Policy"] = content_security_policy()
            response["Cache-Control"] = "no-store"
            response["X-Content-Type-Options"] = "nosniff"
            response["Queuedeck-Page"] = "1"  # Tells our scripts that no proxy answered instead.
            return response

        # An audit entry must be committed before its effect, and a bulk operation before it runs.
        unwrapped = transaction.non_atomic_requests(csrf_protect(guard))
        # Django's LoginRequiredMiddleware would answer a refresh with the sign-in page itself.
        return login_not_required(unwrapped)

    return decorate


def _to_login(request: HttpRequest) -> HttpResponse:
    if not is_htmx(request):
        return redirect_to_login(request.get_full_path(), login_url())
    # The session ended under an open page: come back to that page, not to its fragment.
    current = urlsplit(request.headers.get("HX-Current-URL", ""))
    back = current._replace(scheme="", netloc="").geturl()
    login = redirect_to_login(back, login_url())["Location"]
    return HttpResponse(status=401, headers={"HX-Redirect": login})
