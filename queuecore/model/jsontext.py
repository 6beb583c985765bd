"""Strict JSON, in which big integers stay exact."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from pydantic_core import from_json

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.jsonparts import max_depth, validate
from queuecore.model.keys import Limits
from queuecore.model.names import escape_surrogates

DEFAULT_LIMITS = Limits()
# How the encoder writes a key that is a number, a bool or None.
_CONVERTED_KEY = re.compile(r'"(?:[-0-9][-+.e0-9]*+|true|false|null)":')
_BATCH_SIZE = 100
_BOUNDARY = secrets.token_hex(12)  # Stands between the values of a batch. None of them holds it.


class RawJson:
    """JSON text to store exactly as it is written."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InvalidInput(f"RawJson takes text, not {type(text).__name__}.")
        self.text = text


def _refuse_value(value: object) -> NoReturn:
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not allowed in JSON")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key, where `dict` would drop a value."""
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key[:60]!r} twice, so one value would be lost")
    return found


def _check_keys(text: str) -> None:
    """The keys 7 and "7" differ in Python, but not in JSON."""
    keys = _CONVERTED_KEY.findall(text)
    if len(keys) > 1 and len(set(keys)) < len(keys):
        json.loads(text, object_pairs_hook=unique_keys)


_encode = json.JSONEncoder(
    ensure_ascii=False,
    check_circular=False,
    allow_nan=False,
    separators=(",", ":"),
    default=_refuse_value,
).encode
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _too_deep(what: str, limits: Limits) -> LimitExceeded:
    return LimitExceeded(f"{what} is nested deeper than the limit of {limits.nesting} levels.")


def _check_limits(text: str, what: str, limits: Limits) -> None:
    if (size := byte_size(text)) > limits.data_bytes:
        raise LimitExceeded(
            f"{what} takes {size:,} bytes, over the limit of {limits.data_bytes:,} bytes."
        )
    if text.count("[") + text.count("{") > limits.nesting and max_depth(text) > limits.nesting:
        raise _too_deep(what, limits)


def encode_ahead(values: list[Any]) -> Iterator[str | None]:
    """Each value's `encoded` for `dump_text`. To start the encoder costs more than a value."""
    for start in range(0, len(values), _BATCH_SIZE):
        batch = values[start : start + _BATCH_SIZE]
        spaced = [_BOUNDARY] * (2 * len(batch) - 1)
        spaced[::2] = batch
        try:
            joined = _encode(spaced)
            texts = joined[1:-1].split(f',"{_BOUNDARY}",')
            for text in texts if _CONVERTED_KEY.search(joined) else ():
                _check_keys(text)
        except (RecursionError, TypeError, ValueError):  # `dump_text` says which value, and why.
            yield from [None] * len(batch)
        else:
            yield from texts


def dump_text(
    value: Any, what: str = "The data", limits: Limits = DEFAULT_LIMITS, encoded: str | None = None
) -> str:
    try:
        if encoded:
            text = encoded
        elif type(value) is RawJson:
            text = value.text
        else:
            _check_keys(text := _encode(value))
    except RecursionError:
        raise _too_deep(what, limits) from None
    except (TypeError, ValueError) as error:
        cause = "NaN and infinity have no JSON form" if "Out of range" in str(error) else error
        raise InvalidInput(f"{what} is not valid JSON: {cause}.") from None
    if not text.isascii():
        text = escape_surrogates(text)
    if len(text) > limits.nesting or 4 * len(text) > limits.data_bytes:
        _check_limits(text, what, limits)
    if type(value) is RawJson:
        check(text, what)
    return text


def dump_ascii(value: object) -> str:
    """For our own records. It is compact, unchecked and safe in any column or header."""
    return json.dumps(value, separators=(",", ":"))


def check(text: str, what: str = "The data") -> None:
    """Raises what `load` would, and takes little memory."""
    load(text, what, lambda whole: validate(whole, _decoder.decode))


def _decode(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False, cache_strings="keys")
    except (TypeError, ValueError):
        # The slower parser also reads lone surrogates and deep nesting, as JavaScript writes them.
        return _decoder.decode(text)


def load(text: str, what: str = "The data", decode: Callable[[str], Any] = _decode) -> Any:
    try:
        return decode(text)
    except RecursionError:
        raise LimitExceeded(f"{what} is nested too deeply to read.") from None
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}.") from None


def load_object(text: str | None) -> dict[str, Any]:
    """Options or settings that another client may have written. Empty if unreadable."""
    try:
        value = load(text) if text else None
    except InvalidInput:
        return {}
    return value if isinstance(value, dict) else {}
