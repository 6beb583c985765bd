"""The scheduler editor, with the next runs previewed as one types."""

from contextlib import suppress
from typing import Any

from django import forms
from django.utils import timezone

from queuecore.errors import InvalidInput, NotFound
from queuecore.times import zone
from queuedeck.actions import Result
from queuedeck.errors import InvalidArgument
from queuedeck.forms.base import ActionForm
from queuedeck.forms.fields import ZoneField, switch
from queuedeck.forms.jobs import InAnyQueue
from queuedeck.forms.queues import milliseconds
from queuedeck.reads.schedulers import get_scheduler, preview_schedule
from queuedeck.templatetags.queuedeck_pages import stamp

SCHEDULE = ("pattern", "every_ms", "tz", "start", "end", "limit")


class SaveScheduler(InAnyQueue):
    scheduler_id = forms.CharField(label="Scheduler id", help_text="Unique in its queue.")
    mode = switch("Repeat", "By a cron pattern", "At an interval")
    tz = ZoneField()

    shown = ("queue_name", "scheduler_id", "mode", "pattern", "every_ms", "tz")
    folded = ("name", "limit", "start", "end", "data", "opts", "immediately")
    halves = ("queue_name", "scheduler_id", "name", *SCHEDULE)
    watched = ("mode", *SCHEDULE)
    labels = {
        "pattern": ("Cron pattern", "Five fields, or six with seconds first."),
        "every_ms": ("Every", ""),
        "name": ("Job name", "By default the scheduler's id."),
        "data": ("Job data", "Masked values that are left in place are kept."),
        "opts": ("Job options", 'In BullMQ\'s spelling, such as {"attempts": 3}.'),
    }
    zone_field = "tz"
    folded_label = "Its jobs, start, end and limit"
    submit_label = "Save"

    def adjust(self) -> None:
        super().adjust()
        if self.target:
            del self.fields["scheduler_id"]
        pattern = {"data-mode": "time", "class": "mono", "placeholder": "0 9 * * MON-FRI"}
        self.fields["pattern"].widget.attrs |= {**pattern, "autocomplete": "off"}
        self.fields["every_ms"].widget.attrs["data-mode"] = "span"
        for name in ("data", "opts"):
            self.fields[name].widget.attrs["rows"] = 4

    def title(self) -> str:
        return f"Edit scheduler {self.subject.target}" if self.subject.target else "New scheduler"

    def intro(self) -> str:
        return ""

    def current_values(self) -> dict[str, Any]:
        if not self.target:
            return {"tz": timezone.get_current_timezone_name()}
        view = get_scheduler(self.caller, self.queue or "", self.target)
        own = zone("UTC")
        with suppress(InvalidInput):
            own = zone(view.tz or "UTC")
        return {
            **{name: getattr(view, name) for name in ("pattern", "limit", "name", "data", "opts")},
            "mode": "span" if view.every else "time",
            "every_ms": milliseconds(view.every),
            "tz": view.tz or "UTC",
            "start": view.start and view.start.astimezone(own),
            "end": view.end and view.end.astimezone(own),
        }

    def clean(self) -> None:
        self.keep_one_of("pattern", "every_ms")

    def preview(self) -> dict[str, Any]:
        preview = preview_schedule(**{name: self.cleaned_data[name] for name in SCHEDULE})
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


FORMS: dict[str, type[ActionForm]] = {
    "save_scheduler": SaveScheduler,
    "delete_scheduler": ActionForm,
}
