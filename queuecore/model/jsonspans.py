"""Finds and replaces values inside JSON text, leaving every other character as it was."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json

from queuecore.model.jsonparts import STRING, validate

# A value's first token with its key, if it has one, or a closing bracket.
_STEP = re.compile(rf"[\s,]*+(?:({STRING})\s*+:\s*+)?({STRING}|[\[\]{{}}]|[^\s\]}},]++)|\s++")
Path = tuple[str | int, ...]
_STRICT = json.JSONDecoder(parse_int=len, parse_constant=int)
_LENIENT = json.JSONDecoder(parse_int=len, parse_constant=len)


class Span(NamedTuple):
    start: int
    end: int
    replacement: str


class Walk:
    """Visits each value of a valid JSON text, outer ones first, with `path` leading to it."""

    def __init__(self, text: str, start: int = 0) -> None:
        self.path: list[str | int] = []
        self.start = 0
        self._steps = _STEP.finditer(text, start)
        self._opened = False
        self._step: re.Match[str]

    def __iter__(self) -> Iterator[str]:
        """Yields a value's first token: all of a scalar, or an opening bracket."""
        path = self.path
        for step in self._steps:
            key, token = step.groups()
            if token is None:
                return
            if token in "]}":
                path.pop()
                continue
            if key:
                path[-1] = decode_string(key)
            elif path:
                path[-1] += 1  # type: ignore[operator]
            self._step, self.start, self._opened = step, step.start(2), token in "[{"
            yield token
            if self._opened:
                path.append(-1)

    @property
    def key_span(self) -> tuple[int, int]:
        """Where the current value's key is. (-1, -1) if it has none."""
        return self._step.span(1)

    def skip(self) -> int:
        """Pass over what is inside the current value. Returns where the value ends."""
        step, depth, self._opened = self._step, int(self._opened), False
        while depth:
            step = next(self._steps)
            depth += (step[2] in "[{") - (step[2] in "]}")
        return step.end()

    def replace(self, replacement: str) -> Span:
        return Span(self.start, self.skip(), replacement)


def decode_string(token: str) -> str:
    return str(json.loads(token)) if "\\" in token else token[1:-1]


def splice(text: str, spans: Iterable[tuple[int, int, str, *tuple[Any, ...]]]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, replacement, *_ in spans:
        pieces += text[position:start], replacement
        position = end
    return "".join([*pieces, text[position:]])


def _read_strictly(text: str) -> None:
    try:
        from_json(text, allow_inf_nan=False, cache_strings=False)
    except (TypeError, ValueError):
        _STRICT.decode(text)  # Slower, but it takes lone surrogates, deep nesting and any number.


def is_json(text: str, strict: bool = True) -> bool:
    """Unless `strict`, NaN and Infinity pass."""
    try:
        validate(text, _read_strictly if strict else _LENIENT.decode)
    except (ValueError, RecursionError):
        return False
    return True
