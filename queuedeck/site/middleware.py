from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.middleware.gzip import GZipMiddleware

POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"

View = Callable[[HttpRequest], HttpResponse]


def guard(get_response: View) -> View:
    """All that the site needs of Django's common and clickjacking middleware, and a default CSP."""

    def middleware(request: HttpRequest) -> HttpResponse:
        request.get_host()  # Refuses an unknown host.
        if "HTTP_TRANSFER_ENCODING" in request.META and not request.META.get("CONTENT_LENGTH"):
            # Django would take the body for empty, and the action would run without its arguments.
            detail = "Send the body with a Content-Length header, not in chunks."
            return JsonResponse({"code": "length_required", "detail": detail}, status=411)
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.setdefault("X-Frame-Options", "DENY")
        return response

    return middleware


class Compress(GZipMiddleware):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> Any:
        # Packing a small REST answer takes longer than sending it.
        if "HTTP_AUTHORIZATION" in request.META and len(getattr(response, "content", "")) < 65536:
            return response
        return super().process_response(request, response)
