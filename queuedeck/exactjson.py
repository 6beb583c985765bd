"""JSON that keeps its spelling: 1.10 stays 1.10, 1e400 stays 1e400, and keys keep their order."""

from __future__ import annotations

import json
import re
import secrets
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from typing import Any

from queuecore import RawJson
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.jsonparts import (
    PART_SIZE,
    STRING,
    container_end,
    count_values,
    read_parts,
    validate,
)
from queuecore.model.jsontext import unique_keys
from queuecore.model.names import escape_surrogates
from queuecore.model.times import MILLISECOND
from queuedeck.conf import get_config

SURROGATE = re.compile(r"[\ud800-\udfff]")
# A string (perhaps cut short), a bracket or separator, or a bare word such as a number.
TOKEN = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[\[\]{},:]|[^\s"\[\]{},:]++', re.DOTALL)
MAX_INDENT = 40
MAX_INDENTED = 2 * 1024 * 1024  # Indenting takes many times the memory of the text.
FEW_VALUES = 50_000  # So many take a few megabytes when parsed.
MAX_COPIED = 4 * 1024 * 1024  # One emoji makes Python hold a text at four bytes a character.
VALUES_PER_JOB = 50  # In a request, on average and apart from the data.
# The keys under which requests and files hold a value that is only passed on.
_PAYLOAD = r'"(?:(?:data|jobData|result|returnvalue)"\s*+:\s*+(?=["\[{])|payload"\s*+:\s*+(?=\{))'
_STRING = re.compile(STRING)
_TO_PAYLOAD = re.compile(rf'(?:[^"]++|(?!{_PAYLOAD}){STRING})*+{_PAYLOAD}')
# The C encoder cannot splice text, so it writes this. It is never shown, so no data can hold it.
_MARKER = secrets.token_hex(16)
# A value that holds itself is refused as too deep, so it needs no check of its own.
_COMPACT: dict[str, Any] = {
    "ensure_ascii": False,
    "allow_nan": False,
    "check_circular": False,
    "separators": (",", ":"),
}


def parse(text: str) -> Any:
    """Strict JSON. A number that Python would write back differently comes as RawJson.

    In a large or dense text so does each job's data, which then takes no more than its size.
    """
    with _refusing_bad_json():
        return _load(text, _EXACT)


def compact(text: str) -> str:
    """The same as `render(parse(text))`, for any number of values."""
    with _refusing_bad_json():
        _check_size(text)
        if len(text) <= PART_SIZE:
            return render(_decode(text, _EXACT))
        parts = read_parts(text, lambda document: render(_decode(document, _EXACT)))
        bodies = (whole[len(part.head) : len(whole) - len(part.tail)] for part, whole in parts)
        compacted = "".join(bodies)
        return text if compacted == text else compacted  # One copy in memory, not two.


@contextmanager
def _refusing_bad_json() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        if isinstance(error, InvalidInput):
            raise
        raise InvalidInput(f"Not valid JSON: {error}.") from None


def _decode(text: str, hooks: Mapping[str, Any]) -> Any:
    return json.loads(text, **{"parse_constant": _constant, **hooks})


def _load(text: str, hooks: Mapping[str, Any]) -> Any:
    if len(text) <= FEW_VALUES or (
        len(text) <= MAX_COPIED and sum(map(text.count, ",[{")) <= FEW_VALUES
    ):
        return _decode(text, hooks)
    outline, payloads = _without_payloads(text)
    validate(text, _SYNTAX.decode)
    return _decode(outline, {**hooks, "parse_constant": lambda _: payloads.popleft()})


def _without_payloads(text: str) -> tuple[str, deque[RawJson]]:
    """The text with NaN, which valid JSON cannot hold, in the place of each job's data."""
    limit = max_values()
    pieces: list[str] = []
    payloads: deque[RawJson] = deque()
    position = values = 0
    while True:
        before = _TO_PAYLOAD.match(text, position)
        pieces.append(text[position : before.end() if before else None])
        if (values := values + count_values(pieces[-1], limit) + 5) > limit:
            raise too_many_values()
        if not before:
            return "NaN".join(pieces), payloads
        string = _STRING.match(text, before.end())
        maximum = get_config().max_data_bytes + 1
        position = string.end() if string else container_end(text, before.end(), maximum)
        payloads.append(RawJson(text[before.end() : position]))
        _check_size(payloads[-1].text)


def _check_size(text: str) -> None:
    """Refuses, before any work is spent on it, data that cannot fit."""
    limit = get_config().max_data_bytes
    # Storing it can only drop white space, and shorten an escape by up to five characters.
    if len(text) > limit and (
        len(text) - sum(map(text.count, " \t\r\n")) - 5 * text.count("\\") > limit
    ):
        raise LimitExceeded(f"The job's data is over the limit of {limit:,} bytes.")


def max_values() -> int:
    """In one request, apart from its jobs' data."""
    return max(VALUES_PER_JOB * get_config().max_request_jobs, FEW_VALUES)


def too_many_values() -> LimitExceeded:
    return LimitExceeded(
        f"A request takes at most {get_config().max_request_jobs:,} jobs (MAX_REQUEST_JOBS), "
        f"and {max_values():,} values beside their data."
    )


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"JSON may nest at most {get_config().max_nesting} deep (MAX_NESTING).")


def _float(text: str) -> float | RawJson:
    number = float(text)
    return number if repr(number) == text else RawJson(text)


def _integer(text: str) -> int | RawJson:
    return int(text) if len(text) < 100 and text != "-0" else RawJson(text)


def _constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value")


_EXACT = {"parse_float": _float, "parse_int": _integer, "object_pairs_hook": unique_keys}
_SYNTAX = json.JSONDecoder(parse_constant=_constant, parse_int=len)


def render(value: Any) -> str:
    """Compact JSON. RawJson goes in as it is, records as objects, durations as milliseconds."""
    raw: list[str] = []

    def convert(item: Any) -> Any:
        if isinstance(item, datetime):
            return item.isoformat("T", "milliseconds").replace("+00:00", "Z")
        if isinstance(item, timedelta):
            return item // MILLISECOND
        if isinstance(item, RawJson):
            raw.append(item.text)
            return _MARKER
        return _as_dict(item)

    try:
        text = json.dumps(value, default=convert, **_COMPACT)
    except RecursionError:
        raise too_deep() from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"Not valid JSON: {error}.") from None
    if raw:
        pieces = [""] * (2 * len(raw) + 1)
        pieces[::2], pieces[1::2] = text.split(f'"{_MARKER}"'), raw
        text = "".join(pieces)
    return escape_surrogates(text)


def plain(value: Any) -> Any:
    """The value with ordinary numbers in place of any RawJson. Large job data stays as it is."""
    text = render(value)
    try:
        return _load(text, {})
    except LimitExceeded:
        raise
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
    if len(text) > MAX_INDENTED:
        return escape_surrogates(text)
    lines: list[str] = []
    depth, previous = 0, ""
    for token in TOKEN.findall(text):
        opened, closing = previous in ("{", "["), token in ("}", "]")
        depth += opened - closing
        if opened != closing or previous == ",":
            lines.append("\n" + "  " * min(depth, MAX_INDENT))
        lines.append(": " if token == ":" else token)
        previous = token
    return escape_surrogates("".join(lines))
