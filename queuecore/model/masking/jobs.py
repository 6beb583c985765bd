"""One job with its secrets hidden."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from queuecore.model import workflow
from queuecore.model.jsonspans import Span, splice
from queuecore.model.masking.rules import MASK_JSON, Hidden, Rules, secrets_of
from queuecore.model.masking.scrubbing import MASK, Scrubber

if TYPE_CHECKING:
    from queuecore.model.job import Job

JSON_FIELDS = ("data", "returnvalue", "progress", "opts")
# Secrets that an edit replaced. Old errors and logs may still quote them.
FORMER_SECRETS = "ext.formerSecrets"
SOURCES = (*JSON_FIELDS, FORMER_SECRETS)


class JobMask:
    """A value that is secret in one field is masked in all. `reveal` hides nothing.

    Each field is JSON text, or None if the job has none.
    """

    def __init__(self, job: Job, rules: Rules, reveal: bool = False) -> None:
        self.job = job
        self._reveal = reveal
        self.rules = rules

    @property
    def complete(self) -> bool:
        """If a field was too large to read, its secrets are unknown and cannot be scrubbed."""
        omitted = self.job.omitted
        return not omitted or omitted.keys().isdisjoint((*SOURCES, workflow.OMITTED))

    @property
    def data(self) -> str | None:
        return self.masked("data")

    @property
    def result(self) -> str | None:
        return self.masked("returnvalue")

    @property
    def progress(self) -> str | None:
        return self.masked("progress")

    @property
    def opts(self) -> str | None:
        return self.masked("opts")

    @property
    def deduplication_id(self) -> str | None:
        return self.job.deduplication_id and self.scrub(self.job.deduplication_id)

    @property
    def hides_something(self) -> bool:
        return any(self._hidden.values())

    def values_in(self, *fields: str) -> set[str]:
        """The secrets that these fields have by their own names and forms."""
        texts, hidden = self._texts, self._hidden
        return {
            v for name in fields if name in hidden for v in secrets_of(texts[name], hidden[name])
        }

    @property
    def values(self) -> set[str]:
        return self.values_in(*self._hidden)

    def values_beside(self, field: str) -> set[str]:
        return self.values_in(*(name for name in self._hidden if name != field))

    def payload(self, field: str) -> str | None:
        """A step's result or a signal's data, by its field, masked as the value of its name."""
        if not (text := self.masked(field)):
            return None
        start, _, end = self._payloads[field]
        return text[len(start) : -len(end)] if text.startswith(start) else MASK_JSON

    def scrub(self, text: str) -> str:
        """For errors, traces and logs. Shorten the text after this, never before."""
        if self._reveal:
            return text
        places = self.rules.find_in_text(text)
        if self._hidden:
            places = self._in_text.add_places(text, places)
        return splice(text, (Span(*place, MASK) for place in places)) if places else text

    @cached_property
    def _payloads(self) -> dict[str, tuple[str, str, str]]:
        return workflow.named_payloads(self.job.fields)

    @cached_property
    def _texts(self) -> dict[str, str]:
        payloads = {field: "".join(parts) for field, parts in self._payloads.items()}
        return self.job.fields | payloads if payloads else self.job.fields

    @cached_property
    def _hidden(self) -> dict[str, list[Hidden]]:
        fields = self._texts
        if self._reveal:
            return {}
        names = (*JSON_FIELDS, *self._payloads)
        hidden = self.rules.find_in_fields({n: fields[n] for n in names if n in fields})
        if former := fields.get(FORMER_SECRETS):
            hidden[FORMER_SECRETS] = [Hidden(0, len(former), MASK_JSON)]
        return hidden

    @cached_property
    def _in_text(self) -> Scrubber:
        return Scrubber(self.values)

    @cached_property
    def _in_payload(self) -> Scrubber:
        return Scrubber.for_payloads(self.values)

    def masked(self, field: str) -> str | None:
        text = self._texts.get(field)
        if not text or not self._hidden:
            return text
        # What a handler wrote is likelier to quote a secret than to match one by chance.
        is_written = field in ("returnvalue", "progress") or field in self._payloads
        known = self._in_text if is_written else self._in_payload
        return splice(text, self.rules.add_repeats(text, self._hidden.get(field, []), known))
