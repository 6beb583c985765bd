"""Reads a body as exact JSON, up to our own limit rather than the host's limit for forms."""

import re
from typing import Any

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest
from rest_framework.parsers import BaseParser
from rest_framework.request import Request
from rest_framework.serializers import ListSerializer

from queuecore.errors import InvalidInput
from queuecore.model.jsonparts import container_end
from queuedeck import exactjson
from queuedeck.api.errors import LengthRequired
from queuedeck.bodies import SMALL_BODY, stated_length, too_large
from queuedeck.conf import get_config
from queuedeck.services import fields
from queuedeck.services.serializers import StrictSerializer

FIRST_JOB = re.compile(r"\s*+\[\s*+(?=\{)")
NEXT_JOB = re.compile(r"\s*+,\s*+(?=\{)")


class JsonRequest(Request):
    """Its body is JSON whatever type it claims, since curl calls any body a form."""

    content_type = "application/json"

    def __init__(self, request: HttpRequest, *policies: Any) -> None:
        super().__init__(request, *policies)
        self.http = request

    @property
    def stream(self) -> HttpRequest:
        return self.http  # DRF would take a body with no Content-Length for empty.


class ExactJsonParser(BaseParser):
    """Numbers keep their spelling. No body is an empty object."""

    media_type = "application/json"

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            text = read_bytes(stream).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InvalidInput(f"The body is not UTF-8: see byte {error.start:,}.") from None
        if not text or text.isspace():
            return {}
        _refuse_long_list(text)
        return exactjson.parse(text)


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


def as_object(value: Any, what: str = "The body") -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a JSON object.")
    return value


def refuse_text_for_values(value: Any, field: Any) -> None:
    """The serializers also serve forms, and would take `"grace_ms": ""` for no grace at all."""
    if isinstance(field, type):
        refuse_text_for_values(value, field.shared())  # type: ignore[attr-defined]
    elif isinstance(value, list) and isinstance(field, fields.ListField | ListSerializer):
        for index, item in enumerate(value):
            try:
                refuse_text_for_values(item, field.child)
            except InvalidInput as error:
                raise InvalidInput(f"Item {index}: {error}") from None
    elif isinstance(value, dict) and isinstance(field, StrictSerializer):
        for name, given in value.items():
            wanted = field.declared.get(name)
            if not isinstance(given, str):
                refuse_text_for_values(given, wanted)
            elif isinstance(wanted, fields.IntegerField):
                raise InvalidInput(f"{name} must be a whole number, not text.")
            elif isinstance(wanted, fields.BooleanField):
                raise InvalidInput(f"{name} must be true or false, not text.")
            elif not given and isinstance(wanted, fields.ChoiceField | fields.DateTimeField):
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
    fields.check_request_jobs(count)
