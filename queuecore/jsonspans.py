"""Finds and replaces values inside JSON text, leaving every other character as it was."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# A string (perhaps cut short), a bracket or separator, or a bare word such as a number.
TOKEN = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[\[\]{},:]|[^\s"\[\]{},:]++', re.DOTALL)
Path = tuple[str | int, ...]
_STRICT = json.JSONDecoder(parse_int=len, parse_constant=int)
_LENIENT = json.JSONDecoder(parse_int=len, parse_constant=len)


class Span(NamedTuple):
    path: Path
    start: int
    end: int
    replacement: str


class Walk:
    """Visits each value of a valid JSON text, outer ones first, with `path` leading to it."""

    def __init__(self, text: str) -> None:
        self.path: list[str | int] = []
        self.start = self._end = 0
        self._tokens = TOKEN.finditer(text)
        self._opened = False

    def __iter__(self) -> Iterator[str]:
        """Yields a value's first token: all of a scalar, or an opening bracket."""
        path, wants_key = self.path, False
        for match in self._tokens:
            token = match[0]
            if token == ",":
                if isinstance(path[-1], int):
                    path[-1] += 1
                else:
                    wants_key = True
            elif token in ("}", "]"):
                path.pop()
                wants_key = False
            elif wants_key:
                path[-1], wants_key = decode_string(token), False
            elif token != ":":
                self.start, self._end = match.span()
                self._opened = token in ("{", "[")
                yield token
                if self._opened:
                    wants_key = token == "{"
                    path.append("" if wants_key else 0)

    def skip(self) -> int:
        """Pass over what is inside the current value. Returns where the value ends."""
        depth, self._opened = int(self._opened), False
        while depth:
            match = next(self._tokens)
            depth += (match[0] in ("{", "[")) - (match[0] in ("}", "]"))
            self._end = match.end()
        return self._end

    def replace(self, replacement: str, with_path: bool = False) -> Span:
        return Span(tuple(self.path) if with_path else (), self.start, self.skip(), replacement)


def decode_string(token: str) -> str:
    return str(json.loads(token)) if "\\" in token else token[1:-1]


def splice(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    position = 0
    for span in spans:
        pieces += text[position : span.start], span.replacement
        position = span.end
    return "".join([*pieces, text[position:]])


def is_json(text: str, strict: bool = True) -> bool:
    """Unless `strict`, NaN and Infinity pass."""
    try:
        (_STRICT if strict else _LENIENT).decode(text)
    except (ValueError, RecursionError):
        return False
    return True
