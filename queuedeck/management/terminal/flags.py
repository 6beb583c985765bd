"""A serializer's fields as flags. The serializer still validates what they are given."""

import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rest_framework.fields import FileField

from queuecore import RawJson
from queuecore.errors import InvalidInput
from queuecore.model.parsing import parse_duration
from queuedeck.conf import get_config
from queuedeck.services import fields

# A field's value is kept under this prefix, apart from the command's own options.
PREFIX = "field:"
# REST reads an empty value as "not given", which for these means every job.
NARROWING = ("q", "queue", "state")


def add_flags(parser: ArgumentParser, declared: Mapping[str, Any]) -> None:
    for name, field in declared.items():
        flag = "--" + name.replace("_", "-")
        help_text = str(field.help_text or "").replace("%", "%%")
        common: dict[str, Any] = {"dest": PREFIX + name, "default": SUPPRESS, "help": help_text}
        names = ["-q", "--search"] if name == "q" else [flag]
        if isinstance(field, fields.MillisecondsField) and name.endswith("_ms"):
            either = parser.add_mutually_exclusive_group(required=field.required)
            either.add_argument(flag[:-3], type=_duration, metavar="DURATION", **common)
            either.add_argument(flag, metavar="MS", **{**common, "help": "The same in ms."})
        elif isinstance(field, fields.BooleanField):
            parser.add_argument(flag, action=BooleanOptionalAction, **common)
        else:
            parser.add_argument(*names, required=field.required, **common, **_value(name, field))


def given_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    names = [name for name in options if name.startswith(PREFIX)]
    return {name.removeprefix(PREFIX): options[name] for name in names}


def _value(name: str, field: Any) -> dict[str, Any]:
    if isinstance(field, FileField):
        return {"type": _read_file, "metavar": "FILE"}
    if isinstance(field, fields.ListField) and not isinstance(field.child, fields.StructuredField):
        return {"action": "extend", "nargs": "+", "metavar": name.upper().removesuffix("S")}
    if isinstance(field, fields.StructuredField):
        return {"type": _json, "metavar": "JSON"}
    if isinstance(field, fields.ChoiceField) and len(field.choices) <= 12:
        metavar = "{" + ",".join(field.choices) + "}"
    else:
        metavar = "SEARCH" if name == "q" else name.upper()
    return {"type": not_empty if name in NARROWING else str, "metavar": metavar}


def not_empty(text: str) -> str:
    """A shell variable that was never set must not widen an action."""
    if not text.strip():
        raise ArgumentTypeError("is empty")
    return text


def _duration(text: str) -> int:
    if text.strip() != "0" and not any(char.isalpha() or char == ":" for char in text):
        raise ArgumentTypeError("needs a unit, as in 30s, 5m, 2h or 7d")
    try:
        return parse_duration(text, "ms")
    except InvalidInput as error:
        raise ArgumentTypeError(str(error)) from None


def _json(text: str) -> RawJson:
    """The text itself, or with `@FILE` a file's."""
    if not text.startswith("@"):
        return RawJson(text)
    try:
        return RawJson(_read_file(text[1:]).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ArgumentTypeError(f"{text[1:]} is not UTF-8") from None


def _read_file(name: str) -> bytes:
    limit = get_config().max_request_bytes
    try:
        with Path(name).open("rb") if name != "-" else nullcontext(sys.stdin.buffer) as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise ArgumentTypeError(f"cannot read {name}: {error.strerror}") from None
    if len(content) > limit:
        raise ArgumentTypeError(f"a file has at most {limit:,} bytes (MAX_REQUEST_BYTES)")
    return content
