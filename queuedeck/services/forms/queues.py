"""Forms for a whole queue, its settings and its workers."""

from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from hashlib import sha256
from typing import Any

from django import forms

from queuecore.errors import QueueError
from queuecore.model.states import FINISHED, STATE_NAMES
from queuecore.model.times import to_ms
from queuedeck.auth.access import Permission
from queuedeck.services.actions import ask_first
from queuedeck.services.forms.base import ActionForm
from queuedeck.services.queries.queues import QueueView, get_queue_view, queue_bands
from queuedeck.services.queries.workers import get_worker

MAX_PROBLEMS = 10


def milliseconds(length: timedelta | None) -> int | None:
    return None if length is None else to_ms(length)


class Clean(ActionForm):
    def adjust(self) -> None:
        self.states = STATE_NAMES if self.caller.may(Permission.DRAIN, self.queue) else FINISHED
        self.fields["state"].widget.choices = [(state, state) for state in self.states]

    def current_values(self) -> dict[str, Any]:
        state = self.subject.request.GET.get("state")
        return {"state": state if state in self.states else "completed", "limit": None}


class Obliterate(ActionForm):
    typed_name = forms.CharField(
        label="Type the queue's name", strip=False, widget=forms.TextInput({"autocomplete": "off"})
    )

    def clean_typed_name(self) -> None:
        if self.cleaned_data["typed_name"] != self.queue:
            raise forms.ValidationError(f"That is not {self.queue}.")


class Import(ActionForm):
    def adjust(self) -> None:
        # A server cannot fill in a file, so the browser keeps this field when the form comes back.
        self.fields["content"].widget.attrs["hx-preserve"] = True

    def preview(self) -> dict[str, Any]:
        return {"question": self._question}

    @cached_property
    def _question(self) -> str | None:
        """Kept, since it takes reading the whole file."""
        return ask_first(self.caller, self.action.name, self.queue, "", self.arguments()).text

    def fingerprint(self) -> str:
        """With the question itself, whose count depends on the ids that the queue has now."""
        digest = sha256(super().fingerprint().encode())
        if self.is_bound and "content" in self.cleaned_data:
            with suppress(QueueError):
                digest.update(ascii(self._question).encode())
        for file in self.files.getlist("content") if self.files else ():
            for chunk in file.chunks():
                digest.update(chunk)
        return digest.hexdigest()[:16]

    def is_confirmed(self, live: bool = True) -> bool:
        """A question that says no more than the count need not be waited for."""
        return super().is_confirmed(live) or self.safe_preview().get("question", "?").endswith("?")

    def title(self) -> str:
        return f"Import jobs into {self.queue}"

    def refuse(self, error: QueueError) -> None:
        problems = getattr(error, "problems", [])
        if not problems:
            return super().refuse(error)
        self.add_error(None, "Nothing was imported. Correct the file and choose it again.")
        self.problems = problems[:MAX_PROBLEMS]
        self.more_problems = len(problems) - len(self.problems)
        return None


class Setting(ActionForm):
    def current_values(self) -> dict[str, Any]:
        view = get_queue_view(self.caller, self.queue or "")
        return {**self.values_in(view), "version": view.settings_version}

    def values_in(self, view: QueueView) -> dict[str, Any]:
        raise NotImplementedError


class Concurrency(Setting):
    def values_in(self, view: QueueView) -> dict[str, Any]:
        return {"concurrency": view.concurrency}


class MaxSize(Setting):
    def values_in(self, view: QueueView) -> dict[str, Any]:
        return {"max_size": view.max_size}


class RateLimit(Setting):
    def values_in(self, view: QueueView) -> dict[str, Any]:
        limit = view.rate_limit
        return {"max": limit.max, "duration_ms": milliseconds(limit.duration)} if limit else {}


class Retention(Setting):
    def values_in(self, view: QueueView) -> dict[str, Any]:
        state = self.subject.request.GET.get("state")
        state = state if state in FINISHED else "completed"
        if policy := view.retention.get(state):
            return {"state": state, "age_ms": milliseconds(policy.age), "count": policy.count}
        return {"state": state}


class DefaultPriority(Setting):
    def values_in(self, view: QueueView) -> dict[str, Any]:
        return {"priority": view.default_priority}


class Bands(Setting):
    bands = forms.CharField(
        required=False,
        help_text="One a line, most urgent first: its name, and how many priorities it spans.",
        widget=forms.Textarea({"rows": 5, "placeholder": "vip 1000\npro 1000"}),
    )

    def values_in(self, view: QueueView) -> dict[str, Any]:
        bands = queue_bands(self.caller, self.queue or "")
        return {"bands": "\n".join(f"{band.name} {band.bandwidth}" for band in bands)}

    def clean_bands(self) -> list[dict[str, str]]:
        bands = []
        for line in filter(str.strip, self.cleaned_data["bands"].splitlines()):
            *name, width = line.strip().rsplit(maxsplit=1)
            if not name or not width[0].isdigit():
                raise forms.ValidationError(f"“{line[:60]}” is not a name and then a number.")
            bands.append({"name": name[0], "bandwidth": width})
        return bands


class WorkerConcurrency(ActionForm):
    queue_name = forms.ChoiceField(label="Queue")

    def adjust(self) -> None:
        self.worker = get_worker(self.caller, self.target)
        choices = [
            (load.queue, f"{load.queue} (now {load.concurrency:,})")
            for load in self.worker.loads
            if self.caller.may(Permission.WORKERS, load.queue)
        ]
        self.fields["queue_name"] = forms.ChoiceField(label="Queue", choices=choices)

    def title(self) -> str:
        return f"Set concurrency: worker {self.worker.name}"

    def clean_queue_name(self) -> None:
        self.queue = self.cleaned_data["queue_name"]
