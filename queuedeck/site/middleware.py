from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.middleware.gzip import GZipMiddleware
from django.utils.deprecation import MiddlewareMixin

from queuedeck.bodies import MAX_WITHOUT_DATA, stated_length
from queuedeck.conf import MIB
from queuedeck.csp import content_security_policy
from queuedeck.database_errors import database_page, unavailable
from queuedeck.error_pages import error_page

View = Callable[[HttpRequest], HttpResponse]


def guard(get_response: View) -> View:
    """All that the site needs of Django's common and clickjacking middleware, and a default CSP."""
    policy = content_security_policy()

    def middleware(request: HttpRequest) -> HttpResponse:
        request.get_host()  # Refuses an unknown host.
        if "HTTP_TRANSFER_ENCODING" in request.META and not request.META.get("CONTENT_LENGTH"):
            # Django would take the body for empty, and the action would run without its arguments.
            detail = "Send the body with a Content-Length header, not in chunks."
            return JsonResponse({"code": "length_required", "detail": detail}, status=411)
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", policy)
        response.headers.setdefault("X-Frame-Options", "DENY")
        return response

    return middleware


class LimitsAndOutages(MiddlewareMixin):
    """For the views that are Django's own, such as signing in and the admin's users."""

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        # Ours are exempt from the CSRF middleware, and check rights and sizes themselves.
        if stated_length(request) > MAX_WITHOUT_DATA and not getattr(view, "csrf_exempt", False):
            return error_page(413, "Too large", f"A form has at most {MAX_WITHOUT_DATA:,} bytes.")
        return None

    def process_exception(self, request: HttpRequest, raised: Exception) -> HttpResponse | None:
        error = unavailable(raised)
        return database_page(error) if error else None


class Compress(GZipMiddleware):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> Any:
        # Programs are seldom far away: for them, packing takes longer than sending.
        from_program = "HTTP_AUTHORIZATION" in request.META
        if from_program and isinstance(response, HttpResponse) and len(response.content) < MIB:
            return response
        return super().process_response(request, response)
