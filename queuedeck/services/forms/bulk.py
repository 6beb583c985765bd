"""Forms for ticked rows, or for all that match. Each counts the jobs before it asks."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from django import forms
from django.utils import timezone

from queuecore.errors import InvalidInput, QueueError
from queuecore.model.parsing import describe_duration
from queuedeck import urlnames
from queuedeck.services.actions import Result
from queuedeck.services.actions.priorities import default_warning, priority_in_words, sets_default
from queuedeck.services.failures.groups import cause_in_words
from queuedeck.services.forms.base import COUNTING, ActionForm
from queuedeck.services.forms.jobs import ToATime
from queuedeck.services.queries.selection import filter_for


class Bulk(ActionForm):
    # The ticked rows, as one field: Django limits the number of fields in a request.
    ids = forms.CharField(required=False, widget=forms.HiddenInput)
    previews_incomplete = True

    @property
    def verb(self) -> str:
        return self.action.name.removeprefix("bulk_")

    def current_values(self) -> dict[str, Any]:
        return {"ids": " ".join(self.subject.ticked or ())}

    def clean_ids(self) -> list[tuple[str, str]]:
        try:
            return list(map(urlnames.read_row_key, self.cleaned_data["ids"].split()))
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
        return own | self.selection()

    def preview(self) -> dict[str, Any]:
        # Which jobs it takes does not depend on the priority, which may not be typed yet.
        preview = self.ask(
            self.selection() | ({"priority": 1} if "priority" in self.fields else {})
        )
        if "counting" in preview:
            return preview
        return preview | (self.describe_values() if preview["count"] else {"nothing": True})

    def describe_values(self) -> dict[str, Any]:
        return {}

    def spread_in_words(self) -> str:
        spread_ms = self.cleaned_data.get("spread_ms")
        return f"spread evenly over {describe_duration(spread_ms)}" if spread_ms else ""

    def is_confirmed(self, live: bool = True) -> bool:
        """The fields do not change the set of jobs, so only a warning must have been seen."""
        if self.asked_about() == COUNTING or not self._confirmation():
            return False
        if self.asked_about() == self.fingerprint():
            return True
        with suppress(InvalidInput):
            return live and "warning" not in self.describe_values()
        return False

    def message(self, result: Result) -> str:
        operation = result.value
        if operation.status == "running":
            return "Started. It goes on even if you close this tab."
        if operation.spread_ms and operation.changed:
            spread = describe_duration(operation.spread_ms)
            return f"{result.message} They wait as delayed jobs, spread over {spread}."
        return result.message


class BulkRetry(Bulk):
    def describe_values(self) -> dict[str, Any]:
        spread = self.spread_in_words()
        return {"summary": f"They will be {spread}."} if spread else {}


class BulkReschedule(ToATime, Bulk):
    def describe_values(self) -> dict[str, Any]:
        if self.errors.keys() & {"run_at", "delay_ms"}:
            return {}
        timing = self.timing("the jobs")
        if (spread := self.spread_in_words()) and "warning" in timing:
            return {"warning": f"That is not in the future. The jobs will be {spread} from then."}
        return timing | ({"summary": f"The jobs will be {spread}, from"} if spread else {})


class BulkMove(Bulk):
    previews_incomplete = False

    def preview(self) -> dict[str, Any]:
        preview = self.ask(self.arguments())
        return preview | ({"nothing": True} if preview.get("count") == 0 else {})

    def is_confirmed(self, live: bool = True) -> bool:
        """The question names the destination, so it must have been about this one."""
        return bool(self._confirmation()) and self.asked_about() == self.fingerprint()


class BulkPrioritize(Bulk):
    def describe_values(self) -> dict[str, Any]:
        if (priority := self.cleaned_data.get("priority")) is None:
            return {}
        values = {"summary": f"Their priority will be {priority_in_words(priority)}."}
        queues = [name for name in self._queues() if sets_default(name, priority)]
        if queues:
            named = queues[0] if len(queues) == 1 else f"up to {len(queues):,} queues"
            values["warning"] = default_warning(named)
        return values

    def _queues(self) -> Collection[str]:
        if (jobs := self.selection().get("jobs")) is not None:
            return {job[0] for job in jobs if self.caller.may(self.verb, job[0])}
        return filter_for(self.caller, self.verb, "", self.queue, None, "UTC").queues or ()
