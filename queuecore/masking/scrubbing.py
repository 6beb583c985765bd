"""Removes known secrets from any text that quotes them."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote, quote_plus

from queuecore.jsonspans import Span, splice

MASK = "[masked]"
SHORT = 4  # A shorter secret is scrubbed only where it stands alone, or no word would be left.
TELLING = 8  # A shorter one may well stand elsewhere in a payload by chance.
FEW = 200  # Up to so many secrets, a search for each is quicker than one pass in Python.
WORD = re.compile(r"\w")
SCHEME = re.compile(r"\A(?:bearer|basic|token) +", re.IGNORECASE)


class Scrubber:
    """Knows each value in the spellings that an error message is likely to give it."""

    def __init__(self, values: Iterable[str], shortest: int = 1) -> None:
        forms = {form for value in values if value != MASK for form in _spellings(value)}
        self.secrets = frozenset(form for form in forms if len(form.strip()) >= shortest)

    def scrub(self, text: str, further: Iterable[Span] = ()) -> str:
        places = [*self.places(text), *((span.start, span.end) for span in further)]
        if not places:
            return text
        # Marking first and replacing once leaves no piece of two secrets that overlap.
        hidden = bytearray(len(text))
        for start, end in places:
            hidden[start:end] = b"\1" * (end - start)
        return splice(text, (Span((), *run.span(), MASK) for run in re.finditer(b"\1+", hidden)))

    def places(self, text: str) -> Iterator[tuple[int, int]]:
        for start, end in self._each(text) if len(self.secrets) <= FEW else self._at_once(text):
            beside = text[max(start - 1, 0) : start] + text[end : end + 1]
            if end - start >= SHORT or not WORD.search(beside):
                yield start, end

    def _each(self, text: str) -> Iterator[tuple[int, int]]:
        for secret in filter(text.__contains__, self.secrets):
            yield from (match.span() for match in re.finditer(re.escape(secret), text))

    def _at_once(self, text: str) -> Iterator[tuple[int, int]]:
        for width, lengths in self._lengths_by_start.items():
            for start in range(len(text) - width + 1):
                for length in lengths.get(text[start : start + width], ()):
                    end = start + length
                    if end <= len(text) and text[start:end] in self.secrets:
                        yield start, end

    @cached_property
    def _lengths_by_start(self) -> dict[int, dict[str, set[int]]]:
        """How long the secrets are that begin with some characters, by the number of those."""
        table: dict[int, dict[str, set[int]]] = {}
        for secret in self.secrets:
            first = secret[:TELLING]
            table.setdefault(len(first), {}).setdefault(first, set()).add(len(secret))
        return table


def _spellings(value: str) -> set[str]:
    if value.isascii() and value.isalnum():
        return {value}
    raw = value.encode(errors="surrogatepass")
    return {
        value,
        value.strip(),
        SCHEME.sub("", value),
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        repr(raw)[2:-1],
        quote(raw, safe=""),
        quote_plus(raw),
    }
