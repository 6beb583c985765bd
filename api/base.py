"""The base of every view, and what a handler declares about itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from django.http import HttpRequest
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

import queuedeck.urlnames  # noqa: F401  Registers the converter that the views' paths use.
from queuecore.errors import InvalidInput
from queuedeck.api import shapes
from queuedeck.api.authentication import TokenOrSession
from queuedeck.api.errors import HEADERS, MethodNotAllowed, explain
from queuedeck.api.links import Links
from queuedeck.api.parsers import ExactJsonParser, JsonRequest, as_object, refuse_text_for_values
from queuedeck.api.renderers import ExactJsonRenderer
from queuedeck.auth.access import Caller, Permission
from queuedeck.bodies import check_sender
from queuedeck.services.actions import Result, perform
from queuedeck.services.serializers import StrictSerializer, validate

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Media(NamedTuple):
    """A body that is not one JSON value. The handler reads or writes it itself."""

    types: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One method of one path. The view and the OpenAPI document both go by it."""

    name: str
    description: str
    responses: Mapping[int, Any]  # The type of each successful status; None for no content.
    permission: Permission = Permission.VIEW  # The least that it needs. `perform` decides.
    further: str = ""  # In words, a permission that depends on what is asked.
    query: type[StrictSerializer] = StrictSerializer
    body: Sequence[Any] = ()  # Serializers, of which the JSON must fit one.
    upload: Media | None = None  # In place of JSON.
    headers: Mapping[str, Any] = field(default_factory=dict)  # Serializer fields, by header.
    example: Any = None
    tag: str = ""  # Its heading in the docs, if not that of its path.
    # For the command line, which answers as the route does:
    actions: Sequence[str] = ()  # The actions that it runs, if not the one of its name.
    present: Callable[[Result], Any] = attrgetter("value")  # From an action's result, the answer.


def operation(name: str, response: Any, **options: Any) -> Callable[[Handler], Handler]:
    """Declares a handler, which its docstring describes. See Operation's fields.

    `response` is the type of a 200, or a dict of types by status.
    """

    def declare(handler: Any) -> Any:
        options.setdefault("description", " ".join((handler.__doc__ or "").split()))
        responses = response if isinstance(response, dict) else {200: response}
        handler.operation = Operation(name=name, responses=responses, **options)
        return handler

    return declare


class IgnoreAccept(DefaultContentNegotiation):
    """Errors are JSON whatever a client accepts, and `format` is a parameter like any other."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class ApiView(APIView):
    """States each of DRF's policies, so that the host's REST_FRAMEWORK setting has no say."""

    authentication_classes = (TokenOrSession,)
    parser_classes = (ExactJsonParser,)
    renderer_classes = (ExactJsonRenderer,)
    content_negotiation_class = IgnoreAccept
    permission_classes = throttle_classes = ()
    versioning_class = None
    schema = None  # Keeps these views out of the host's own OpenAPI document.
    http_method_names = ["get", "post", "put", "patch", "delete", "head"]  # noqa: RUF012

    request: JsonRequest
    caller: Caller
    query: dict[str, Any]  # Validated.
    links: Links
    is_admitted = False

    @property
    def operation(self) -> Operation:
        declared: Operation = getattr(self, str(self.request.method).lower()).operation
        return declared

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Request:
        policies = self.get_parsers(), self.get_authenticators(), self.get_content_negotiator()
        return JsonRequest(request, *policies)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        if request.method not in self.allowed_methods:
            raise MethodNotAllowed(f"This route takes {', '.join(self.allowed_methods)}.")
        super().initial(request, *args, **kwargs)
        for name, values in request.query_params.lists():
            if len(values) > 1:
                raise InvalidInput(f"{name[:100]!r} is in the query more than once.")
        self.query = validate(self.operation.query, request.query_params.dict())
        self.links = Links(self.request.http)
        self.links.root  # noqa: B018  A bad Host header must fail before the change, not after it.

    def check_permissions(self, request: Any) -> None:
        """What can be refused from the headers, before the body is read."""
        self.caller, declared = request.auth, self.operation
        self.caller.require(Permission.VIEW)
        queue, target = self.kwargs.get("queue"), self.kwargs.get("id", "")
        check_sender(request.http, self.caller, declared.permission, queue, declared.name, target)
        self.is_admitted = True

    @cached_property
    def json(self) -> Any:
        """The body. `perform` validates it, so that a refusal is audited whatever was sent."""
        for serializer in self.operation.body:
            refuse_text_for_values(self.request.data, serializer)
        return self.request.data

    @property
    def body(self) -> dict[str, Any]:
        return as_object(self.json)

    def take(self, serializer: type[StrictSerializer]) -> Any:
        """Removes from the body, and validates, fields that are not the action's arguments."""
        names = serializer.shared().declared
        return validate(serializer, {name: self.body.pop(name, None) for name in names})

    def perform(self, action: str, arguments: Mapping[str, Any]) -> Result:
        """Runs an action on what the path names."""
        queue, target = self.kwargs.get("queue"), self.kwargs.get("id", "")
        return perform(self.caller, action, queue, target, arguments)

    def answer(self, result: Result) -> Response:
        return self.respond(self.operation.present(result))

    def respond(self, record: Any, status: int | None = None) -> Response:
        """By default with the first status that the operation declares."""
        responses = self.operation.responses
        status = status or next(iter(responses))
        if responses[status] is None:
            return Response(status=status)
        data = shapes.write(responses[status], record, self.links)
        is_new = status in (201, 202) and "url" in data
        return Response(data, status, headers={"Location": data["url"]} if is_new else None)

    def handle_exception(self, exc: Exception) -> Any:
        if self.is_admitted and isinstance(exc, InvalidInput):
            try:  # Whoever may not use the route hears that, whatever they sent.
                self.caller.require(self.operation.permission, self.kwargs.get("queue"))
            except Exception as refusal:
                self.is_admitted = False
                return self.handle_exception(refusal)
        status, error = explain(self.request.http, exc)
        return Response(error, status, headers=HEADERS.get(status))

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        # Answers hold job data, so no cache may keep one unless its route says so.
        response.headers.setdefault("Cache-Control", "no-store")
        response["X-Content-Type-Options"] = "nosniff"
        response = super().finalize_response(request, response, *args, **kwargs)
        try:  # Later, Django would answer a failure with its HTML page.
            return response.render() if isinstance(response, Response) else response
        except Exception as error:
            return self.finalize_response(request, self.handle_exception(error))
