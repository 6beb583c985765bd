"""What a route is. Its view, its URL pattern and its OpenAPI entry all derive from this."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from django.http import HttpRequest

from queuecore.errors import InvalidInput
from queuedeck.api.bodies import as_object, read_json, refuse_text_for_values
from queuedeck.api.links import Links
from queuedeck.api.shapes import Schema
from queuedeck.auth.access import Caller, Permission
from queuedeck.services.actions import Result, get_action, perform
from queuedeck.services.arguments import Argument, clean_arguments, object_schema
from queuedeck.services.catalogue import REASON

PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass
class Ask:
    """One request, as a route's handler gets it."""

    route: "Route"
    request: HttpRequest
    caller: Caller
    links: Links
    path: Mapping[str, str]  # Its placeholders, decoded.

    @cached_property
    def json(self) -> Any:
        schema = self.route.body if isinstance(self.route.body, dict) else {}
        value = read_json(self.request)
        refuse_text_for_values(value, schema)
        return value

    @property
    def body(self) -> dict[str, Any]:
        return as_object(self.json)

    def take(self, argument: Argument) -> Any:
        """Removes from the body a field that is not one of the action's arguments."""
        given = {argument.name: self.body.pop(argument.name, None)}
        return clean_arguments([argument], given)[argument.name]

    def perform(self, action: str, arguments: Mapping[str, Any]) -> Result:
        """Runs an action on what the path names."""
        queue, target = self.path.get("queue"), self.path.get("id", "")
        return perform(self.caller, action, queue, target, arguments)


class Reply(NamedTuple):
    """For a handler that does not answer with the route's first status."""

    status: int
    value: Any


class Media(NamedTuple):
    """A body that is not one JSON value. The handler makes the response itself."""

    types: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Route:
    method: str
    path: str  # Such as "/queues/{queue}/jobs/{id}".
    name: str
    tag: str
    description: str
    # Called with the Ask, and with the path's and the query's values as keywords.
    handler: Callable[..., Any]
    permission: Permission  # The least that it needs. The door decides; this is what we publish.
    further: str = ""  # In words, a permission that depends on what is asked.
    answers: Mapping[int, Any]  # The type of each successful status; None for no content.
    query: Sequence[Argument] = ()
    body: Schema | Media | None = None
    headers: Mapping[str, Argument] = field(default_factory=dict)
    example: Any = None


ROUTES: list[Route] = []
Handler = TypeVar("Handler", bound=Callable[..., Any])


def requiring_one(schema: Schema, names: Sequence[str]) -> Schema:
    """Each choice is a whole object, as client generators drop the fields beside a `oneOf`."""
    choices = []
    for name in names:
        fields = {**schema["properties"], name: {**schema["properties"][name], "nullable": False}}
        required = [*schema.get("required", ()), name]
        choices.append({**schema, "properties": fields, "required": required})
    return {"oneOf": choices} if choices else schema


class Section:
    """The routes under one heading of the docs."""

    def __init__(self, tag: str) -> None:
        self.tag = tag

    def route(self, method: str, path: str, **declaration: Any) -> Callable[[Handler], Handler]:
        """Declares a handler. Its docstring describes the route. See Route's fields."""

        def register(handler: Handler) -> Handler:
            description = " ".join((handler.__doc__ or "").split())
            known = {"name": handler.__name__, "description": description, **declaration}
            ROUTES.append(Route(method=method, path=path, tag=self.tag, handler=handler, **known))
            return handler

        return register

    def read(self, path: str, answer: Any, *query: Argument) -> Callable[[Handler], Handler]:
        """A GET for whoever may view."""
        return self.route(
            "GET", path, permission=Permission.VIEW, answers={200: answer}, query=query
        )

    def action(
        self,
        method: str,
        path: str,
        name: str,
        answer: Any,
        status: int = 200,
        present: Callable[[Result], Any] = lambda result: result.value,
        example: Any = None,
        either: Sequence[str] = (),
    ) -> None:
        """An action as it is: its arguments are the body, or the query of a DELETE.

        It needs exactly one of the arguments named in `either`.
        """
        action = get_action(name)
        in_query = method == "DELETE"

        def handler(ask: Ask, **_: Any) -> Any:
            return present(ask.perform(name, {**ask.request.GET.dict(), **ask.body}))

        arguments = [*action.arguments, REASON]
        self.route(
            method,
            path,
            name=name,
            description=action.description,
            permission=action.permission,
            answers={204: None} if answer is None else {status: answer},
            query=arguments if in_query else (),
            body=None if in_query else requiring_one(object_schema(arguments), either),
            example=example,
        )(handler)

    def setting(self, path: str, name: str, answer: Any, example: Any, removal: str) -> None:
        """PUT sets it and DELETE removes it, for an action that removes what it is not given."""
        action = get_action(name)
        names = [argument.name for argument in action.arguments if argument.name != "version"]

        def put(ask: Ask, **_: Any) -> Any:
            # A body that went missing must not pass for a wish to remove the setting.
            if ask.body.keys() <= {REASON.name, "version"}:
                raise InvalidInput(f"Give {' and '.join(names)}, or remove it with DELETE.")
            return ask.perform(name, ask.body).value

        def delete(ask: Ask, reason: str | None, **_: Any) -> None:
            ask.perform(name, {"reason": reason})

        self.route(
            "PUT",
            path,
            name=name,
            description=action.description,
            permission=action.permission,
            answers={200: answer},
            body=action.schema() | {"required": names},
            example=example,
        )(put)
        self.route(
            "DELETE",
            path,
            name=name.replace("set_", "remove_"),
            description=removal,
            permission=action.permission,
            answers={204: None},
            query=[REASON],
        )(delete)
