"""Forms for a job that has steps."""

from contextlib import suppress
from typing import Any

from django import forms

from queuecore import Job
from queuecore.errors import QueueError
from queuedeck.services.forms.base import ActionForm
from queuedeck.services.queries.scope import open_job
from queuedeck.services.queries.steps import failed_step
from queuedeck.services.queries.waits import wait_in_words

START = "\t"  # No step can have this name.


def _job(form: ActionForm) -> Job | None:
    with suppress(QueueError):  # If the job is gone, the form says so itself.
        return open_job(form.caller, form.queue or "", form.target)
    return None


class SendSignal(ActionForm):
    def adjust(self) -> None:
        self.fields["data"].widget.attrs["rows"] = 4

    def current_values(self) -> dict[str, Any]:
        wait = (job := _job(self)) and job.waiting_for
        return {"name": wait.signals[0]} if wait and len(wait.signals) == 1 else {}

    def intro(self) -> str:
        wait = (job := _job(self)) and job.waiting_for
        return f"It waits for {wait_in_words(wait)}." if wait else self.action.description

    def preview(self) -> dict[str, Any]:
        wait = (job := _job(self)) and job.waiting_for
        if wait and wait.signals and self.cleaned_data.get("name") not in wait.signals:
            return {"warning": "The job is not waiting for this name. It will keep the signal."}
        return {}


class RetryFromStep(ActionForm):
    step = forms.ChoiceField(label="From", required=False)

    def adjust(self) -> None:
        steps = job.steps if (job := _job(self)) else []
        choices = [(s.name, s.name + " (failed)" * (s.status == "failed")) for s in steps]
        self.fields["step"].choices = [(START, "The start"), *choices, ("", "Where it stopped")]  # type: ignore[attr-defined]

    def current_values(self) -> dict[str, Any]:
        if chosen := self.subject.request.GET.get("from"):
            return {"step": chosen}
        job = _job(self)
        step = job and failed_step(job)
        return {"step": step.name if step else ""}

    def arguments(self) -> dict[str, Any]:
        given = super().arguments()
        return given | {"step": None, "from_start": True} if given.get("step") == START else given
