"""The OpenAPI document, made from the declarations that also serve the requests."""

import re
from functools import cache
from http import HTTPStatus
from typing import Any

from django.conf import settings

from queuecore.model.version import VERSION
from queuedeck.api.errors import Error
from queuedeck.api.routing import PLACEHOLDER, ROUTES, Media, Route
from queuedeck.api.shapes import Schema, schema_of
from queuedeck.conf import get_config
from queuedeck.services.arguments import Argument

INTRODUCTION = (
    "Send `Authorization: Bearer TOKEN`, or use a session with its CSRF token. Times are ISO 8601 "
    "and durations are milliseconds. Lists are `{results, next}`: follow `next` until it is null. "
    "Errors are `{code, detail}`."
)
ERRORS = {
    400: "The input is not valid. Nothing was changed.",
    401: "No valid token or session.",
    403: "Not permitted, or the server is read-only.",
    404: "It does not exist, or is hidden from you.",
    409: "It is in the wrong state for this, or Redis refused.",
    413: "Over a limit, which `detail` names.",
    503: "Redis or the database cannot be reached.",
}
IN_PATH = "Write each of `/ \\ % ~ ? #` as `~` and its code in hex, such as `~2F`."
FIRST_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z0-9`])")
JSON = "application/json"


def document(root: str) -> dict[str, Any]:
    paths, components = _paths_and_components(get_config().max_page_rows)
    return {
        "openapi": "3.0.3",
        "info": {"title": "Queuedeck", "version": VERSION, "description": INTRODUCTION},
        "servers": [{"url": root}],
        "security": [{"token": []}, {"session": []}],
        "tags": [{"name": tag} for tag in dict.fromkeys(route.tag for route in ROUTES)],
        "paths": paths,
        "components": {
            **components,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "session": {"type": "apiKey", "in": "cookie", "name": settings.SESSION_COOKIE_NAME},
            },
        },
    }


@cache
def _paths_and_components(max_page_rows: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The argument is only the cache's key: each `limit` states that setting."""
    schemas: dict[str, Schema] = {}
    paths: dict[str, Any] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    content = {JSON: {"schema": schema_of(Error, schemas)}}
    errors = {
        f"Error{status}": {"description": meaning, "content": content}
        for status, meaning in ERRORS.items()
    }
    return paths, {"schemas": dict(sorted(schemas.items())), "responses": errors}


def _operation(route: Route, schemas: dict[str, Schema]) -> dict[str, Any]:
    summary, *rest = FIRST_SENTENCE.split(route.description, maxsplit=1)
    further = f", and {route.further}" if route.further else ""
    placeholders = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "description": IN_PATH,
            "schema": {"type": "string", "minLength": 1},
        }
        for name in PLACEHOLDER.findall(route.path)
    ]
    operation = {
        "operationId": route.name,
        "tags": [route.tag],
        "summary": summary,
        "description": " ".join([*rest, f"Permission: `{route.permission}`{further}."]),
        "parameters": [
            *placeholders,
            *(_parameter(argument.name, "query", argument) for argument in route.query),
            *(_parameter(name, "header", argument) for name, argument in route.headers.items()),
        ],
        "responses": {
            **{str(code): _response(code, kind, schemas) for code, kind in route.answers.items()},
            **{str(code): {"$ref": f"#/components/responses/Error{code}"} for code in ERRORS},
        },
    }
    if route.body is not None:
        operation["requestBody"] = _request_body(route.body, route.example)
    return operation


def _parameter(name: str, place: str, argument: Argument) -> dict[str, Any]:
    # A URL or a header has no way to say null.
    schema = argument.schema()
    schema = {key: value for key, value in schema.items() if key not in ("nullable", "description")}
    if "enum" in schema:
        schema["enum"] = [choice for choice in schema["enum"] if choice is not None]
    return {
        "name": name,
        "in": place,
        "required": argument.required,
        "description": argument.help,
        "schema": schema,
    }


def _request_body(body: Schema | Media, example: Any) -> dict[str, Any]:
    if isinstance(body, Media):
        file = {"schema": {"type": "string", "format": "binary"}, "example": example}
        return {"required": True, "content": dict.fromkeys(body.types, file)}
    # Without an example, the docs would fill in every optional field with a placeholder.
    content = {JSON: {"schema": body, "example": example or {}}}
    is_required = not body.keys().isdisjoint(("required", "oneOf"))
    return {"required": is_required, "content": content}


def _response(status: int, kind: Any, schemas: dict[str, Schema]) -> dict[str, Any]:
    response: dict[str, Any] = {"description": HTTPStatus(status).phrase}
    if isinstance(kind, Media):
        response["content"] = {media_type: {} for media_type in kind.types}
    elif kind is not None:
        response["content"] = {JSON: {"schema": schema_of(kind, schemas)}}
    return response
