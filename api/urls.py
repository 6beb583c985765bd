"""One URL pattern for each path of the routes, and a JSON 404 for any other."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest
from django.urls import URLPattern, path, re_path

import queuedeck.urlnames  # noqa: F401  Registers the converter.
from queuedeck.api.endpoint import Endpoint
from queuedeck.api.routes import ROUTES
from queuedeck.api.routing import PLACEHOLDER, Media, Route
from queuedeck.auth.login_url import login_url

app_name = "api"


def _view(routes: list[Route]) -> Callable[..., Any]:
    view = Endpoint.as_view(routes={route.method: route for route in routes})
    is_page = any(Media(("text/html",)) in route.answers.values() for route in routes)
    return _with_sign_in(view) if is_page else view


def _with_sign_in(view: Callable[..., Any]) -> Callable[..., Any]:
    """Someone who opens a page while signed out gets the sign-in form, not an error in JSON."""

    @wraps(view)
    def page(request: HttpRequest) -> Any:
        response = view(request)
        is_browser = "Authorization" not in request.headers and request.accepts("text/html")
        if response.status_code == 401 and is_browser:
            return redirect_to_login(request.get_full_path(), login_url())
        return response

    return page


def _patterns() -> Iterator[URLPattern]:
    by_path: dict[str, list[Route]] = {}
    for route in ROUTES:
        by_path.setdefault(route.path, []).append(route)
    for template, routes in by_path.items():
        pattern = PLACEHOLDER.sub(r"<qname:\1>", template.removeprefix("/"))
        name = routes[0].name.removeprefix("get_").removeprefix("list_")
        yield path(pattern, _view(routes), name=name)


urlpatterns = [*_patterns(), re_path("", _view([]))]
