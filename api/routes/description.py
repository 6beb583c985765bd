"""The OpenAPI document, and the page that shows it."""

from functools import cache
from importlib.resources import files
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render

from queuecore.errors import NotFound
from queuedeck.api import openapi
from queuedeck.api.routing import Ask, Media, Section
from queuedeck.csp import content_security_policy
from queuedeck.services.arguments import Choice

section = Section("Description")
# Served from here, so that a host need not install the package that holds them as an app.
ASSETS = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
SWAGGER_UI = "static/drf_spectacular_sidecar/swagger-ui-dist"


@section.read("/schema", dict[str, Any], Choice("format", choices=("json",)))
def get_schema(ask: Ask, **_: Any) -> dict[str, Any]:
    """Read this OpenAPI document."""
    return openapi.document(ask.links.root)


@section.read("/docs", Media(("text/html",)))
def get_docs(ask: Ask) -> HttpResponse:
    """Browse and try these routes. The page needs a signed-in browser, and no internet."""
    header = settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-")
    context = {"title": "REST API", "csrf": get_token(ask.request), "csrf_header": header}
    response = render(ask.request, "queuedeck/api/docs.html", context)
    response["Content-Security-Policy"] = content_security_policy()
    return response


@section.read("/docs/{file}", Media(tuple(ASSETS.values())))
def get_docs_file(ask: Ask, file: str) -> HttpResponse:
    """Read the script or the style sheet of that page."""
    if file not in ASSETS:
        raise NotFound(f"The files here are {' and '.join(ASSETS)}.")
    headers = {"Cache-Control": "private, max-age=86400"}
    return HttpResponse(_asset(file), f"{ASSETS[file]}; charset=utf-8", headers=headers)


@cache
def _asset(name: str) -> bytes:
    return files("drf_spectacular_sidecar").joinpath(f"{SWAGGER_UI}/{name}").read_bytes()
