"""Reads long JSON text a part at a time.

Parsed, small values take over twenty times their size, and one call of the parser holds up every
thread until it ends. In parts, neither grows with the text.
"""

import json
import re
from array import array
from collections.abc import Callable, Iterator
from itertools import accumulate, islice
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
PART_SIZE = 128 * 1024
MAX_DEPTH = 1000  # Deeper than the parser goes.

_STRING = re.compile(STRING)
_WHOLE_TOKENS = re.compile(rf'(?:[^"]++|{STRING})*+')
_TO_COMMA = re.compile(rf'(?:[^",]++|{STRING})*+')
_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{STRING})*+[\[\]{{}}]')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
# What opens and closes each kind of container around a part. No real key is like these.
_FIRST, _LAST = '"\\u0000<part":', '"\\u0000part>":'


class Part(NamedTuple):
    """A slice of the text, and what makes it a JSON document of its own."""

    start: int
    head: str
    body: str
    tail: str


def read_parts(text: str, read: Callable[[str], T]) -> Iterator[tuple[Part, T]]:
    """`read` gets each part as a document. All of them are valid only if the text is."""
    for part in _parts(text):
        try:
            yield part, read(part.head + part.body + part.tail)
        except json.JSONDecodeError as error:
            within = min(max(error.pos - len(part.head), 0), len(part.body))
            raise json.JSONDecodeError(error.msg, text, part.start + within) from None


def validate(text: str, decode: Callable[[str], Any]) -> None:
    """Raises what `decode(text)` would, without ever holding the whole value."""
    if len(text) <= PART_SIZE:
        decode(text)
    else:
        for _ in read_parts(text, decode):
            pass


def max_depth(text: str) -> int:
    depth = deepest = 0
    for start, end in _blocks(text, 0):
        depths = list(accumulate(_steps(text[start:end]), initial=depth))
        depth, deepest = depths[-1], max(deepest, max(depths))
    return deepest


def count_values(text: str, enough: int) -> int:
    """Each comma and opening bracket counts for one. It may stop once there are `enough`."""
    count = 0
    for start, end in _blocks(text, 0):
        if (count := count + sum(map(_STRING.sub("", text[start:end]).count, ",[{"))) > enough:
            break
    return count


def container_end(text: str, at: int, max_brackets: int) -> int:
    """Where the array or object that starts here ends.

    If it never closes, or not within so many brackets, that is the end of the text.
    """
    depth = 0
    for start, end in _blocks(text, at):
        depths = list(accumulate(_steps(text[start:end]), initial=depth))
        if min(islice(depths, 1, None), default=1) <= 0:
            brackets = _TO_BRACKET.finditer(text, start, end)
            return next(islice(brackets, depths.index(0, 1) - 1, None)).end()
        depth, max_brackets = depths[-1], max_brackets - (len(depths) - 1)
        if max_brackets < 0:
            break
    return len(text)


def _end(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    match = pattern.match(text, start, limit)
    return match.end() if match else start


def _blocks(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Slices that cut no string. They start small, since most callers need only a little."""
    size = 256
    while start < len(text):
        end = _end(_WHOLE_TOKENS, text, start, start + size)
        if end > start:
            yield start, end
        elif (end := _end(_STRING, text, start, len(text))) == start:
            return  # A string that never ends.
        start, size = end, min(2 * size, PART_SIZE)


def _brackets(block: str) -> bytes:
    return _STRING.sub("", block).encode("ascii", "ignore").translate(None, _NOT_BRACKETS)


def _steps(block: str) -> "array[int]":
    return array("b", _brackets(block).translate(_DEPTH_STEPS))


def _parts(text: str) -> Iterator[Part]:
    """The text is cut before commas, where one more item can stand on either side."""
    around: list[str] = []
    start, head = 0, ""
    while True:
        end = _end(_TO_COMMA, text, _end(_WHOLE_TOKENS, text, start, start + PART_SIZE), len(text))
        if not text.startswith(",", end):
            yield Part(start, head, text[start:], "")
            return
        body = text[start:end]
        _follow(around, _brackets(body))
        if not around:  # The value has ended, so the parser is to refuse this comma.
            yield Part(start, head, body + ",", "")
            return
        closers = "".join("]" if bracket == "[" else "}" for bracket in reversed(around))
        yield Part(start, head, body, f",{_LAST if around[-1] == '{' else ''}0{closers}")
        start, head = end, "".join(b + (_FIRST if b == "{" else "") for b in around) + "0"


def _follow(around: list[str], brackets: bytes) -> None:
    for _ in range(3):  # Most close at once, and need not pass through Python.
        brackets = brackets.replace(b"{}", b"").replace(b"[]", b"")
    for bracket in brackets.decode():
        if bracket not in "[{":
            del around[-1:]
        elif len(around) < MAX_DEPTH:
            around.append(bracket)
        else:
            raise RecursionError
