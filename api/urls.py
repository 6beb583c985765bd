"""One URL pattern for each path of the routes, and a JSON 404 for any other."""

from collections.abc import Callable, Iterator
from typing import Any

from django.urls import URLPattern, path, re_path

import queuedeck.urlnames  # noqa: F401  Registers the converter.
from queuedeck.api.endpoint import Endpoint
from queuedeck.api.routes import ROUTES
from queuedeck.api.routing import PLACEHOLDER, Route

app_name = "api"


def _view(routes: list[Route]) -> Callable[..., Any]:
    return Endpoint.as_view(routes={route.method: route for route in routes})


def _patterns() -> Iterator[URLPattern]:
    by_path: dict[str, list[Route]] = {}
    for route in ROUTES:
        by_path.setdefault(route.path, []).append(route)
    for template, routes in by_path.items():
        pattern = PLACEHOLDER.sub(r"<qname:\1>", template.removeprefix("/"))
        name = routes[0].name.removeprefix("get_").removeprefix("list_")
        yield path(pattern, _view(routes), name=name)


urlpatterns = [*_patterns(), re_path("", _view([]))]
