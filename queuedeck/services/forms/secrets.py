"""Forms whose answer is a secret. It shows once, and is in no address."""

from typing import Any

from django.utils import timezone

from queuedeck.services.forms.base import ActionForm


class ExportRevealed(ActionForm):
    is_download = True

    def title(self) -> str:
        return "Export with secrets"

    def arguments(self) -> dict[str, Any]:
        wanted = {name: self.subject.request.GET.get(name) for name in ("q", "state")}
        return {**super().arguments(), **wanted, "zone": timezone.get_current_timezone_name()}


class CreateToken(ActionForm):
    def adjust(self) -> None:
        zone = timezone.get_current_timezone_name()
        self.fields["expires_at"].help_text = f"In {zone}. Leave it empty for no end."

    def title(self) -> str:
        return "Create an API token"
