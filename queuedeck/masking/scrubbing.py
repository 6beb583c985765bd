"""Removes known secrets from any text that quotes them."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from urllib.parse import quote, quote_plus

from queuedeck.jsonspans import Span, splice

MASK = "[masked]"
SHORT = 4  # A shorter secret is scrubbed only where it stands alone, or no word would be left.
TELLING = 8  # A shorter one may well stand elsewhere in a payload by chance.
SCHEME = re.compile(r"\A(?:bearer|basic|token) +", re.IGNORECASE)


class Scrubber:
    """Knows each value in the spellings that an error message is likely to give it."""

    def __init__(self, values: Iterable[str], shortest: int = 1) -> None:
        forms = {form for value in values if value != MASK for form in _spellings(value)}
        self.secrets = frozenset(form for form in forms if len(form.strip()) >= shortest)
        by_length = groupby(sorted(self.secrets, key=len), len)
        self._by_length = {size: set(group) for size, group in by_length}

    def scrub(self, text: str, further: Iterable[Span] = ()) -> str:
        places = [*self._places(text), *((span.start, span.end) for span in further)]
        if not places:
            return text
        # Marking first and replacing once leaves no piece of two secrets that overlap.
        hidden = bytearray(len(text))
        for start, end in places:
            hidden[start:end] = b"\1" * (end - start)
        return splice(text, (Span((), *run.span(), MASK) for run in re.finditer(b"\1+", hidden)))

    def secrets_in(self, text: str) -> Iterator[str]:
        for size, group in self._by_length.items():
            if len(group) <= min(len(text), 1000):
                yield from (secret for secret in group if secret in text)
            else:  # Thousands of secrets must not each cost a pass over the text.
                yield from group.intersection(text[i : i + size] for i in range(len(text)))

    def _places(self, text: str) -> Iterator[tuple[int, int]]:
        for secret in self.secrets_in(text):
            pattern = re.escape(secret)
            if len(secret) < SHORT:
                pattern = rf"(?<!\w){pattern}(?!\w)"
            yield from (match.span() for match in re.finditer(pattern, text))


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
