"""The one view: it serves the routes of one path."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request
from rest_framework.views import APIView

from queuecore.errors import InvalidInput, NotFound
from queuedeck import exactjson
from queuedeck.api import shapes
from queuedeck.api.authentication import TokenOrSession
from queuedeck.api.errors import MethodNotAllowed, explain
from queuedeck.api.links import Links
from queuedeck.api.routing import Ask, Reply, Route
from queuedeck.auth.access import Caller, Permission
from queuedeck.bodies import check_sender
from queuedeck.services.arguments import clean_arguments


class Endpoint(APIView):
    """States each of DRF's policies, so that the host's REST_FRAMEWORK setting has no say."""

    authentication_classes = (TokenOrSession,)
    content_negotiation_class = DefaultContentNegotiation
    parser_classes = renderer_classes = permission_classes = throttle_classes = ()
    schema = None  # Keeps these routes out of the host's own OpenAPI document.

    routes: Mapping[str, Route] = {}  # By method. None at all for a path that does not exist.

    @property
    def allowed_methods(self) -> list[str]:
        return [*self.routes, "HEAD"] if "GET" in self.routes else [*self.routes]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """Nothing to negotiate: one version, one format, and the door checks permissions."""
        if not self.routes:
            raise NotFound(
                f"There is no route {request.path[:200]!r}. Routes have no trailing slash, "
                f"and are listed at {Links(request._request).root}/docs. "
                "A slash in a name or an id is written ~2F, not %2F."
            )
        if request.method not in self.allowed_methods:
            raise MethodNotAllowed(f"This route takes {', '.join(self.allowed_methods)}.")
        self.perform_authentication(request)

    def serve(self, request: Request, **path: str) -> HttpResponseBase:
        route = self.routes["GET" if request.method == "HEAD" else str(request.method)]
        caller: Any = request.auth
        caller.require(Permission.VIEW)
        target = path.get("id", "")
        check_sender(
            request._request, caller, route.permission, path.get("queue"), route.name, target
        )
        try:
            return _answer(route, request._request, caller, path)
        except InvalidInput:
            # Whoever may not use the route hears that, whatever they sent.
            caller.require(route.permission, path.get("queue"))
            raise

    get = post = put = patch = delete = serve

    def handle_exception(self, exc: Exception) -> Any:
        status, error = explain(self.request._request, exc)
        response = _json_response(status, error)
        if status == 401:
            response["WWW-Authenticate"] = "Bearer"
        return response

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        # Answers hold job data, so no cache may keep one unless its route says so.
        response.headers.setdefault("Cache-Control", "no-store")
        response["X-Content-Type-Options"] = "nosniff"
        return super().finalize_response(request, response, *args, **kwargs)


def _answer(
    route: Route, request: HttpRequest, caller: Caller, path: Mapping[str, str]
) -> HttpResponseBase:
    for name, values in request.GET.lists():
        if len(values) > 1:
            raise InvalidInput(f"{name[:100]!r} is in the query more than once.")
    query = clean_arguments(route.query, request.GET.dict())
    links = Links(request)
    links.root  # noqa: B018  A bad Host header must fail before the change, not after it.
    value = route.handler(Ask(route, request, caller, links, path), **{**query, **path})
    if isinstance(value, HttpResponseBase):
        return value
    status, value = value if isinstance(value, Reply) else (next(iter(route.answers)), value)
    if route.answers[status] is None:
        response = HttpResponse(status=status)
        del response["Content-Type"]
        return response
    written = shapes.write(route.answers[status], value, links)
    response = _json_response(status, written)
    if status in (201, 202) and "url" in written:
        response["Location"] = written["url"]
    return response


def _json_response(status: int, value: Any) -> HttpResponse:
    content = exactjson.render(value).encode()
    return HttpResponse(content, status=status, content_type="application/json")
