"""Forms that add or change one job."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from django import forms
from django.utils import timezone

from queuecore.errors import InvalidInput, QueueError
from queuedeck.services.actions import Result
from queuedeck.services.actions.priorities import default_warning, priority_in_words, sets_default
from queuedeck.services.forms.base import ActionForm
from queuedeck.services.forms.fields import ZoneField, switch
from queuedeck.services.queries.job_detail import get_job
from queuedeck.services.queries.scope import visible_queues
from queuedeck.wording import stamp

MAX_SUGGESTIONS = 500


def priority_preview(form: ActionForm) -> dict[str, Any]:
    if (priority := form.cleaned_data.get("priority")) is None:
        return {}
    preview = {"summary": f"Its priority will be {priority_in_words(priority)}."}
    if form.queue:
        form.caller.require(form.action.permission, form.queue)
        if sets_default(form.queue, priority):
            preview["warning"] = default_warning(form.queue)
    return preview


class InAnyQueue(ActionForm):
    """Asks for the queue, unless it was opened in one."""

    queue_name = forms.CharField(
        label="Queue",
        help_text="A new name creates the queue.",
        widget=forms.TextInput({"list": "queue-names", "autocomplete": "off"}),
    )

    def adjust(self) -> None:
        if self.queue:
            del self.fields["queue_name"]

    def queue_names(self) -> list[str]:
        return [] if self.subject.queue else visible_queues(self.caller)[:MAX_SUGGESTIONS]

    def clean_queue_name(self) -> str:
        self.queue = str(self.cleaned_data["queue_name"])
        return self.queue


class AddJob(InAnyQueue):
    previews_incomplete = previews_last = True

    def preview(self) -> dict[str, Any]:
        return priority_preview(self)

    def title(self) -> str:
        return f"Add a job to {self.subject.queue}" if self.subject.queue else "Add a job"


class NamingTheJob(ActionForm):
    """Rows move as a list refreshes, and an id alone does not show that the right one was hit."""

    def intro(self) -> str:
        with suppress(QueueError):  # If the job is gone, the form says so itself.
            job = get_job(self.caller, self.queue or "", self.target, False)
            state = f"due at {stamp(job.run_at)}" if job.state == "delayed" else job.state
            return f"{job.name or '(no name)'}, {state.replace('waiting-', 'waiting for ')}"
        return ""


class WithData(ActionForm):
    def current_values(self) -> dict[str, Any]:
        job = get_job(self.caller, self.queue or "", self.target)
        return {"data": job.data or job.unreadable.get("data", ""), "version": job.version}

    def adjust(self) -> None:
        self.fields["data"].widget.attrs["rows"] = 14


class Prioritize(ActionForm):
    def preview(self) -> dict[str, Any]:
        return priority_preview(self)

    def current_values(self) -> dict[str, Any]:
        return {"priority": get_job(self.caller, self.queue or "", self.target, False).priority}


class ToATime(ActionForm):
    """Takes `run_at` in a named zone, or `delay_ms`."""

    mode = switch("When", "At a time", "After a delay")
    time_zone = ZoneField(required=False)

    zone_field = "time_zone"

    def adjust(self) -> None:
        super().adjust()
        for name, mode in (("run_at", "time"), ("time_zone", "time"), ("delay_ms", "span")):
            self.fields[name].widget.attrs["data-mode"] = mode

    def current_values(self) -> dict[str, Any]:
        now = datetime.now(timezone.get_current_timezone())
        next_hour = now.replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
        zone = timezone.get_current_timezone_name()
        return {**super().current_values(), "run_at": next_hour, "time_zone": zone}

    def clean(self) -> None:
        self.keep_one_of("run_at", "delay_ms")

    def timing(self, who: str) -> dict[str, Any]:
        """The preview of the time that was typed. `who` is "the job" or "the jobs"."""
        run_at, delay_ms = self.cleaned_data.get("run_at"), self.cleaned_data.get("delay_ms")
        now = datetime.now(UTC)
        try:
            due = run_at or now + timedelta(milliseconds=delay_ms or 0)
        except OverflowError:
            raise InvalidInput("That delay is too long.") from None
        if due <= now:
            return {"warning": f"That is not in the future, so {who} will be ready at once."}
        summary = f"{who.capitalize()} will run at"
        return {"summary": summary, "runs": [(self.in_both_zones(due), due)]}

    def in_both_zones(self, moment: datetime) -> str:
        own = stamp(moment)
        with timezone.override(self.zone()):
            chosen = stamp(moment)
        return own if own == chosen else f"{chosen} ({own})"


class Reschedule(ToATime, NamingTheJob):
    def preview(self) -> dict[str, Any]:
        return self.timing("the job")

    def message(self, result: Result) -> str:
        job = result.value
        if job.state != "delayed":
            return result.message
        return f"Job {job.id} runs at {self.in_both_zones(job.run_at)}."
