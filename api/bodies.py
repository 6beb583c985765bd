"""Reads a request's body, up to our own limit rather than the host's limit for forms."""

import json
import re
from typing import Any

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest

from queuecore.errors import InvalidInput, LimitExceeded
from queuedeck import exactjson
from queuedeck.actions.arguments import check_request_jobs
from queuedeck.api.errors import LengthRequired
from queuedeck.conf import get_config

LIST_START = re.compile(r"\s*\[\s*")
NOT_TEXT = {"integer": "a whole number", "boolean": "true or false"}
COMMA = re.compile(r"\s*,\s*")
BESIDE_DATA = 1 << 20  # Far more than a job's other fields may take.


def read_bytes(request: HttpRequest) -> bytes:
    limit = get_config().max_request_bytes
    too_large = LimitExceeded(f"A request takes at most {limit:,} bytes (MAX_REQUEST_BYTES).")
    stated = str(request.META.get("CONTENT_LENGTH") or "")
    if stated.isdecimal() and (len(stated) > 20 or int(stated) > limit):
        raise too_large
    if not stated and "Transfer-Encoding" in request.headers and isinstance(request, WSGIRequest):
        # Django would take the body for empty, and the action would run without its arguments.
        raise LengthRequired
    if request.content_type == "multipart/form-data":
        if request.POST or request.FILES:
            raise InvalidInput("Send the JSON itself as the body, not a form.")
        return b""
    # Unlike `request.body`, this is not bound by DATA_UPLOAD_MAX_MEMORY_SIZE.
    content = request.read(limit + 1)
    if len(content) > limit:
        raise too_large
    return content


def read_json(request: HttpRequest, schema: dict[str, Any]) -> Any:
    """The body as JSON, whatever type it claims. No body is an empty object."""
    try:
        text = read_bytes(request).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"The body is not UTF-8: see byte {error.start:,}.") from None
    if not text or text.isspace():
        return {}
    _refuse_long_list(text)
    if _takes_one_job(schema) and not LIST_START.match(text):
        _refuse_large_job(text)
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


def _takes_one_job(schema: dict[str, Any]) -> bool:
    fields = schema.get("oneOf", [schema])[0].get("properties", {})
    return "data" in fields and "children" not in fields


def _refuse_large_job(text: str) -> None:
    """Parsed, small values take over twenty times their size, so this comes first."""
    limit = get_config().max_data_bytes
    if len(text) <= limit + BESIDE_DATA:
        return
    # Storing it can only drop white space, and shorten an escape by up to five characters.
    least = len(text) - sum(map(text.count, " \t\r\n")) - 5 * text.count("\\")
    if least > limit + BESIDE_DATA:
        raise LimitExceeded(f"The job's data is over the limit of {limit:,} bytes.")


def _refuse_long_list(text: str) -> None:
    """Stops at the first job too many, so that a million of them are never parsed."""
    limit = get_config().max_request_jobs
    before = LIST_START.match(text)
    if not before or text.count(",") < limit:
        return
    decoder, count = json.JSONDecoder(parse_int=str), 0
    while before and count <= limit:
        try:
            end = decoder.raw_decode(text, before.end())[1]
        except (ValueError, RecursionError):
            return  # The real parse names the fault.
        before, count = COMMA.match(text, end), count + 1
    check_request_jobs(count)
