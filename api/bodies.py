"""Reads a request's body, up to our own limit rather than the host's limit for forms."""

import re
from typing import Any

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest

from queuecore.errors import InvalidInput
from queuecore.model.jsonparts import container_end
from queuedeck import exactjson
from queuedeck.api.errors import LengthRequired
from queuedeck.bodies import SMALL_BODY, stated_length, too_large
from queuedeck.conf import get_config
from queuedeck.services.arguments import check_request_jobs

FIRST_JOB = re.compile(r"\s*+\[\s*+(?=\{)")
NEXT_JOB = re.compile(r"\s*+,\s*+(?=\{)")
NOT_TEXT = {"integer": "a whole number", "boolean": "true or false"}


def read_bytes(request: HttpRequest) -> bytes:
    limit = get_config().max_request_bytes
    stated = stated_length(request)
    if stated > limit:
        raise too_large()
    if not stated and "Transfer-Encoding" in request.headers and isinstance(request, WSGIRequest):
        # Django would take the body for empty, and the action would run without its arguments.
        raise LengthRequired
    if request.content_type == "multipart/form-data":
        if stated > SMALL_BODY or request.POST or request.FILES:
            raise InvalidInput("Send the JSON itself as the body, not a form.")
        return b""
    # Unlike `request.body`, this is not bound by DATA_UPLOAD_MAX_MEMORY_SIZE.
    content = request.read(limit + 1)
    if len(content) > limit:
        raise too_large()
    return content


def read_json(request: HttpRequest) -> Any:
    """The body as JSON, whatever type it claims. No body is an empty object."""
    try:
        text = read_bytes(request).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"The body is not UTF-8: see byte {error.start:,}.") from None
    if not text or text.isspace():
        return {}
    _refuse_long_list(text)
    return exactjson.parse(text)


def as_object(value: Any, what: str = "The body") -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a JSON object.")
    return value


def refuse_text_for_values(value: Any, schema: dict[str, Any]) -> None:
    """The actions also serve forms, and would take `"grace_ms": ""` for no grace at all."""
    for choice in schema.get("oneOf", ()):
        refuse_text_for_values(value, choice)
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            try:
                refuse_text_for_values(item, schema["items"])
            except InvalidInput as error:
                raise InvalidInput(f"Item {index}: {error}") from None
    elif isinstance(value, dict) and (properties := schema.get("properties")):
        for name in value.keys() & properties.keys():
            given, wanted = value[name], properties[name]
            if not isinstance(given, str):
                refuse_text_for_values(given, wanted)
            elif wanted.get("type") in NOT_TEXT:
                raise InvalidInput(f"{name} must be {NOT_TEXT[wanted['type']]}, not text.")
            elif not given and ("enum" in wanted or "format" in wanted):
                raise InvalidInput(f"{name} cannot be empty.")


def _refuse_long_list(text: str) -> None:
    """Stops at the first job too many, so that a million of them are never parsed."""
    limit = get_config().max_request_jobs
    before = FIRST_JOB.match(text)
    if not before or text.count("{") <= limit:
        return
    count = 0
    while before and count <= limit:
        before = NEXT_JOB.match(text, container_end(text, before.end(), exactjson.FEW_VALUES))
        count += 1
    check_request_jobs(count)
