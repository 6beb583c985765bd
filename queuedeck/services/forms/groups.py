"""Forms for the limits of groups, and for a job name."""

from typing import Any

from django import forms

from queuecore import GroupLimits
from queuecore.model.parsing import format_duration
from queuecore.model.times import to_ms
from queuedeck.services.forms.base import ActionForm
from queuedeck.services.queries.groups import get_group
from queuedeck.services.queries.queues import get_queue_view

RATE = {"rate_max", "rate_duration_ms"}


def _values(limits: GroupLimits) -> dict[str, Any]:
    return {
        "concurrency": limits.concurrency,
        "max_size": limits.max_size,
        "rate_max": limits.rate and limits.rate.max,
        "rate_duration_ms": limits.rate and to_ms(limits.rate.duration),
        "ordered": {True: "true", False: "false", None: ""}[limits.ordered],
        "on_failure": limits.on_failure,
    }


class DefaultLimits(ActionForm):
    """Sends only the fields that were edited, so it cannot undo what someone else has just set."""

    ordered = forms.ChoiceField(
        label="Order",
        required=False,
        choices=[("", "Any order"), ("true", "Strict, one at a time")],
    )
    on_failure = forms.ChoiceField(
        label="If an ordered job fails",
        required=False,
        choices=[("", "Block the group"), ("continue", "Go on")],
    )

    def adjust(self) -> None:
        for name in self.action.arguments:
            self.fields[name].show_hidden_initial = True

    def default(self) -> GroupLimits:
        return get_queue_view(self.caller, self.queue or "").group_limits

    def current_values(self) -> dict[str, Any]:
        values = _values(self.default())
        # These two mean the same as no value.
        return {name: value for name, value in values.items() if value not in ("false", "block")}

    def arguments(self) -> dict[str, Any]:
        edited = set(self.changed_data)
        edited |= RATE if edited & RATE else set()
        return {name: value for name, value in super().arguments().items() if name in edited}


class OwnLimits(DefaultLimits):
    ordered = forms.ChoiceField(
        label="Order",
        required=False,
        choices=[("", "As the default"), ("true", "Strict, one at a time"), ("false", "Any order")],
    )
    on_failure = forms.ChoiceField(
        label="If an ordered job fails",
        required=False,
        choices=[("", "As the default"), ("block", "Block the group"), ("continue", "Go on")],
    )

    def adjust(self) -> None:
        super().adjust()
        default = _values(self.default())
        for name in ("concurrency", "max_size", *RATE):
            if value := default[name]:
                shown = format_duration(value) if name.endswith("_ms") else f"{value:,}"
                self.fields[name].widget.attrs["placeholder"] = f"{shown} by default"

    def current_values(self) -> dict[str, Any]:
        return _values(get_group(self.caller, self.queue or "", self.target).own_limits)


class NamedJob(ActionForm):
    def current_values(self) -> dict[str, Any]:
        return {"name": self.subject.request.GET.get("name")}


class JobName(NamedJob):
    def adjust(self) -> None:
        self.fields["name"].strip = False  # type: ignore[attr-defined]


class PausedJobName(NamedJob):
    def adjust(self) -> None:
        names = get_queue_view(self.caller, self.queue or "").paused_job_names
        self.fields["name"] = forms.ChoiceField(label="Job name", choices=[(n, n) for n in names])
