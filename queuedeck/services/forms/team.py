"""The forms of the team page."""

from typing import Any

from queuedeck.services.forms.base import ActionForm
from queuedeck.services.team.accounts import invitations_make_accounts
from queuedeck.services.team.members import get_member

ROLE_HELP = (
    "Viewers can look. Operators can also retry, pause and manage alerts. Admins can do anything."
)


class Invite(ActionForm):
    def adjust(self) -> None:
        is_new = invitations_make_accounts()
        self.fields["name"].help_text = "Their user name." if is_new else "Who the link is for."
        self.fields["role"].help_text = ROLE_HELP

    def title(self) -> str:
        return "Invite someone"

    def current_values(self) -> dict[str, Any]:
        return {"queues": list(self.caller.grants.patterns)}


class EditMember(ActionForm):
    def adjust(self) -> None:
        self.member = get_member(self.caller, self.target)
        role: Any = self.fields["role"]
        role.help_text = ROLE_HELP
        if self.member.role:
            role.choices = role.choices[1:]
        if self.member.superuser or self.member.role_from_provider:
            role.disabled, role.initial = True, self.member.role
            role.help_text = (
                "A superuser has every permission."
                if self.member.superuser
                else "It follows their groups at the provider."
            )

    def title(self) -> str:
        return f"Edit {self.target}"

    def current_values(self) -> dict[str, Any]:
        return {"role": self.member.role, "queues": self.member.queues}

    def arguments(self) -> dict[str, Any]:
        values = super().arguments()
        if values["queues"] == [pattern for pattern in self.member.queues if pattern]:
            del values["queues"]  # "No queue" looks like an empty field, which means every queue.
        return values
