"""The OpenAPI document, the page that shows it, and the answer to a path that is not in it."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.urls import URLPattern, path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.errors import NotFound
from queuedeck.api.base import ApiView, Media, operation
from queuedeck.api.links import Links
from queuedeck.api.parsers import JsonRequest
from queuedeck.auth.login_url import login_url
from queuedeck.csp import content_security_policy
from queuedeck.errors import NotAuthenticated
from queuedeck.services import fields
from queuedeck.services.serializers import StrictSerializer

# Served from here, so that a host need not install the package that holds them as an app.
ASSETS = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
SWAGGER_UI = "static/drf_spectacular_sidecar/swagger-ui-dist"


class SchemaQuery(StrictSerializer):
    format = fields.ChoiceField(choices=("json",), default=None)


class SchemaView(ApiView):
    sections: Mapping[str, Sequence[URLPattern]] = {}

    @operation("get_schema", dict[str, Any], query=SchemaQuery)
    def get(self, request: Request) -> Response:
        """Read this OpenAPI document."""
        from queuedeck.api.schema import document  # Slow to import, and few processes need it.

        return Response(document(self.sections, self.links.root))


class DocsView(ApiView):
    @operation("get_docs", Media(("text/html",)))
    def get(self, request: JsonRequest) -> HttpResponse:
        """Browse and try these routes. The page needs a signed-in browser, and no internet."""
        header = settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-")
        context = {"title": "REST API", "csrf": get_token(request.http), "csrf_header": header}
        response = render(request.http, "queuedeck/api/docs.html", context)
        response["Content-Security-Policy"] = content_security_policy()
        return response

    def handle_exception(self, exc: Exception) -> Any:
        """Someone who opens the page while signed out gets the sign-in form, not JSON."""
        request = self.request.http
        is_browser = "Authorization" not in request.headers and request.accepts("text/html")
        if isinstance(exc, NotAuthenticated) and is_browser:
            return redirect_to_login(request.get_full_path(), login_url())
        return super().handle_exception(exc)


class DocsFileView(ApiView):
    @operation("get_docs_file", Media(tuple(ASSETS.values())))
    def get(self, request: Request, file: str) -> HttpResponse:
        """Read the script or the style sheet of that page."""
        if file not in ASSETS:
            raise NotFound(f"The files here are {' and '.join(ASSETS)}.")
        headers = {"Cache-Control": "private, max-age=86400"}
        return HttpResponse(_asset(file), f"{ASSETS[file]}; charset=utf-8", headers=headers)


class NoRouteView(ApiView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise NotFound(
            f"There is no route {request.path[:200]!r}. Routes have no trailing slash, "
            f"and are listed at {Links(self.request.http).root}/docs. "
            "A slash in a name or an id is written ~2F, not %2F."
        )


def urlpatterns(sections: Mapping[str, Sequence[URLPattern]]) -> list[URLPattern]:
    return [
        path("schema", SchemaView.as_view(sections=sections), name="schema"),
        path("docs", DocsView.as_view(), name="docs"),
        path("docs/<qname:file>", DocsFileView.as_view(), name="docs_file"),
    ]


@cache
def _asset(name: str) -> bytes:
    return files("drf_spectacular_sidecar").joinpath(f"{SWAGGER_UI}/{name}").read_bytes()
