"""Dialogs whose answer is a secret. It shows once, in the dialog, and is in no address."""

from typing import Any

from django.http import HttpResponseBase
from django.utils import timezone

from queuedeck.actions import Result
from queuedeck.dashboard.addresses import given
from queuedeck.dashboard.dialogs.base import ActionForm
from queuedeck.dashboard.panels import job_panels, scheduler_panels
from queuedeck.dashboard.responses import dialog
from queuedeck.reads.export import Export


class Reveal(ActionForm):
    def intro(self) -> str:
        return "The audit log will record that you saw the masked values."

    def answer(self, result: Result) -> HttpResponseBase:
        is_job = self.action.subject == "job"
        panels = job_panels(result.value) if is_job else scheduler_panels(result.value)
        title = f"Secrets of {self.action.subject} {self.target}"
        job = result.value if is_job else None
        return dialog(self.subject.request, self.caller, "revealed", title, panels=panels, job=job)


class ExportRevealed(Reveal):
    shown = ("format",)
    is_download = True

    def title(self) -> str:
        return "Export with secrets"

    def arguments(self) -> dict[str, Any]:
        wanted = {name: given(self.subject.request, name) for name in ("q", "state")}
        return {**super().arguments(), **wanted, "zone": timezone.get_current_timezone_name()}

    def answer(self, result: Result) -> HttpResponseBase:
        export: Export = result.value
        return export.response()


class CreateToken(ActionForm):
    shown = halves = ("name", "expires_at")

    def adjust(self) -> None:
        zone = timezone.get_current_timezone_name()
        self.fields["expires_at"].help_text = f"In {zone}. Leave it empty for no end."

    def title(self) -> str:
        return "Create an API token"

    def answer(self, result: Result) -> HttpResponseBase:
        request, secret = self.subject.request, result.value.secret
        response = dialog(request, self.caller, "token", "Your new token", secret=secret)
        response["HX-Trigger"] = "queuedeck:refresh"
        return response


FORMS: dict[str, type[ActionForm]] = {
    "reveal_job": Reveal,
    "reveal_scheduler": Reveal,
    "export_revealed": ExportRevealed,
    "create_token": CreateToken,
}
