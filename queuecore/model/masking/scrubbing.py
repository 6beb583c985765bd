"""Removes known secrets from any text that quotes them."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Self
from urllib.parse import quote, quote_plus, unquote

from queuecore.model.masking.values import Place, looks_random

MASK = "[masked]"
SHORT = 4  # A shorter secret may well stand elsewhere in a payload by chance.
TELLING = 8  # A shorter one may well be a part of another word.
FEW = 200  # Up to so many secrets, a search for each is quicker than one pass in Python.
MAX_MASKS = 50_000  # With more, a text is masked whole: each costs memory.
MAX_COMPARED = 200  # Characters compared for each one of a text, before all of it is masked.
MAX_SPELLED = 10_000  # A longer secret is looked for only as it is, and as JSON writes it.
WORD = re.compile(r"[^\W_]")
# What an error may quote alone: the token after "Bearer", a cookie's value, a line of a key.
PIECE = re.compile(r"""[^\s;=,:@#&"'()\[\]]{8,}+(?!=[^\s;=])""")
ONE_SPELLING = re.compile(r"[\w.-]*+", re.ASCII)
SCHEME = re.compile(r"\A(?:bearer|basic|token) +", re.IGNORECASE)


class Scrubber:
    """Knows each value in the spellings that an error message is likely to give it.

    A secret shorter than `alone_below` counts only where it stands alone, or no word would be left.
    """

    def __init__(self, values: Iterable[str], shortest: int = 1, alone_below: int = SHORT) -> None:
        forms = {form for value in values if value != MASK for form in _spellings(value)}
        self.secrets = frozenset(form for form in forms if len(form.strip()) >= shortest)
        self._alone_below = alone_below

    @classmethod
    def for_payloads(cls, values: Iterable[str]) -> Self:
        return cls(values, SHORT, TELLING)

    def is_number(self, token: str) -> bool:
        """Whether this JSON token is a number that is one of the secrets."""
        return token in self.secrets and len(token) >= SHORT and token.isdecimal()

    def places(self, text: str) -> list[Place]:
        found = self._each(text) if len(self.secrets) <= FEW else self._at_once(text)
        telling = (
            (start, end)
            for start, end in found
            if end - start >= self._alone_below
            or not WORD.search(text[max(start - 1, 0) : start] + text[end : end + 1])
        )
        places = list(islice(telling, MAX_MASKS + 1))
        return places if len(places) <= MAX_MASKS else [(0, len(text))]

    def add_places(self, text: str, places: list[Place]) -> list[Place]:
        """`places`, which are in order and apart, together with those of the known secrets."""
        repeats = self.places(text)
        if not repeats:
            return places
        # Whoever may edit a job could type a "secret" that runs one character into a real one, and
        # see from the mask whether that character was right. So a repeat takes all of it or none.
        edges = [edge for place in places for edge in place]
        whole = (one for one in repeats if not any(_is_inside(edges, edge) for edge in one))
        return merged([*places, *whole])

    def may_be_in_json(self, masked: str, original: str) -> bool:
        """False if no string of the JSON text holds a secret outside of its masks."""
        if len(self.secrets) > FEW or "\\" in original:
            return True
        # A secret with a space in it may reach beyond the word that was masked.
        return any(secret in (original if " " in secret else masked) for secret in self.secrets)

    def _each(self, text: str) -> Iterator[Place]:
        for secret in filter(text.__contains__, self.secrets):
            end = 0
            while (start := text.find(secret, end)) >= 0:
                end = start + len(secret)
                yield start, end

    def _at_once(self, text: str) -> Iterator[Place]:
        budget = MAX_COMPARED * len(text) + 100_000
        for width, lengths in self._lengths_by_start.items():
            for start in range(len(text) - width + 1):
                for length in lengths.get(text[start : start + width], ()):
                    if (end := start + length) > len(text):
                        break
                    # Secrets made to begin alike, in many lengths, would take quadratic time.
                    if (budget := budget - length - 50) < 0:
                        yield 0, len(text)
                        return
                    if text[start:end] in self.secrets:
                        yield start, end

    @cached_property
    def _lengths_by_start(self) -> dict[int, dict[str, list[int]]]:
        """How long the secrets are that begin with some characters, by the number of those."""
        table: dict[int, dict[str, list[int]]] = {}
        for length, first in sorted({(len(secret), secret[:TELLING]) for secret in self.secrets}):
            table.setdefault(len(first), {}).setdefault(first, []).append(length)
        return table


def merged(places: Iterable[Place]) -> list[Place]:
    """In order, with those that overlap or touch as one, which leaves no piece of either."""
    result: list[Place] = []
    for start, end in sorted(places):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        elif start < end:
            result.append((start, end))
    return result


def _is_inside(edges: list[int], position: int) -> bool:
    index = bisect_left(edges, position)
    return index % 2 == 1 and edges[index] != position


def _spellings(value: str) -> set[str]:
    if ONE_SPELLING.fullmatch(value):
        return {value}
    forms = {value, value.strip(), json.dumps(value)[1:-1]}
    if len(value) > MAX_SPELLED:
        return forms
    raw = value.encode(errors="surrogatepass")
    return forms | {
        SCHEME.sub("", value),
        *filter(looks_random, PIECE.findall(value)),
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        repr(raw)[2:-1],
        quote(raw, safe=""),
        quote_plus(raw),
        unquote(value),
    }
