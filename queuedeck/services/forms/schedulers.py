"""The scheduler editor, with the next runs previewed as one types."""

from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from django import forms
from django.utils import timezone

from queuecore import RawJson
from queuecore.errors import InvalidInput, NotFound
from queuecore.model.times import zone
from queuecore.ops.schedulers.records import Scheduler
from queuedeck.errors import InvalidArgument
from queuedeck.services.actions import Result
from queuedeck.services.actions.schedulers import SCHEDULE_FIELDS
from queuedeck.services.forms.fields import ZoneField, switch
from queuedeck.services.forms.jobs import InAnyQueue
from queuedeck.services.forms.queues import milliseconds
from queuedeck.services.queries.schedule_preview import preview_schedule
from queuedeck.services.queries.schedulers import get_scheduler, open_scheduler
from queuedeck.wording import stamp


class SaveScheduler(InAnyQueue):
    scheduler_id = forms.CharField(label="Scheduler id", help_text="Unique in its queue.")
    mode = switch("Repeat", "By a cron pattern", "At an interval")
    tz = ZoneField(required=False)
    version = forms.CharField(required=False, widget=forms.HiddenInput)

    zone_field = "tz"

    def adjust(self) -> None:
        super().adjust()
        if self.target:
            del self.fields["scheduler_id"]
        else:
            self.fields["scheduler_id"].widget.attrs["data-watched"] = True  # It picks each H.
        pattern = {"data-mode": "time", "class": "mono", "placeholder": "0 9 * * MON-FRI"}
        self.fields["pattern"].widget.attrs |= {**pattern, "autocomplete": "off"}
        self.fields["every_ms"].widget.attrs["data-mode"] = "span"
        for name in ("data", "opts"):
            self.fields[name].widget.attrs["rows"] = 4

    def title(self) -> str:
        return f"Edit scheduler {self.subject.target}" if self.subject.target else "New scheduler"

    def intro(self) -> str:
        if (stored := self._stored()) and (module := stored.declaration.get("module")):
            return f"It is declared in {module}. Your edit holds until that declaration changes."
        return ""

    def current_values(self) -> dict[str, Any]:
        if not self.target:
            return {"tz": timezone.get_current_timezone_name()}
        view = get_scheduler(self.caller, self.queue or "", self.target)
        own: tzinfo = timezone.get_current_timezone()
        with suppress(InvalidInput):
            own = zone(view.tz) if view.tz else own
        same = ("pattern", "tz", "limit", "name", "data", "opts", "version")
        return {
            **{name: getattr(view, name) for name in same},
            "mode": "span" if view.every else "time",
            "every_ms": milliseconds(view.every),
            "start": view.start and view.start.astimezone(own),
            "end": view.end and view.end.astimezone(own),
        }

    def clean(self) -> None:
        self.keep_one_of("pattern", "every_ms")
        if not self.subject.target and not self.cleaned_data.get("tz"):
            self.cleaned_data["tz"] = timezone.get_current_timezone_name()
        if stored := self._stored():
            for name in ("start", "end"):
                if self._is_shown_as(getattr(stored, name), self.cleaned_data.get(name)):
                    self.cleaned_data[name] = getattr(stored, name)

    def _is_shown_as(self, stored: datetime | None, typed: datetime | None) -> bool:
        """The field drops fractions of a second, and which pass of a repeated hour it is."""
        shown = (
            moment and timezone.make_naive(moment, self.zone()).replace(microsecond=0)
            for moment in (stored, typed)
        )
        return len(set(shown)) == 1

    def _stored(self) -> Scheduler | None:
        with suppress(NotFound):
            if self.subject.target:
                return open_scheduler(self.caller, self.queue or "", self.subject.target)
        return None

    def arguments(self) -> dict[str, Any]:
        """To the action a blank means "as it is", but here the field was emptied."""
        given = super().arguments()
        emptied = {name: RawJson("{}") for name in ("data", "opts") if not given[name].text.strip()}
        return {**given, **emptied, "name": given["name"] or self.target}

    def preview(self) -> dict[str, Any]:
        preview = preview_schedule(
            **{name: self.cleaned_data[name] for name in SCHEDULE_FIELDS},
            scheduler_id=self.cleaned_data.get("scheduler_id"),
            edited=self._stored(),
        )
        with timezone.override(self.zone()):
            runs = [
                (f"{timezone.localtime(run):%a} {stamp(run)}", run) for run in preview.next_runs
            ]
        return {
            "summary": preview.description + ("" if runs else ", but never again"),
            "runs": runs,
        }

    def perform(self) -> Result:
        if not self.subject.target:
            self.target = self.cleaned_data["scheduler_id"]
            # Saving is an upsert, which would replace one that happens to have this id.
            with suppress(NotFound):
                get_scheduler(self.caller, self.queue or "", self.target)
                raise InvalidArgument("scheduler_id", f"{self.queue} has one with this id already.")
        return super().perform()
