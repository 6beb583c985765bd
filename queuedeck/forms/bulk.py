"""Forms for ticked rows, or for all that match. Each counts the jobs before it asks."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import unquote

from django import forms
from django.utils import timezone
from django.utils.text import get_text_list

from queuecore.errors import QueueError
from queuedeck import urlnames, wording
from queuedeck.actions import Result, confirmation
from queuedeck.bulk.selection import states_for
from queuedeck.forms.base import ActionForm
from queuedeck.forms.jobs import ToATime
from queuedeck.reads.failures import cause_in_words
from queuedeck.reads.search import count_jobs
from queuedeck.templatetags.queuedeck_pages import span

CAUSE = re.compile(r"cause:\w+")
WARNINGS = {
    "delete": f" {wording.FOR_GOOD}",
    "cancel": " A running Node handler cannot be interrupted, but its result is refused.",
}


class Bulk(ActionForm):
    # The ticked rows, as one field: Django limits the number of fields in a request.
    ids = forms.CharField(required=False, widget=forms.HiddenInput)
    shown: ClassVar[Sequence[str]] = ("ids",)

    @property
    def verb(self) -> str:
        return self.action.name.removeprefix("bulk_")

    def current_values(self) -> dict[str, Any]:
        return {"ids": " ".join(self.subject.ticked or ())}

    def clean_ids(self) -> list[tuple[str, ...]]:
        try:
            return [
                tuple(urlnames.decode(unquote(part)) for part in key.split("/"))
                for key in self.cleaned_data["ids"].split()
            ]
        except ValueError:
            raise forms.ValidationError(
                "The selection cannot be read. Tick the rows again."
            ) from None

    def title(self) -> str:
        return self.button_label()

    def button_label(self) -> str:
        return self.action.label if " " in self.action.label else f"{self.action.label} jobs"

    def intro(self) -> str:
        """Names the cause, since its key means nothing to a reader."""
        with suppress(QueueError):  # The count says what is wrong.
            return cause_in_words(self.caller, self.queue, self.subject.request.GET.get("q", ""))
        return ""

    def selection(self) -> dict[str, Any]:
        request = self.subject.request
        state = request.GET.get("state") or None
        # Ticked rows never fall back to "all", even if none of them arrived.
        if self.subject.ticked is not None:
            return {"state": state, "jobs": self.cleaned_data.get("ids", [])}
        zone = timezone.get_current_timezone_name()
        return {"state": state, "q": request.GET.get("q", ""), "zone": zone}

    def arguments(self) -> dict[str, Any]:
        own = {name: value for name, value in super().arguments().items() if name != "ids"}
        selection = self.selection()
        # Only the jobs that were there when they were counted.
        counted = {} if "jobs" in selection else {"as_of": self.data["asked"]}
        return {**own, **selection, **counted}

    def preview(self) -> dict[str, Any]:
        selection = self.selection()
        if "jobs" in selection:
            # The question does not depend on the priority, which is not typed yet.
            needed = {"priority": 1} if self.verb == "prioritize" else {}
            question = confirmation(self.caller, self.action.name, None, "", selection | needed)
            return {"question": question, "asked": "ticked"}
        cursor = self.data.get("asked", "").partition("cursor:")[2] or None
        found = count_jobs(
            self.caller,
            queue=self.queue,
            action=self.verb,
            cursor=cursor,
            seconds=self.subject.count_seconds,
            **selection,
        )
        if not found.complete:
            return {"counting": found, "asked": f"cursor:{found.next}"}
        states, q = states_for(self.verb, selection["state"]), selection["q"].strip()
        jobs = wording.jobs(found.count, states[0] if len(states) == 1 else "")
        jobs += " of this cause" if CAUSE.fullmatch(q) else q and f" matching “{q}”"
        jobs += f" in {self.queue or 'all queues'}"
        if not found.count:
            return {"question": f"There are {jobs}, so there is nothing to do.", "nothing": True}
        verb = "Change the priority of" if self.verb == "prioritize" else self.action.label
        covered = ""
        if len(states) > 1:
            covered = f" That includes any that are {get_text_list(list(states), 'or')}."
        return {
            "question": f"{verb} {jobs}?{covered}{WARNINGS.get(self.verb, '')}",
            "asked": found.as_of.isoformat(),
        }

    def is_confirmed(self, live: bool = True) -> bool:
        return not (self.data.get("asked") or "cursor:").startswith("cursor:")

    def message(self, result: Result) -> str:
        operation = result.value
        if operation.status == "running":
            return "Started. It goes on even if you close this tab."
        if operation.spread_ms and operation.changed:
            spread = span(operation.spread_ms / 1000)
            return f"{result.message} They wait as delayed jobs, spread over {spread}."
        return result.message


class BulkRetry(Bulk):
    shown = ("ids", "spread_ms")
    labels = {
        "spread_ms": ("Spread over", "To spare a service that just recovered. Empty: all at once.")
    }


class BulkReschedule(ToATime, Bulk):
    shown = ("ids", *ToATime.shown, "spread_ms")


class BulkPrioritize(Bulk):
    shown = ("ids", "priority")


FORMS: dict[str, type[ActionForm]] = {
    "bulk_retry": BulkRetry,
    "bulk_cancel": Bulk,
    "bulk_reschedule": BulkReschedule,
    "bulk_promote": Bulk,
    "bulk_prioritize": BulkPrioritize,
    "bulk_delete": Bulk,
}
