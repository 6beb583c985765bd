"""JSON that keeps its spelling: 1.10 stays 1.10, 1e400 stays 1e400, and keys keep their order."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from typing import Any

from queuecore import RawJson
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.jsontext import unique_keys
from queuecore.names import escape_surrogates
from queuedeck.conf import get_config

SURROGATE = re.compile(r"[\ud800-\udfff]")
# A string (perhaps cut short), a bracket or separator, or a bare word such as a number.
TOKEN = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[\[\]{},:]|[^\s"\[\]{},:]++', re.DOTALL)
DEEPEST_INDENT = 40
_MILLISECOND = timedelta(milliseconds=1)
# A value that holds itself is refused as too deep, so it needs no check of its own.
_COMPACT: dict[str, Any] = {
    "ensure_ascii": False,
    "allow_nan": False,
    "check_circular": False,
    "separators": (",", ":"),
}


def parse(text: str | bytes) -> Any:
    """Strict JSON. A number that Python would write back differently comes as RawJson."""
    try:
        return json.loads(
            text,
            parse_float=_float,
            parse_int=_integer,
            parse_constant=_constant,
            object_pairs_hook=unique_keys,
        )
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InvalidInput(f"Not valid JSON: {error}.") from None


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"JSON may nest at most {get_config().max_nesting} deep (MAX_NESTING).")


def _float(text: str) -> float | RawJson:
    number = float(text)
    return number if repr(number) == text else RawJson(text)


def _integer(text: str) -> int | RawJson:
    return int(text) if len(text) < 100 and text != "-0" else RawJson(text)


def _constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value")


def render(value: Any) -> str:
    """Compact JSON. RawJson goes in as it is, records as objects, durations as milliseconds."""
    # The C encoder cannot splice text, so it writes a marker that no data can hold.
    marker = secrets.token_hex(16)
    raw: list[str] = []

    def convert(item: Any) -> Any:
        if isinstance(item, datetime):
            return item.isoformat("T", "milliseconds").replace("+00:00", "Z")
        if isinstance(item, timedelta):
            return item // _MILLISECOND
        if isinstance(item, RawJson):
            raw.append(item.text)
            return marker
        return _as_dict(item)

    try:
        text = json.dumps(value, default=convert, **_COMPACT)
    except RecursionError:
        raise too_deep() from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"Not valid JSON: {error}.") from None
    if raw:
        pieces = text.split(f'"{marker}"')
        text = "".join(piece + spliced for piece, spliced in zip(pieces, [*raw, ""], strict=True))
    return escape_surrogates(text)


def plain(value: Any) -> Any:
    """The value with ordinary numbers in place of any RawJson."""
    text = render(value)
    try:
        return json.loads(text)
    except ValueError:
        raise InvalidInput("A number has too many digits.") from None


def _as_dict(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    if is_dataclass(item):
        return {entry.name: getattr(item, entry.name) for entry in fields(item)}
    raise TypeError(f"{type(item).__name__} is not a JSON value")


def pretty(text: str) -> str:
    """Indents JSON text. Only white space changes."""
    lines: list[str] = []
    depth, previous = 0, ""
    for token in TOKEN.findall(text):
        opened, closing = previous in ("{", "["), token in ("}", "]")
        depth += opened - closing
        if opened != closing or previous == ",":
            lines.append("\n" + "  " * min(depth, DEEPEST_INDENT))
        lines.append(": " if token == ":" else token)
        previous = token
    return escape_surrogates("".join(lines))
