"""An action's arguments, declared once. Forms, OpenAPI schemas and validation derive from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, ClassVar, TypeVar

from django import forms
from django.conf import settings
from django.utils import timezone

from queuecore import RawJson
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.integers import MAX_SAFE
from queuecore.model.options import parse_priority
from queuecore.model.parsing import parse_duration, parse_integer
from queuecore.model.times import MAX_DURATION_MS, check_zone, from_ms, instant_ms
from queuedeck import exactjson
from queuedeck.conf import get_config
from queuedeck.errors import InvalidArgument

Value = TypeVar("Value")


@dataclass(frozen=True)
class Argument:
    name: str
    help: str = ""
    _: KW_ONLY
    required: bool = False
    default: Any = None
    label: str = ""
    # Whether the audit log may keep the value. Never for what can hold job data.
    audited: bool = True
    # For an edit: if it is left out, the effect does not get it, while a blank one is None.
    omittable: bool = False

    json_type: ClassVar[dict[str, Any]] = {}

    def clean(self, value: Any) -> Any:
        """The value as the effect takes it, from JSON or from a form."""
        return value

    def is_blank(self, value: Any) -> bool:
        return value is None or value == ""

    def schema(self) -> dict[str, Any]:
        """An OpenAPI 3.0 schema of the JSON value."""
        schema = {**self.json_type, "description": self.help}
        if not self.required:
            schema["nullable"] = True
        if self.default is not None and not isinstance(self.default, RawJson):
            schema["default"] = self.default
        return schema

    def form_field(self) -> forms.Field:
        return forms.CharField(**self._field_options())

    def _field_options(self) -> dict[str, Any]:
        return {
            "label": self.label or self.name.replace("_", " ").capitalize(),
            "help_text": self.help,
            "required": self.required,
            "initial": self.default,
        }

    def parsed(self, parse: Callable[[str], Value], text: str) -> Value:
        try:
            return parse(text)
        except InvalidInput as error:
            raise InvalidArgument(self.name, f"{self.name}: {error}") from None

    def invalid(self, problem: str) -> InvalidArgument:
        return InvalidArgument(self.name, f"{self.name} {problem}.")


@dataclass(frozen=True, kw_only=True)
class Text(Argument):
    max_length: int = 1000

    def clean(self, value: Any) -> str:
        if not isinstance(value, str):
            raise self.invalid("must be text")
        if len(value) > self.max_length:
            raise self.invalid(f"must be at most {self.max_length:,} characters")
        if exactjson.SURROGATE.search(value):
            raise self.invalid("holds half of a Unicode surrogate pair")
        return value

    def schema(self) -> dict[str, Any]:
        least = {"minLength": 1} if self.required else {}
        return {"type": "string", "maxLength": self.max_length, **least, **super().schema()}


@dataclass(frozen=True, kw_only=True)
class Integer(Argument):
    minimum: int = 0
    maximum: int = MAX_SAFE

    def clean(self, value: Any) -> int:
        if isinstance(value, str):
            value = self.parsed(parse_integer, value)
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int:
            raise self.invalid("must be a whole number")
        if value < self.minimum:
            raise self.invalid(f"must be at least {self.minimum:,}")
        if value > self.maximum:
            raise self.invalid(f"must be at most {self.maximum:,}")
        return value

    def schema(self) -> dict[str, Any]:
        bounds = {"minimum": self.minimum, "maximum": self.maximum}
        return {"type": "integer", **bounds, **super().schema()}


@dataclass(frozen=True, kw_only=True)
class Milliseconds(Integer):
    """A duration. Pages may ask for it in larger units."""

    maximum: int = MAX_DURATION_MS

    def clean(self, value: Any) -> int:
        """Text, as in a query or a spreadsheet, may name another unit."""
        if isinstance(value, str) and any(char.isalpha() or char == ":" for char in value):
            value = self.parsed(parse_duration, value)
        return super().clean(value)


@dataclass(frozen=True, kw_only=True)
class Zone(Text):
    max_length: int = 100

    def clean(self, value: Any) -> str:
        current = timezone.get_current_timezone_name()  # Pages pass it on, whatever it is.
        return self.parsed(lambda text: check_zone(text, current), super().clean(value)).key


@dataclass(frozen=True, kw_only=True)
class Boolean(Argument):
    default: Any = False
    json_type = {"type": "boolean"}

    def clean(self, value: Any) -> bool:
        if value in ("on", "true", "false"):
            return bool(value != "false")
        if not isinstance(value, bool):
            raise self.invalid("must be true or false")
        return value

    def form_field(self) -> forms.Field:
        return forms.BooleanField(**self._field_options())


@dataclass(frozen=True, kw_only=True)
class Choice(Argument):
    choices: Sequence[str]

    def clean(self, value: Any) -> str:
        if not isinstance(value, str) or value not in self.choices:
            raise self.invalid(f"must be one of {', '.join(self.choices)}")
        return value

    def schema(self) -> dict[str, Any]:
        values = [*self.choices] if self.required else [*self.choices, None]
        return {"type": "string", "enum": values, **super().schema()}

    def form_field(self) -> forms.Field:
        blank = [] if self.required or self.default else [("", "")]
        choices = [*blank, *((choice, choice) for choice in self.choices)]
        return forms.ChoiceField(choices=choices, **self._field_options())


@dataclass(frozen=True)
class Instant(Argument):
    """An aware datetime, or ISO 8601 text with an offset."""

    json_type = {"type": "string", "format": "date-time"}

    def clean(self, value: Any) -> datetime:
        if not isinstance(value, str | datetime):
            raise self.invalid("must be a time such as 2030-01-01T09:00:00+01:00")
        if isinstance(value, datetime) and not settings.USE_TZ and timezone.is_naive(value):
            value = timezone.make_aware(value)  # Such a host's forms give naive local times.
        try:
            return from_ms(instant_ms(value, self.name))
        except InvalidInput as error:
            raise InvalidArgument(self.name, str(error)) from None


@dataclass(frozen=True)
class Priority(Argument):
    """A number or a name."""

    def clean(self, value: Any) -> int | str:
        if isinstance(value, str):
            return self.parsed(parse_priority, value)
        return Integer(self.name).clean(value)

    def schema(self) -> dict[str, Any]:
        name = {"type": "string", "nullable": not self.required}
        return {"oneOf": [{"type": "integer", "minimum": 0}, name], "description": self.help}


class JsonTextField(forms.CharField):
    """Hands on the typed text itself, so that nothing is respelled."""

    widget = forms.Textarea({"rows": 8, "spellcheck": "false"})

    def clean(self, value: Any) -> RawJson:
        return RawJson(super().clean(value))

    def prepare_value(self, value: Any) -> Any:
        return exactjson.pretty(value.text) if isinstance(value, RawJson) else value


@dataclass(frozen=True, kw_only=True)
class Json(Argument):
    """Any JSON value, or its text as RawJson. The effect gets it as compact RawJson."""

    audited: bool = False
    takes_null: bool = False  # Otherwise null is the same as leaving it out.

    def is_blank(self, value: Any) -> bool:
        if isinstance(value, RawJson):
            return not value.text.strip()
        return value is None and not self.takes_null

    def clean(self, value: Any) -> Any:
        if not isinstance(value, RawJson):
            return RawJson(exactjson.render(value))
        return RawJson(self._parsed(value, exactjson.compact))

    def _parsed(self, value: Any, parse: Callable[[str], Any] = exactjson.parse) -> Any:
        if not isinstance(value, RawJson):
            return value
        try:
            return parse(value.text)
        except LimitExceeded:
            raise
        except InvalidInput as error:
            raise InvalidArgument(self.name, f"{self.name}: {error}") from None

    def form_field(self) -> forms.Field:
        return JsonTextField(**self._field_options())


@dataclass(frozen=True, kw_only=True)
class Object(Json):
    """A JSON object, which the effect gets as a dict. With `fields`, they are its only keys."""

    fields: Sequence[Argument] = ()
    exact: bool = False  # Leaves oddly spelled numbers as RawJson, for job data inside it.

    def clean(self, value: Any) -> dict[str, Any]:
        value = self._parsed(value)
        if not isinstance(value, Mapping):
            raise self.invalid("must be a JSON object")
        if self.fields:
            return clean_arguments(self.fields, value)
        return dict(value if self.exact else exactjson.plain(value))

    def schema(self) -> dict[str, Any]:
        shape = object_schema(self.fields) if self.fields else {"type": "object"}
        return {**shape, **super().schema()}


@dataclass(frozen=True, kw_only=True)
class Items(Json):
    """A JSON array of `item`, no longer than a request may have jobs."""

    item: Argument

    def clean(self, value: Any) -> list[Any]:
        value = self._parsed(value)
        if not isinstance(value, list | tuple):
            raise self.invalid("must be a JSON array")
        check_request_jobs(len(value))
        cleaned = []
        for index, item in enumerate(value):
            try:
                cleaned.append(self.item.clean(item))
            except InvalidArgument as error:
                raise InvalidArgument(self.name, f"Item {index}: {error}") from None
        return cleaned

    def schema(self) -> dict[str, Any]:
        return {"type": "array", "items": self.item.schema(), **super().schema()}


def check_request_jobs(count: int) -> None:
    if count > (limit := get_config().max_request_jobs):
        raise LimitExceeded(f"A request takes at most {limit:,} jobs (MAX_REQUEST_JOBS).")


def clean_arguments(declared: Sequence[Argument], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every declared argument, validated or at its default. Unknown names are refused."""
    cleaned = {}
    for argument in declared:
        value = given.get(argument.name)
        if argument.name in given and not argument.is_blank(value):
            cleaned[argument.name] = argument.clean(value)
        elif argument.required:
            raise argument.invalid("is required")
        elif argument.name in given or not argument.omittable:
            cleaned[argument.name] = argument.default
    for name in given.keys() - cleaned.keys():
        known = ", ".join(argument.name for argument in declared)
        takes = f"The known ones are {known}." if known else "None is taken."
        raise InvalidArgument(name, f"Unknown argument {name[:100]!r}. {takes}")
    return cleaned


def object_schema(declared: Sequence[Argument]) -> dict[str, Any]:
    schema: dict[str, Any] = {
        "type": "object",
        "properties": {argument.name: argument.schema() for argument in declared},
        "additionalProperties": False,
    }
    if required := [argument.name for argument in declared if argument.required]:
        schema["required"] = required
    return schema
