"""A form for any action: its fields, the question it asks, and how it words the result."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache
from hashlib import sha256
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils import timezone
from django.utils.module_loading import import_string
from rest_framework import serializers

from queuecore.errors import InvalidInput, NotFound, QueueError
from queuecore.model.times import zone
from queuedeck.auth.access import Caller
from queuedeck.services import fields as kinds
from queuedeck.services.actions import Action, Result, ask_first, perform
from queuedeck.services.catalogue import Form
from queuedeck.services.forms import fields

# Not one that is part of quoted input.
ARGUMENT_NAME = re.compile(r"""(?<![\w'"“])[a-z_]+(?![\w'"”])""")
COUNTING = "counting"
# The form field for each kind of serializer field. The first that fits is taken.
FIELD_CLASSES: dict[type, type[forms.Field]] = {
    kinds.MillisecondsField: fields.DurationField,
    kinds.IntegerField: fields.IntegerField,
    kinds.PriorityField: fields.PriorityField,
    kinds.DateTimeField: fields.MomentField,
    kinds.NamesField: fields.NamesField,
    kinds.StructuredField: fields.JsonField,
    kinds.BooleanField: forms.BooleanField,
    kinds.ChoiceField: forms.ChoiceField,
    serializers.FileField: forms.FileField,
    kinds.Field: forms.CharField,
}


@dataclass(frozen=True)
class Subject:
    """What a form was opened for."""

    request: HttpRequest
    caller: Caller
    action: Action
    queue: str | None
    target: str
    ticked: Sequence[str] | None = None  # The keys of the rows that a bulk action is for.
    count_seconds: float = 0  # How long one request may go on counting jobs, after a first step.


class ActionForm(forms.Form):
    zone_field = ""  # The field that names the zone of the form's times.
    is_download = False
    previews_incomplete = False  # Whether it has something to say before all values are typed.
    previews_last = False  # Below the folded fields, for a preview of one of those.

    def __init__(self, subject: Subject, data: Any = None, files: Any = None) -> None:
        super().__init__(data, files, auto_id="field-%s")
        self.subject, self.action, self.caller = subject, subject.action, subject.caller
        self.queue, self.target = subject.queue, subject.target
        self.layout = layout = layout_of(self.action)

        arguments = self.action.arguments
        arguments.pop("confirmation", None)  # It travels in `asked`, with its question.
        declared = self.fields
        self.fields = {
            name: declared[name] if name in declared else _field_for(arguments[name])
            for name in (*(arguments if layout.shown is None else layout.shown), *layout.folded)
        }
        self.fields["reason"] = forms.CharField(
            required=False,
            widget=forms.TextInput(
                {"placeholder": "Optional, for the audit log", "maxlength": 1000}
            ),
        )
        if "version" in self.fields:
            self.fields["version"].widget = forms.HiddenInput()
        for name, (label, help_text) in self.layout.labels.items():
            self.fields[name].label, self.fields[name].help_text = label, help_text
        for name in self.layout.watched:
            self.fields[name].widget.attrs["data-watched"] = True
        self.adjust()
        if isinstance(zones := self.fields.get(self.zone_field), fields.ZoneField):
            # In the reader's zone, since the form is cleaned in the one that was typed.
            as_opened = timezone.override(timezone.get_current_timezone())(self.current_values)
            zones.stored = cache(lambda: as_opened().get(self.zone_field))
        if data is None:
            self.initial = self.current_values()
        typed = (field for field in self.visible_fields() if field.widget_type != "radioselect")
        next(typed).field.widget.attrs["autofocus"] = True

    # What a form may override.

    def adjust(self) -> None:
        """Changes the fields."""

    def current_values(self) -> dict[str, Any]:
        return {}

    def title(self) -> str:
        label, noun = self.action.label, self.action.subject
        named = (
            f"{noun} {self.target} in {self.queue}"
            if noun in ("job", "scheduler", "group")
            else noun
        )
        return f"{label}{':' if ' ' in label else ''} {self.queue if noun == 'queue' else named}"

    def intro(self) -> str:
        if self.layout.intro is not None:
            return self.layout.intro
        return "" if self.action.confirm and not self.layout.watched else self.action.description

    def arguments(self) -> dict[str, Any]:
        names = self.action.arguments
        return {name: self.cleaned_data[name] for name in names if name in self.cleaned_data}

    def preview(self) -> dict[str, Any]:
        """What the values will do: a `question`, a `summary` with its `runs`, or a `warning`."""
        return self.ask(self.arguments()) if self.action.confirm else {}

    def ask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments, seconds = arguments | self._confirmation(), self.subject.count_seconds
        found = ask_first(
            self.caller, self.action.name, self.queue, self.target, arguments, seconds
        )
        asked = f"{self.fingerprint() if found.complete else COUNTING}:{found.confirmation or ''}"
        if not found.complete:
            return {"counting": found, "asked": asked}
        return {"question": found.text, "count": found.count, "asked": asked}

    def is_confirmed(self, live: bool = True) -> bool:
        """False if the question or warning on the screen was about other values than were sent.

        A `live` preview follows the fields, so it has shown its warning already.
        """
        if self.asked_about() == self.fingerprint():
            return True
        if self.action.confirm and (self.layout.watched or "asked" in self.data):
            return False
        return live or "warning" not in self.safe_preview()

    def asked_about(self) -> str:
        """The fingerprint of the values that the preview on the screen was for."""
        return str(self.data.get("asked", "")).partition(":")[0]

    def _confirmation(self) -> dict[str, str]:
        token = self.data.get("asked", "").partition(":")[2]
        return {"confirmation": token} if token and self.action.selects is not None else {}

    def perform(self) -> Result:
        reason = self.cleaned_data["reason"]
        name = self.action.name
        arguments = self.arguments() | self._confirmation()
        return perform(self.caller, name, self.queue, self.target, arguments, reason)

    def message(self, result: Result) -> str:
        return result.message

    # What the view and the template use.

    def zone(self) -> tzinfo:
        if name := self.data.get(self.zone_field, "").strip():
            with suppress(InvalidInput):
                return zone(name)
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
        form = self._as_sent()
        # While a value is being typed, the jobs that have been counted are kept.
        kept = {"asked": f":{self._confirmation().get('confirmation', '')}"}
        for name in form.errors.keys() & set(self.layout.watched):
            if not form.has_error(name, "required"):
                return {**kept, "problem": form.errors[name][0]}
            if not self.previews_incomplete:
                return kept
        try:
            return {"asked": form.fingerprint(), **form.preview()}
        except QueueError as error:
            if not self.is_bound and not isinstance(error, InvalidInput):
                raise  # Nothing to ask about: the job is gone, or the action is forbidden.
            return {**kept, "problem": self._in_own_words(error), "error": error}

    def refuse(self, error: QueueError) -> None:
        """Shows a refusal by `perform` beside its field, if it has one."""
        message = self._in_own_words(error)
        # The queue's own errors begin with the name of the option, which has no unit.
        first = str(error).partition(" ")[0]
        names = (getattr(error, "argument", ""), first, f"{first}_ms")
        shown = (name for name in names if name in self.fields and not self[name].is_hidden)
        self.add_error(next(shown, None), message)

    def _in_own_words(self, error: QueueError) -> str:
        """The error with the fields' labels in place of the API's names."""
        labels = {field.name: str(field.label) for field in self.visible_fields()}

        def label(found: re.Match[str]) -> str:
            name = found[0]
            if found.start() == 0:
                return labels.get(name) or labels.get(f"{name}_ms") or name
            return f"“{labels[name]}”" if "_" in name and name in labels else name

        return ARGUMENT_NAME.sub(label, str(error))

    def button_label(self) -> str:
        """Names what it acts on, so that "Cancel" cannot be taken for closing the dialog."""
        label = self.action.label
        return self.layout.submit_label or (
            label if " " in label else f"{label} {self.action.subject}"
        )

    def main_fields(self) -> list[forms.BoundField]:
        return [f for f in self.visible_fields() if f.name not in (*self.layout.folded, "reason")]

    def folded_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.layout.folded]

    def reason_fields(self) -> list[forms.BoundField]:
        return [self["reason"]]

    def is_unfolded(self) -> bool:
        """A form that comes back shows the folded fields that were filled in, or are at fault."""
        return self.is_bound and any(
            field.errors or field.data and field.name in self.changed_data
            for field in self.folded_fields()
        )

    def fingerprint(self) -> str:
        form = self._as_sent()
        form.is_valid()
        values = [form.cleaned_data.get(name) for name in self.layout.watched]
        return sha256(ascii(values).encode()).hexdigest()[:16]

    def _as_sent(self) -> "ActionForm":
        """A form that has just been opened, as if it were sent back unchanged."""
        if self.is_bound:
            return self
        values = {field.name: field.value() for field in self}
        return type(self)(self.subject, {k: v for k, v in values.items() if v is not None})


def layout_of(action: Action) -> Form:
    if action.form is None:
        raise NotFound(f"The console has no action {action.name!r}.")
    return action.form


def form_class(action: Action) -> type[ActionForm]:
    found: type[ActionForm] = import_string(f"{__package__}.{layout_of(action).form_class}")
    return found


def _field_for(argument: kinds.Field) -> forms.Field:
    options: dict[str, Any] = {
        "label": str(argument.label).removesuffix(" (ms)"),
        "help_text": argument.help_text or "",
        "required": argument.required,
        "initial": None if argument.default is serializers.empty else argument.default,
    }
    if isinstance(argument, kinds.ChoiceField):
        blank = [] if argument.required or options["initial"] else [("", "")]
        options["choices"] = [*blank, *argument.choices.items()]
    kind = next(kind for kind in FIELD_CLASSES if isinstance(argument, kind))
    return FIELD_CLASSES[kind](**options)
