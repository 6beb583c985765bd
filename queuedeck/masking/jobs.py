"""One job with its secrets hidden."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import quote, quote_plus

from queuedeck.jsonspans import Span, Walk, decode_string, is_json, splice
from queuedeck.masking.rules import MASK, MASK_JSON, rules_for

if TYPE_CHECKING:
    from queuecore import Job

JSON_FIELDS = ("data", "returnvalue", "progress", "opts")
# Secrets that an edit replaced. Old errors and logs may still quote them.
FORMER_SECRETS = "ext.formerSecrets"
SHORT = 4  # A shorter secret is scrubbed only where it stands alone, or no word would be left.
SCHEME = re.compile(r"\A(?:bearer|basic|token) +", re.IGNORECASE)
QUOTED = re.compile(r"""(?<=[:=]) *(?:"([^"]+)"?|'([^']+)'?|([^\s,&}\]]+))""")


class JobMask:
    """Each field is JSON text, or None if the job has none. `reveal` hides nothing."""

    def __init__(self, queue: str, job: Job, reveal: bool = False) -> None:
        self._job = job
        self._reveal = reveal
        self._rules = rules_for(queue, job.name)
        self._spans: dict[str, list[Span]] = {}
        # If a field was too large to read, its secrets are unknown and cannot be scrubbed.
        self.complete = not any(field in job.omitted for field in (*JSON_FIELDS, FORMER_SECRETS))

    @property
    def data(self) -> str | None:
        return self._masked("data")

    @property
    def result(self) -> str | None:
        return self._scrub_json(self._masked("returnvalue"))

    @property
    def progress(self) -> str | None:
        return self._scrub_json(self._masked("progress"))

    @property
    def opts(self) -> str | None:
        return self._masked("opts")

    @property
    def hides_something(self) -> bool:
        return any(map(self._spans_of, (*JSON_FIELDS, FORMER_SECRETS)))

    @cached_property
    def secrets(self) -> frozenset[str]:
        """The masked values, in each spelling that an error message is likely to give them."""
        values = self.values_in(*JSON_FIELDS, FORMER_SECRETS)
        return frozenset(form for value in values for form in _spellings(value) if form.strip())

    def values_in(self, *fields: str) -> set[str]:
        texts = ((self._job.fields.get(field, ""), self._spans_of(field)) for field in fields)
        return {value for text, spans in texts for value in self._values(text, spans)}

    def scrub(self, text: str) -> str:
        """For errors, traces and logs. Shorten the text after this, never before."""
        present = list(self._secrets_in(text))
        if not present:
            return text
        hidden = bytearray(len(text))
        for secret in present:
            pattern = re.escape(secret)
            if len(secret) < SHORT:
                pattern = rf"(?<!\w){pattern}(?!\w)"
            # Marking first and replacing once leaves no piece of two secrets that overlap.
            for match in re.finditer(pattern, text):
                hidden[match.start() : match.end()] = b"\1" * len(secret)
        return splice(text, (Span((), *run.span(), MASK) for run in re.finditer(b"\1+", hidden)))

    @cached_property
    def _by_length(self) -> dict[int, set[str]]:
        return {size: set(group) for size, group in groupby(sorted(self.secrets, key=len), len)}

    def _secrets_in(self, text: str) -> Iterator[str]:
        for size, group in self._by_length.items():
            if len(group) <= len(text):
                yield from (secret for secret in group if secret in text)
            else:  # Thousands of secrets against thousands of short texts must not multiply.
                yield from group.intersection(text[i : i + size] for i in range(len(text)))

    def _spans_of(self, field: str) -> list[Span]:
        if field not in self._spans:
            text = self._job.fields.get(field)
            if not text or self._reveal:
                self._spans[field] = []
            elif field == FORMER_SECRETS:
                self._spans[field] = [Span((), 0, len(text), MASK_JSON)]
            else:
                self._spans[field] = self._rules.spans(text)
        return self._spans[field]

    def _masked(self, field: str) -> str | None:
        text = self._job.fields.get(field)
        return text and splice(text, self._spans_of(field))

    def _scrub_json(self, text: str | None) -> str | None:
        """A handler may echo a secret under a harmless key."""
        if not text or not self.secrets:
            return text
        if not is_json(text, strict=False):
            return self.scrub(text)
        spans = []
        walk = Walk(text)
        for token in walk:
            if token[0] == '"' and token != MASK_JSON:
                value = decode_string(token)
                if (scrubbed := self.scrub(value)) != value:
                    spans.append(walk.replace(json.dumps(scrubbed, ensure_ascii=False)))
        return splice(text, spans)

    def _values(self, text: str, spans: list[Span]) -> Iterator[str]:
        for span in spans:
            hidden = text[span.start : span.end]
            if span.replacement != MASK_JSON:
                inner = decode_string(hidden)
                yield from self._values(inner, self._rules.spans(inner))
            elif not is_json(hidden, strict=False):
                yield from ("".join(groups) for groups in QUOTED.findall(hidden))
            else:
                for token in Walk(hidden):
                    if token not in ("{", "[", "true", "false", "null", MASK_JSON):
                        yield decode_string(token) if token[0] == '"' else token


def _spellings(value: str) -> set[str]:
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
