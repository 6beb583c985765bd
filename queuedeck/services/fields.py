"""DRF's fields, made strict, with messages that name the argument.

They take JSON values, and also the text that a query, a form or a spreadsheet gives.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NoReturn, TypeVar

from django.conf import settings
from django.core.validators import MaxLengthValidator
from django.utils import timezone
from rest_framework import serializers
from rest_framework.fields import empty

from queuecore import RawJson
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.integers import MAX_SAFE
from queuecore.model.options import parse_priority
from queuecore.model.parsing import parse_duration, parse_integer
from queuecore.model.times import MAX_DURATION_MS, check_zone, from_ms, instant_ms
from queuedeck import exactjson
from queuedeck.conf import get_config

Value = TypeVar("Value")


class Field(serializers.Field[Any, Any, Any, Any]):
    """As in DRF, it is required unless it has a `default` or `required=False`.

    With `audited=False` the audit log does not keep its value, as for all that can hold job data.
    """

    audited = True

    def __init__(self, *, audited: bool | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.allow_null = not self.required
        if audited is not None:
            self.audited = audited

    @property
    def display_name(self) -> str:
        """For messages. The item of a list, and a field in no serializer, go by their label."""
        return self.field_name or str(self.label)

    def is_blank(self, data: Any) -> bool:
        return data is None or data == ""

    def validate_empty_values(self, data: Any) -> tuple[bool, Any]:
        """Blank stands for the default, since a form has no way to leave a field out."""
        if not self.field_name or not (data is empty or self.is_blank(data)):
            return False, data
        if self.required:
            self.refuse("is required")
        return True, None if self.default is empty else self.default

    def refuse(self, problem: str) -> NoReturn:
        raise serializers.ValidationError(f"{self.display_name} {problem}.")

    def parsed(self, parse: Callable[[str], Value], text: str) -> Value:
        try:
            return parse(text)
        except LimitExceeded:
            raise
        except InvalidInput as error:
            raise serializers.ValidationError(f"{self.display_name}: {error}") from None


class UnionField(Field):
    """Takes values of several JSON types."""

    schemas: Sequence[Any]  # For each, an OpenAPI schema or a serializer.


@cache
def named(kind: type[Field], name: str) -> Field:
    """A field outside any serializer, built once."""
    return kind(label=name)


class CharField(Field, serializers.CharField):
    run_validation = serializers.Field.run_validation  # Without DRF's own rule for blank text.

    def __init__(self, *, max_length: int = 1000, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)
        self.allow_blank = not self.required
        self.validators = [MaxLengthValidator(max_length)]  # DRF's others refuse NUL.

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.refuse("must be text")
        if self.max_length and len(data) > self.max_length:
            self.refuse(f"must be at most {self.max_length:,} characters")
        if exactjson.SURROGATE.search(data):
            self.refuse("holds half of a Unicode surrogate pair")
        return data


class ZoneField(CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=100, **options)

    def to_internal_value(self, data: Any) -> str:
        current = timezone.get_current_timezone_name()  # Pages pass it on, whatever it is.
        name = super().to_internal_value(data)
        return self.parsed(lambda text: check_zone(text, current), name).key


class IntegerField(Field, serializers.IntegerField):
    min_value: int
    max_value: int

    def __init__(self, *, min_value: int = 0, max_value: int = MAX_SAFE, **options: Any) -> None:
        super().__init__(**options)
        self.min_value, self.max_value = min_value, max_value

    def to_internal_value(self, data: Any) -> int:
        if isinstance(data, str):
            data = self.parsed(parse_integer, data)
        elif isinstance(data, float) and data.is_integer():
            data = int(data)
        if type(data) is not int:
            self.refuse("must be a whole number")
        if data < self.min_value:
            self.refuse(f"must be at least {self.min_value:,}")
        if data > self.max_value:
            self.refuse(f"must be at most {self.max_value:,}")
        return data


class MillisecondsField(IntegerField):
    """A duration. As text it may name another unit."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_value=MAX_DURATION_MS, **options)

    def to_internal_value(self, data: Any) -> int:
        if isinstance(data, str) and any(char.isalpha() or char == ":" for char in data):
            data = self.parsed(parse_duration, data)
        return super().to_internal_value(data)


