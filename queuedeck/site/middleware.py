from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.middleware.gzip import GZipMiddleware

from queuedeck.conf import MIB
from queuedeck.csp import content_security_policy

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


class Compress(GZipMiddleware):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> Any:
        # Programs are seldom far away: for them, packing takes longer than sending.
        from_program = "HTTP_AUTHORIZATION" in request.META
        if from_program and isinstance(response, HttpResponse) and len(response.content) < MIB:
            return response
        return super().process_response(request, response)
