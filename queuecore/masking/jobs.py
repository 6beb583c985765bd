"""One job with its secrets hidden."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from queuecore.jsonspans import TOKEN, Span, Walk, decode_string, is_json, splice
from queuecore.masking.rules import MASK_JSON, Rules
from queuecore.masking.scrubbing import MASK, SHORT, TELLING, Scrubber

if TYPE_CHECKING:
    from queuecore import Job

JSON_FIELDS = ("data", "returnvalue", "progress", "opts")
# Secrets that an edit replaced. Old errors and logs may still quote them.
FORMER_SECRETS = "ext.formerSecrets"
IS_KEY = re.compile(r"\s*:")
QUOTED = re.compile(r"""(?<=[:=]) *(?:"([^"]+)"?|'([^']+)'?|([^\s,&}\]]+))""")


class JobMask:
    """Each field is JSON text, or None if the job has none. `reveal` hides nothing."""

    def __init__(self, job: Job, rules: Rules, reveal: bool = False) -> None:
        self._job = job
        self._reveal = reveal
        self._rules = rules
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
    def _scrubber(self) -> Scrubber:
        return Scrubber(self.values_in(*JSON_FIELDS, FORMER_SECRETS))

    def values_in(self, *fields: str) -> set[str]:
        texts = ((self._job.fields.get(field, ""), self._spans_of(field)) for field in fields)
        return {value for text, spans in texts for value in self._values(text, spans)}

    def scrub(self, text: str) -> str:
        """For errors, traces and logs. Shorten the text after this, never before."""
        if self._reveal:
            return text
        return self._scrubber.scrub(text, self._rules.spans_in_prose(text))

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
        if not text or not (secrets := self._scrubber.secrets):
            return text
        if not is_json(text, strict=False):
            return self.scrub(text)
        in_keys = Scrubber(self.values_in(*JSON_FIELDS, FORMER_SECRETS), TELLING)
        spans = []
        for match in TOKEN.finditer(text):
            token = match[0]
            if token[0] == '"' and token != MASK_JSON:
                value = decode_string(token)
                scrubber = in_keys if IS_KEY.match(text, match.end()) else self._scrubber
                if (scrubbed := scrubber.scrub(value)) != value:
                    spans.append(Span((), *match.span(), json.dumps(scrubbed, ensure_ascii=False)))
            elif token.isdecimal() and len(token) >= SHORT and token in secrets:
                spans.append(Span((), *match.span(), MASK_JSON))
        return splice(text, spans)

    def _values(self, text: str, spans: list[Span]) -> Iterator[str]:
        for span in spans:
            hidden = text[span.start : span.end]
            if span.replacement == MASK:
                yield from (hidden, unquote(hidden))
            elif span.replacement != MASK_JSON:
                inner = decode_string(hidden)
                yield from self._values(inner, self._rules.spans_in_string(inner))
            elif not is_json(hidden, strict=False):
                yield from ("".join(groups) for groups in QUOTED.findall(hidden))
            else:
                for token in Walk(hidden):
                    if token not in ("{", "[", "true", "false", "null", MASK_JSON):
                        yield decode_string(token) if token[0] == '"' else token
