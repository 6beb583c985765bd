"""A form for any action: its fields, the question it asks, and what it answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from hashlib import sha256
from typing import Any, ClassVar

from django import forms
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from queuecore.errors import InvalidInput, QueueError
from queuecore.times import zone
from queuedeck.access import Caller
from queuedeck.actions import Action, Result, confirmation, perform
from queuedeck.actions.arguments import Argument, Instant, Json, Milliseconds
from queuedeck.dashboard.dialogs.fields import DurationField, JsonField, MomentField, zone_name
from queuedeck.dashboard.responses import toast
from queuedeck.reads.job_detail import JobDetail
from queuedeck.templatetags.queuedeck_links import link

FIELD_CLASSES = ((Milliseconds, DurationField), (Instant, MomentField), (Json, JsonField))


@dataclass(frozen=True)
class Subject:
    """What a dialog was opened for."""

    request: HttpRequest
    caller: Caller
    action: Action
    queue: str | None
    target: str


class ActionForm(forms.Form):
    shown: ClassVar[Sequence[str] | None] = None  # The fields, in order. None: every argument.
    folded: ClassVar[Sequence[str]] = ()  # Further fields, under "More options".
    halves: ClassVar[Sequence[str]] = ()  # Fields that share a line.
    watched: ClassVar[Sequence[str]] = ()  # Fields that the preview depends on.
    labels: ClassVar[dict[str, tuple[str, str]]] = {}  # Better (label, help) than the API's.
    zone_field = ""  # The field that names the zone of the form's times.
    folded_label = "More options"
    submit_label = ""
    is_download = False

    def __init__(self, subject: Subject, data: Any = None, files: Any = None) -> None:
        super().__init__(data, files, auto_id="field-%s")
        self.subject, self.action, self.caller = subject, subject.action, subject.caller
        self.queue, self.target = subject.queue, subject.target

        arguments = {argument.name: argument for argument in self.action.arguments}
        declared = self.fields
        self.fields = {
            name: declared[name] if name in declared else _field_for(arguments[name])
            for name in (*(arguments if self.shown is None else self.shown), *self.folded)
        }
        self.fields["reason"] = forms.CharField(
            required=False,
            widget=forms.TextInput(
                {"placeholder": "Optional, for the audit log", "maxlength": 1000}
            ),
        )
        for name, (label, help_text) in self.labels.items():
            self.fields[name].label, self.fields[name].help_text = label, help_text
        for name in self.watched:
            self.fields[name].widget.attrs["data-watched"] = True
        self.adjust()
        if data is None:
            self.initial = self.current_values()
        typed = (field for field in self.visible_fields() if field.widget_type != "radioselect")
        next(typed).field.widget.attrs["autofocus"] = True

    # What a dialog may override.

    def adjust(self) -> None:
        """Changes the fields."""

    def current_values(self) -> dict[str, Any]:
        return {}

    def title(self) -> str:
        label, noun = self.action.label, self.action.subject
        named = f"{noun} {self.target} in {self.queue}" if noun in ("job", "scheduler") else noun
        return f"{label}{':' if ' ' in label else ''} {self.queue if noun == 'queue' else named}"

    def intro(self) -> str:
        return "" if self.action.confirm and not self.watched else self.action.description

    def arguments(self) -> dict[str, Any]:
        names = (argument.name for argument in self.action.arguments)
        return {name: self.cleaned_data[name] for name in names if name in self.cleaned_data}

    def preview(self) -> dict[str, Any]:
        """The context of dialogs/preview.html."""
        if not self.action.confirm:
            return {}
        question = confirmation(
            self.caller, self.action.name, self.queue, self.target, self.arguments()
        )
        return {"question": question, "asked": self._fingerprint()}

    def is_confirmed(self) -> bool:
        """False if the count on the screen was for other values than were sent."""
        if not (self.action.confirm and self.watched):
            return True
        return bool(self.data.get("asked") == self._fingerprint())

    def perform(self) -> Result:
        reason = self.cleaned_data["reason"]
        name = self.action.name
        return perform(self.caller, name, self.queue, self.target, self.arguments(), reason)

    def answer(self, result: Result) -> HttpResponseBase:
        job = result.value
        is_new = isinstance(job, JobDetail) and job.id != self.target
        made = link("job", job.queue, job.id) if is_new else None
        return toast(self.subject.request, result.message, link=made)

    # What the view and the template use.

    def zone(self) -> tzinfo:
        if name := self.data.get(self.zone_field, "").strip():
            with suppress(InvalidInput):
                return zone(zone_name(name))
        return timezone.get_current_timezone()

    def full_clean(self) -> None:
        with timezone.override(self.zone()):
            super().full_clean()

    def keep_one_of(self, for_time: str, for_span: str) -> None:
        """For `clean`: requires the field that the `mode` switch shows, and drops the other."""
        is_span = self.cleaned_data.get("mode") == "span"
        kept, dropped = (for_span, for_time) if is_span else (for_time, for_span)
        self.errors.pop(dropped, None)
        self.cleaned_data[dropped] = None
        if kept not in self.errors and self.cleaned_data[kept] in (None, ""):
            self.add_error(kept, forms.ValidationError("This field is required.", "required"))

    def safe_preview(self) -> dict[str, Any]:
        """The preview of what is in the fields now. Bad input is part of it, not an error."""
        form = self
        if not self.is_bound:
            values = {field.name: field.value() for field in self}
            form = type(self)(self.subject, {k: v for k, v in values.items() if v is not None})
        for name in form.errors.keys() & set(self.watched):
            is_missing = form.has_error(name, "required")
            return {} if is_missing else {"problem": form.errors[name][0]}
        try:
            return form.preview()
        except QueueError as error:
            if not self.is_bound and not isinstance(error, InvalidInput):
                raise  # Nothing to ask about: the job is gone, or the action is forbidden.
            return {"problem": str(error)}

    def refuse(self, error: QueueError) -> None:
        """Shows the door's refusal beside its field, if it has one."""
        name, message = getattr(error, "argument", ""), str(error)
        if name not in self.fields or self[name].is_hidden:
            self.add_error(None, message)
            return
        if message.startswith(name):
            message = f"{self[name].label}{message.removeprefix(name)}"
        self.add_error(name, message)

    def button_label(self) -> str:
        """Names what it acts on, so that "Cancel" cannot be taken for closing the dialog."""
        label = self.action.label
        return self.submit_label or (label if " " in label else f"{label} {self.action.subject}")

    def main_fields(self) -> list[forms.BoundField]:
        return [f for f in self.visible_fields() if f.name not in (*self.folded, "reason")]

    def folded_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.folded]

    def reason_fields(self) -> list[forms.BoundField]:
        return [self["reason"]]

    def has_folded_errors(self) -> bool:
        return not self.errors.keys().isdisjoint(self.folded)

    def _fingerprint(self) -> str:
        values = [self.cleaned_data.get(name) for name in self.watched]
        return sha256(ascii(values).encode()).hexdigest()[:16]


def _field_for(argument: Argument) -> forms.Field:
    field = argument.form_field()
    for kind, field_class in FIELD_CLASSES:
        if isinstance(argument, kind):
            label = str(field.label).removesuffix(" (ms)")
            return field_class(
                label=label, help_text=argument.help, required=field.required, initial=field.initial
            )
    return field
