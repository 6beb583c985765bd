"""The OpenAPI document, which drf-spectacular writes from the views and their serializers."""

# mypy: allow-untyped-calls

import re
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from http import HTTPStatus
from itertools import chain
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from django.conf import settings
from django.urls import URLPattern
from drf_spectacular import generators, openapi, utils
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.settings import SPECTACULAR_DEFAULTS, patched_settings
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from queuecore import RawJson
from queuecore.model.version import VERSION
from queuedeck.api import shapes
from queuedeck.api.base import Media, Operation
from queuedeck.api.errors import Error, FullError
from queuedeck.api.paging import LimitField
from queuedeck.conf import get_config
from queuedeck.services.fields import UnionField
from queuedeck.services.queries.listing import page_rows

# Every setting is stated, so that the host's SPECTACULAR_SETTINGS has no say.
SETTINGS = {
    name: value
    for name, value in SPECTACULAR_DEFAULTS.items()
    if not name.startswith("SERVE_") and name != "DEFAULT_GENERATOR_CLASS"
} | {
    "TITLE": "Queuedeck",
    "VERSION": VERSION,
    "DESCRIPTION": (
        "Send `Authorization: Bearer TOKEN`, or use a session with its CSRF token. Times are ISO "
        "8601 and durations are milliseconds. Lists are `{results, next}`: follow `next` until it "
        "is null. Errors are `{code, detail}`."
    ),
    "COMPONENT_SPLIT_PATCH": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "DISABLE_DOCSTRING_DESCRIPTIONS": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "POSTPROCESSING_HOOKS": ["drf_spectacular.hooks.postprocess_schema_enum_id_removal"],
    "GET_MOCK_REQUEST": lambda *_: None,
    "SORT_OPERATIONS": False,
    "SORT_OPERATION_PARAMETERS": False,
}
ERRORS = {
    400: "The input is not valid. Nothing was changed.",
    401: "No valid token or session.",
    403: "Not permitted, or the server is read-only.",
    404: "It does not exist, or is hidden from you.",
    409: "It is in the wrong state for this, or Redis refused.",
    413: "Over a limit, which `detail` names.",
    429: "The queue or the group is at its maximum size. `stored` says what was added.",
    503: "Redis or the database cannot be reached.",
}
FIELD_CLASSES: dict[Any, Any] = {
    str: serializers.CharField,
    int: serializers.IntegerField,
    float: serializers.FloatField,
    bool: serializers.BooleanField,
    datetime: serializers.DateTimeField,
    timedelta: partial(serializers.IntegerField, help_text="In milliseconds."),
    RawJson: partial(
        serializers.JSONField, allow_null=True, help_text="Any JSON, exactly as it is stored."
    ),
    Any: partial(serializers.JSONField, allow_null=True),
}
IN_PATH = "Write each of `/ \\ % ~ ? #` as `~` and its code in hex, such as `~2F`."
FIRST_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z0-9`])")

_lock = threading.Lock()  # drf-spectacular keeps its settings in one object for the process.
_documents: dict[int, dict[str, Any]] = {}  # By MAX_PAGE_ROWS, which each `limit` states.


def document(sections: Mapping[str, Sequence[URLPattern]], root: str) -> dict[str, Any]:
    with _lock:
        if (rows := get_config().max_page_rows) not in _documents:
            with patched_settings(SETTINGS):
                _documents[rows] = Generator(sections).get_schema(public=True)
    schemes = {
        "token": {"type": "http", "scheme": "bearer"},
        "session": {"type": "apiKey", "in": "cookie", "name": settings.SESSION_COOKIE_NAME},
    }
    return _documents[rows] | {
        "servers": [{"url": root}],
        "security": [{name: []} for name in schemes],
        "tags": [{"name": tag} for tag in sections],
        "components": _documents[rows]["components"] | {"securitySchemes": schemes},
    }


class EveryEndpoint(generators.EndpointEnumerator):
    def should_include_endpoint(self, path: str, callback: Any) -> bool:
        return True  # The views have no `schema`, which hides them from any other generator.


class Generator(generators.SchemaGenerator):
    endpoint_inspector_cls = EveryEndpoint

    def __init__(self, sections: Mapping[str, Sequence[URLPattern]]) -> None:
        super().__init__(patterns=[*chain(*sections.values())])
        self.tags = {entry.callback: tag for tag in sections for entry in sections[tag]}

    def create_view(self, callback: Any, method: str, request: Any = None) -> Any:
        view = super().create_view(callback, method, request)
        view.schema = AutoSchema(getattr(view, method.lower()).operation, self.tags[callback])
        view.schema.view = view
        return view


class AutoSchema(openapi.AutoSchema):
    """Reads a handler's Operation. `extend_schema` would build on the host's schema class."""

    def __init__(self, declared: Operation, tag: str) -> None:
        super().__init__()
        self.declared, self.tag = declared, declared.tag or tag
        self.summary, *self.details = FIRST_SENTENCE.split(declared.description, maxsplit=1)

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation: Any = super().get_operation(*args, **kwargs)
        for schema in (parameter["schema"] for parameter in operation.get("parameters", ())):
            if schema.pop("nullable", False) and "enum" in schema:  # A URL cannot say null.
                schema["enum"].remove(None)
        if self.declared.upload or len(self.declared.body) > 1:
            operation["requestBody"]["required"] = True
        return operation

    def get_operation_id(self) -> str:
        return self.declared.name

    def get_tags(self) -> list[str]:
        return [self.tag]

    def get_summary(self) -> str:
        return self.summary

    def get_description(self) -> str:  # type: ignore[override]
        further = self.declared.further and f", and {self.declared.further}"
        return " ".join([*self.details, f"Permission: `{self.declared.permission}`{further}."])

    def get_auth(self) -> list[Any]:
        return []  # The document states it once, for all.

    def get_override_parameters(self) -> list[Any]:
        segment = {"type": "string", "minLength": 1}
        return [
            *(
                utils.OpenApiParameter(name, segment, "path", description=IN_PATH)
                for name in re.findall(r"\{(\w+)\}", self.path)
            ),
            *([self.declared.query] if self.declared.query().fields else []),
            *(
                utils.OpenApiParameter(
                    name,
                    {"type": "string", "maxLength": text.max_length},
                    "header",
                    description=text.help_text,
                )
                for name, text in self.declared.headers.items()
            ),
        ]

    def get_request_serializer(self) -> Any:
        # Without an example, the docs would fill in every optional field with a placeholder.
        examples = [utils.OpenApiExample("Example", self.declared.example or {})]
        if upload := self.declared.upload:
            file = utils.OpenApiRequest(OpenApiTypes.BINARY, examples=examples)
            return dict.fromkeys(upload.types, file)
        if not self.declared.body:
            return None
        return utils.OpenApiRequest(self._one_of(self.declared.body, ""), examples=examples)

    def get_response_serializers(self) -> Any:
        responses: dict[Any, Any] = {}
        errors = {status: FullError if status == 429 else Error for status in ERRORS}
        for status, kind in {**self.declared.responses, **errors}.items():
            key: Any = status
            if isinstance(kind, Media):
                key, kind = (status, *kind.types), OpenApiTypes.BINARY
            elif get_origin(kind) is dict:
                kind = OpenApiTypes.OBJECT
            elif kind:
                kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
                kind = self._one_of([*map(_record_serializer, kinds)], "Response")
            meaning = ERRORS.get(status, HTTPStatus(status).phrase)
            responses[key] = utils.OpenApiResponse(kind, meaning)
        return responses

    def _one_of(self, choices: Sequence[Any], suffix: str) -> Any:
        if len(choices) == 1:
            return choices[0]
        name = self.declared.name.title().replace("_", "") + suffix
        return utils.PolymorphicProxySerializer(name, choices, None, many=False)

    def resolve_serializer(self, serializer: Any, *args: Any, **kwargs: Any) -> Any:
        component = super().resolve_serializer(serializer, *args, **kwargs)
        if component.schema and "properties" in component.schema:
            component.schema["additionalProperties"] = getattr(serializer, "takes_others", False)
        return component


class UnionFieldExtension(OpenApiSerializerFieldExtension):
    target_class = UnionField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        return {
            "oneOf": [
                one if isinstance(one, dict) else auto_schema.resolve_serializer(one, direction).ref
                for one in self.target.schemas
            ]
        }


class LimitFieldExtension(OpenApiSerializerFieldExtension):
    target_class = LimitField

    def map_serializer_field(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        default, maximum = page_rows(None, self.target.usual), get_config().max_page_rows
        return {"type": "integer", "minimum": 1, "maximum": maximum, "default": default}


@cache
def _record_serializer(hint: Any) -> Any:
    """Describes a record. `shapes.write` writes it, several times faster than this would."""

    def get_fields(_: Any) -> dict[str, Any]:
        return {key: _field(kind) for key, kind, _source in shapes.members(hint)}

    return type(shapes.title(hint), (serializers.Serializer,), {"get_fields": get_fields})


def _field(hint: Any, **options: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in FIELD_CLASSES:
        return FIELD_CLASSES[hint](**options)
    if origin in (Union, UnionType):
        [kind] = set(arguments) - {NoneType}
        return _field(kind, allow_null=True)
    if origin is Literal:
        return serializers.ChoiceField(arguments, **options)
    if origin in (list, tuple, Sequence):
        return serializers.ListField(child=_field(arguments[0]), **options)
    if origin in (dict, Mapping):
        return serializers.DictField(child=_field(arguments[1]), **options)
    return _record_serializer(hint)(**options)