class PriorityField(UnionField):
    """A number or a name."""

    schemas = ({"type": "integer", "minimum": 0}, {"type": "string"})

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, str):
            return self.parsed(parse_priority, data)
        return named(IntegerField, self.display_name).to_internal_value(data)


class BooleanField(Field, serializers.BooleanField):
    def __init__(self, **options: Any) -> None:
        super().__init__(default=False, **options)

    def to_internal_value(self, data: Any) -> bool:
        if data in ("on", "true", "false"):
            return bool(data != "false")
        if not isinstance(data, bool):
            self.refuse("must be true or false")
        return data


class OptionalBooleanField(BooleanField):
    """For a change that tells false, null and a field that is left out apart."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.default = empty


class ChoiceField(Field, serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str) or data not in self.choices:
            self.refuse(f"must be one of {', '.join(self.choices)}")
        return data


class DateTimeField(Field, serializers.DateTimeField):
    """An aware datetime, or ISO 8601 text with an offset."""

    def to_internal_value(self, value: Any) -> datetime:
        if not isinstance(value, str | datetime):
            self.refuse("must be a time such as 2030-01-01T09:00:00+01:00")
        if isinstance(value, datetime) and not settings.USE_TZ and timezone.is_naive(value):
            value = timezone.make_aware(value)  # Such a host's forms give naive local times.
        try:
            return from_ms(instant_ms(value, self.display_name))
        except InvalidInput as error:
            raise serializers.ValidationError(str(error)) from None


class StructuredField(Field):
    """Takes a JSON value, or its text as RawJson."""

    audited = False

    def is_blank(self, data: Any) -> bool:
        return not data.text.strip() if isinstance(data, RawJson) else data is None

    def loaded(self, data: Any) -> Any:
        return self.parsed(exactjson.parse, data.text) if isinstance(data, RawJson) else data

    def as_object(self, data: Any) -> Mapping[str, Any]:
        if not isinstance(data := self.loaded(data), Mapping):
            self.refuse("must be a JSON object")
        return data


class JSONField(StructuredField, serializers.JSONField):
    """Any JSON, as compact RawJson. Null is the same as leaving it out, unless it `takes_null`."""

    def __init__(self, *, takes_null: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.takes_null = takes_null
        self.allow_null |= takes_null

    def is_blank(self, data: Any) -> bool:
        return not self.takes_null if data is None else super().is_blank(data)

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, RawJson):
            return RawJson(self.parsed(exactjson.compact, data.text))
        return RawJson(exactjson.render(data))

    def to_representation(self, value: Any) -> Any:
        return exactjson.plain(value)


class DictField(StructuredField, serializers.DictField):
    """With `exact`, oddly spelled numbers stay RawJson, for the sake of job data inside it."""

    def __init__(self, *, exact: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.exact = exact

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        value = self.as_object(data)
        return dict(value if self.exact else exactjson.plain(value))


class ListField(StructuredField, serializers.ListField):
    """No longer than a request may have jobs. It stops at the first bad item."""

    def to_internal_value(self, data: Any) -> list[Any]:
        if not isinstance(data := self.loaded(data), list | tuple):
            self.refuse("must be a JSON array")
        check_request_jobs(len(data))
        values = []
        for index, item in enumerate(data):
            try:
                values.append(self.child.run_validation(item))
            except serializers.ValidationError as error:
                raise serializers.ValidationError({index: error.detail}) from None
        return values


class NamesField(ListField):
    """A short list of names or patterns, without repeats."""

    audited = True
    MAX_NAMES = 100

    def __init__(self, **options: Any) -> None:
        super().__init__(child=CharField(max_length=255, label="It"), **options)

    def to_internal_value(self, data: Any) -> list[Any]:
        names = super().to_internal_value(data)
        if len(names) > self.MAX_NAMES or not all(names):
            self.refuse(f"must have at most {self.MAX_NAMES} items, and none that is empty")
        return list(dict.fromkeys(names))


def check_request_jobs(count: int) -> None:
    if count > (limit := get_config().max_request_jobs):
        raise LimitExceeded(f"A request takes at most {limit:,} jobs (MAX_REQUEST_JOBS).")
