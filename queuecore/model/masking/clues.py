"""A quick look that spares most text a closer one.

A clue is a piece of text that a kind of secret cannot do without, and a pattern to confirm it.
Looking for a piece costs far less than any pattern does.
"""

import re
import string
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from queuecore.model.masking import commands, formats, names

_ESCAPED_ASCII = re.compile(r"\\u00[2-7]")
_TO_SHAPE = bytes.maketrans(
    f"{string.ascii_uppercase}123456789".encode(), f"{string.ascii_lowercase}000000000".encode()
)
_MAX_REMEMBERED = 8192  # Characters.


class Clue(NamedTuple):
    piece: str  # In lower case.
    pattern: re.Pattern[str]
    finds: str  # "name", "format" or "command"
    cased: bool = False  # Whether the pattern is for the text as written, or in lower case.


def _after(qualifiers: str, word: str) -> str:
    # The word comes first, since a pattern that starts with plain text is searched for quickly.
    behind = (f"(?<={one}{gap}{word})" for one in qualifiers.split() for gap in ("", "[ _.-]"))
    return f"{word}(?:{'|'.join(behind)})"


def _name_patterns() -> dict[str, str]:
    patterns: dict[str, list[str]] = {}
    ending = rf"(?:{names.one_of(names.SUFFIXES)}s?)?(?![a-z])"
    words = names.WORDS.split()
    parts = [part.replace("_", "[ _.-]?") for part in names.PARTS.split()]
    shared = ("pass", "auth", "cred", "card", "sess", "phrase", "pw", "otp", "cv", "security")
    for pattern in (*parts, "pass[ _.-](?:word|phrase)", *(word + ending for word in words)):
        first = re.split(r"\W", pattern)[0]
        piece = next((piece for piece in shared if piece in pattern), first)
        patterns.setdefault(piece, []).append(pattern)
    patterns["key"] = [_after(names.KEYS, "key")]
    patterns["code"].append(_after(names.CODES.replace("onetime", "time"), "code"))
    patterns["pat"] = [_after(names.PATS, "pat")]
    patterns["sig"] = [_after(names.SIGNATURES, "signature")]
    patterns["card"].append('card"')  # "card": {"number": ...}
    return {piece: "|".join(some) for piece, some in patterns.items()}


CLUES = (
    *(Clue(piece, re.compile(text), "name") for piece, text in _name_patterns().items()),
    Clue("_key", re.compile("_KEY"), "name", cased=True),
    *(Clue(piece, pattern, "format", cased=True) for piece, pattern in formats.FORMATS),
    Clue("-", commands.SHORT_FLAG, "command", cased=True),
)


def lower_ascii(text: str) -> str:
    """Unlike `lower`, this moves no character to another index."""
    return text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()


def _shape(text: str) -> bytes:
    """As `lower_ascii`, and with every digit a zero."""
    return text.encode("ascii", "replace").translate(_TO_SHAPE)


_PIECES = [_shape(clue.piece).decode() for clue in CLUES]


@lru_cache(maxsize=512)
def _pieces_in(shape: bytes) -> frozenset[int]:
    text = shape.decode()
    return frozenset(number for number, piece in enumerate(_PIECES) if piece in text)


@lru_cache(maxsize=256)
def _possible_clues(shape: bytes) -> list[Clue]:
    """Among thousands of jobs, the same texts come again and again with other numbers.

    Traces also come with the same frames between another first or last line. No piece spans lines.
    """
    first, _, rest = shape.partition(b"\n")
    middle, _, last = rest.rstrip(b"\n").rpartition(b"\n")
    return [CLUES[n] for n in sorted(_pieces_in(first) | _pieces_in(middle) | _pieces_in(last))]


def clues_in(text: str, among: Sequence[Clue] = CLUES) -> list[Clue]:
    if among is CLUES and len(text) <= _MAX_REMEMBERED:
        among = _possible_clues(_shape(text))
    if not among:
        return []
    lower = lower_ascii(text)
    return [
        clue
        for clue in among
        if clue.piece in lower and clue.pattern.search(text if clue.cased else lower)
    ]


def clues_in_json(text: str, among: Sequence[Clue] = CLUES) -> Sequence[Clue]:
    """Those that any string of this JSON text may hold."""
    if "\\" not in text:
        return clues_in(text, among)
    if _ESCAPED_ASCII.search(text):
        return CLUES
    # What an escape stands for depends on how deep its string lies, so both readings count.
    spaced = text.replace("\\n", " ").replace("\\t", " ").replace("\\r", " ")
    return clues_in((text if spaced == text else f"{text} {spaced}").replace("\\", ""), among)
