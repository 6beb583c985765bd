"""Values as plain JSON, and back again by their annotation. pydantic does the converting."""

import dataclasses
from collections import abc
from collections.abc import Iterator
from datetime import datetime
from enum import Enum
from math import isfinite
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from queuedeck.tasks import compat

SCALARS = frozenset((str, int, bool, NoneType))
_JSON_TYPES = (*SCALARS, float, list, dict, object, Any)
_SEQUENCES = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


class Codec:
    """For annotations that JSON already satisfies, and for none. Nothing is enforced.

    Its methods raise ValueError, with a sentence that never quotes the value.
    """

    def dump(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        try:
            plain = compat.normalize_json(value)
            _check_finite(plain)
        except TypeError as error:
            raise ValueError(
                f"{error}. Annotate it as a type that can be restored, such as UUID or a "
                "dataclass. For a model, pass its primary key."
            ) from None
        except RecursionError:
            raise ValueError("It is nested too deeply, or holds itself.") from None
        return plain

    def load(self, stored: Any) -> Any:
        return stored


PLAIN = Codec()


class TypedCodec(Codec):
    def __init__(self, adapter: Any) -> None:
        self._adapter = adapter

    def dump(self, value: Any) -> Any:
        checked = self._convert(self._adapter.validate_python, value)
        stored = self._adapter.dump_python(
            checked, mode="json", by_alias=False, round_trip=True, warnings=False
        )
        restored = self.load(stored)
        # For `UUID | str` JSON cannot say which it was, and the task takes both.
        is_either = isinstance(stored, str) and stored in (checked, restored)
        if not (is_either or _is_same(checked, restored)):  # A SecretStr, or a subclass.
            raise ValueError("Its annotation would not restore it from JSON as it is now.")
        return stored

    def load(self, stored: Any) -> Any:
        from pydantic_core import to_json

        # From text, since a strict model takes a date as a string only there.
        return self._convert(self._adapter.validate_json, to_json(stored))

    def _convert(self, validate: Any, value: Any) -> Any:
        from pydantic import ValidationError

        try:
            return validate(value, by_name=True)
        except ValidationError as error:
            # Not chained: pydantic's own message quotes the value, which may be a secret.
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise ValueError(f"{where}{': ' * bool(where)}{first['msg']}.") from None


def codec_for(annotation: Any) -> Codec:
    if _is_json(annotation):
        return PLAIN
    # Imported only by projects that need it, since it takes a tenth of a second.
    from pydantic import PydanticUserError, TypeAdapter

    if get_origin(annotation) in (abc.Iterable, abc.Collection):
        annotation = list[get_args(annotation)]  # type: ignore[misc]
    try:
        adapter = TypeAdapter(annotation)
    except PydanticUserError:  # A class that it knows nothing about.
        return PLAIN
    return TypedCodec(adapter) if adapter.pydantic_complete else PLAIN


def _is_json(annotation: Any, within: tuple[Any, ...] = ()) -> bool:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Literal:
        return not any(isinstance(part, Enum | bytes) for part in parts)
    if origin is Annotated:
        parts = parts[:1]
    elif hasattr(origin, "__supertype__"):
        parts = (origin.__supertype__,)
    elif is_typeddict(origin):
        try:
            parts = () if origin in within else tuple(get_type_hints(origin).values())
        except NameError:
            parts = ()
    elif origin in _MAPPINGS:
        if parts and parts[0] not in (str, Any):  # JSON would turn its keys into text.
            return False
    elif origin not in (Union, UnionType, *_SEQUENCES):
        return origin in _JSON_TYPES
    return all(_is_json(part, (*within, origin)) for part in parts)


def _check_finite(plain: Any) -> None:
    if isinstance(plain, float) and not isfinite(plain):
        raise ValueError("NaN and infinity have no JSON form.")
    if isinstance(plain, dict | list):
        for item in plain.values() if isinstance(plain, dict) else plain:
            if type(item) not in SCALARS:
                _check_finite(item)


def _is_same(given: Any, restored: Any) -> bool:
    """Equality, also where `==` says no to a faithful copy."""
    if given == restored:
        return True
    if isinstance(given, datetime) and isinstance(restored, datetime):
        # In the hour that a zone repeats, a time equals none of another zone.
        return given.isoformat() == restored.isoformat()
    if type(given) is tuple and type(restored) is list:  # As for a Sequence.
        given = list(given)
    if type(given) is not type(restored):
        return False
    ours, theirs = list(_parts(given)), list(_parts(restored))
    return given == restored or (0 < len(ours) == len(theirs) and all(map(_is_same, ours, theirs)))


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list | tuple) or hasattr(type(value), "model_fields"):
        yield from value
    elif dataclasses.is_dataclass(value):
        yield from (getattr(value, field.name) for field in dataclasses.fields(value))
