"""One URL pattern for each path of the routes, and a JSON 404 for any other."""

from collections.abc import Callable, Iterator
from typing import Any

from django.conf import settings
from django.db.transaction import non_atomic_requests
from django.urls import URLPattern, path, re_path

import queuedeck.urlnames  # noqa: F401  Registers the converter.
from queuedeck.api.endpoint import Endpoint
from queuedeck.api.routes import ROUTES
from queuedeck.api.routing import PLACEHOLDER, Route

app_name = "api"


def _view(routes: list[Route]) -> Callable[..., Any]:
    view: Callable[..., Any] = Endpoint.as_view(routes={route.method: route for route in routes})
    # Redis does not roll back, so neither may the audit log. Nor should a wait hold a transaction.
    for alias in settings.DATABASES:
        view = non_atomic_requests(alias)(view)
    return view


def _patterns() -> Iterator[URLPattern]:
    by_path: dict[str, list[Route]] = {}
    for route in ROUTES:
        by_path.setdefault(route.path, []).append(route)
    for template, routes in by_path.items():
        pattern = PLACEHOLDER.sub(r"<qname:\1>", template.removeprefix("/"))
        name = routes[0].name.removeprefix("get_").removeprefix("list_")
        yield path(pattern, _view(routes), name=name)


urlpatterns = [*_patterns(), re_path("", _view([]))]
