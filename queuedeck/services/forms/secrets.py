"""Forms whose answer is a secret. It shows once, and is in no address."""

from typing import Any

from django.utils import timezone

from queuedeck.services.forms.base import ActionForm


class Reveal(ActionForm):
    def intro(self) -> str:
        return "The audit log will record that you saw the masked values."


class ExportRevealed(Reveal):
    shown = ("format",)
    is_download = True

    def title(self) -> str:
        return "Export with secrets"

    def arguments(self) -> dict[str, Any]:
        wanted = {name: self.subject.request.GET.get(name) for name in ("q", "state")}
        return {**super().arguments(), **wanted, "zone": timezone.get_current_timezone_name()}


class CreateToken(ActionForm):
    shown = halves = ("name", "expires_at")

    def adjust(self) -> None:
        zone = timezone.get_current_timezone_name()
        self.fields["expires_at"].help_text = f"In {zone}. Leave it empty for no end."

    def title(self) -> str:
        return "Create an API token"


FORMS: dict[str, type[ActionForm]] = {
    "reveal_job": Reveal,
    "reveal_scheduler": Reveal,
    "export_revealed": ExportRevealed,
    "create_token": CreateToken,
}
