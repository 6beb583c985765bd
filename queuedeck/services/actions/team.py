"""Inviting people, setting what they may do, and deactivating them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from queuecore.errors import InvalidInput, NotFound, WrongState
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.roles import set_role
from queuedeck.errors import Forbidden, InvalidArgument
from queuedeck.models.team import Invitation
from queuedeck.permissions import ROLES
from queuedeck.services import audit, fields
from queuedeck.services.addresses import is_standalone
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.serializers import StrictSerializer
from queuedeck.services.team import accounts, invitations, rights
from queuedeck.services.team.invitations import InvitationView
from queuedeck.services.team.members import MemberView, get_member, list_members
from queuedeck.sql import storable, users

QUEUES = "Patterns, in which * stands for any text. With none, every queue."
QUEUES_LABELS = {"queues": ("Queues", "Such as billing-*, mail. Leave it empty for every queue.")}


@dataclass(frozen=True)
class NewInvitation:
    invitation: InvitationView
    path: str = field(repr=False)  # Of its link, from the console's root.


def _patterns(given: list[str] | None) -> list[str]:
    return [] if not given or "*" in given else [storable(pattern) for pattern in given]


class InviteSerializer(StrictSerializer):
    name = fields.CharField(
        max_length=150, help_text="Who it is for. If it makes an account, that has this name."
    )
    role = fields.ChoiceField(choices=tuple(ROLES), default="viewer")
    queues = fields.NamesField(default=None, help_text=QUEUES)


@action(
    label="Invite",
    past="created",
    subject="invitation",
    states=(),
    permission=Permission.TEAM,
    serializer=InviteSerializer,
    form=Form(
        form_class="team.Invite",
        halves=["name", "role"],
        labels=QUEUES_LABELS,
        submit_label="Make the link",
    ),
    icon="plus",
)
def create_invitation(call: Call, name: str, role: str, queues: list[str] | None) -> Result:
    """Make a link that gives one person a role. It works once, within 7 days."""
    rights.require_team(call.caller)
    rights.require_grantable(call.caller, role, patterns := _patterns(queues))
    if accounts.invitations_make_accounts():
        if name.lower() == "system" or accounts.is_taken(storable(name)):
            raise InvalidArgument("name", f"There is a user {name!r} already.")
        try:
            accounts.new_user(name)
        except InvalidInput as error:
            raise InvalidArgument("name", str(error)) from None
    invitation, path = invitations.issue(call.caller, storable(name, 150), role, patterns)
    value = NewInvitation(invitations.view_of(call.caller, invitation), path)
    return Result(f"Invited {invitation} as {role}.", value, target=str(invitation.pk))


def _invitation(call: Call) -> InvitationView:
    for invitation in invitations.list_invitations(call.caller).items:
        if str(invitation.id) == call.target:
            return invitation
    raise NotFound(f"There is no invitation {call.target!r}.")


@action(
    label="Withdraw",
    past="withdrew",
    subject="invitation",
    permission=Permission.TEAM,
    confirm=lambda call: (
        f"Withdraw the invitation to {_invitation(call).name}? Its link will stop working."
    ),
    destructive=True,
    form=Form(),
    icon="cancel",
)
def withdraw_invitation(call: Call) -> Result:
    """End an invitation that has not been used."""
    invitation = _invitation(call)
    Invitation.objects.filter(pk=invitation.id).delete()
    return Result(f"Withdrew the invitation to {invitation.name}.")


def _member(call: Call, status: str) -> MemberView:
    member = get_member(call.caller, call.target)
    if member.status != status:
        raise WrongState(f"{member.name} is {member.status}.")
    return member


@contextmanager
def _changing(call: Call, member: MemberView) -> Iterator[Any]:
    user = users().get(**{accounts.name_field(): member.name})
    with rights.changing_access(call.caller, user):
        yield user
        audit.link_users(call.entry, [member.name])


def _changed(call: Call, message: str) -> Result:
    # As the system, since callers who have changed themselves may no longer see the team.
    return Result(message, list_members(Caller.system(), call.target).items[0])


class MemberSerializer(StrictSerializer):
    role = fields.ChoiceField(choices=tuple(ROLES), required=False)
    queues = fields.NamesField(required=False, help_text=QUEUES)


@action(
    label="Edit",
    past="edited",
    subject="user",
    states=("active",),
    permission=Permission.TEAM,
    serializer=MemberSerializer,
    form=Form(form_class="team.EditMember", labels=QUEUES_LABELS, intro="", submit_label="Save"),
    icon="edit",
)
def edit_member(call: Call, **changes: Any) -> Result:
    """Set someone's role, their queues or both. What is left out stays as it is."""
    member, said = _member(call, "active"), []
    with _changing(call, member) as user:
        if (role := changes.get("role")) and role != member.role:
            if member.superuser:
                raise WrongState(f"{member.name} is a superuser, and so has every permission.")
            if member.role_from_provider:
                raise WrongState(f"{member.name}'s role follows their groups at the provider.")
            rights.require_grantable(call.caller, role)
            set_role(user, role)
            said.append(f"{member.name} has the role {role}.")
        if "queues" in changes and (patterns := _patterns(changes["queues"])) != member.queues:
            accounts.set_scopes(user, patterns)
            said.append(f"{member.name}'s queues are changed.")
    return _changed(call, " ".join(said) or "Nothing was different.")


def _ask_to_deactivate(call: Call) -> str:
    name = _member(call, "active").name
    kept = "" if is_standalone() else " Their account in this project is left as it is."
    return f"Deactivate {name}? They and their tokens lose access at once.{kept}"


@action(
    label="Deactivate",
    past="deactivated",
    subject="user",
    states=("active",),
    permission=Permission.TEAM,
    confirm=_ask_to_deactivate,
    destructive=True,
    form=Form(),
    icon="cancel",
)
def deactivate_member(call: Call) -> Result:
    """End someone's access and that of their tokens, until they are reactivated."""
    member = _member(call, "active")
    with _changing(call, member) as user:
        if is_standalone():
            user.is_active = False
            user.save(update_fields=["is_active"])
        else:  # The account is the project's, so only the role is ours to take.
            accounts.remove_role(user)
            if not member.role or Caller(user, "python").grants.permissions:
                raise WrongState(
                    f"{member.name} has access that is not from a role. Change it in the admin."
                )
            accounts.note_membership(user, suspended_role=member.role)
    return _changed(call, f"Deactivated {member.name}.")


@action(
    label="Reactivate",
    past="reactivated",
    subject="user",
    states=("deactivated",),
    permission=Permission.TEAM,
    confirm=lambda call: (
        f"Reactivate {_member(call, 'deactivated').name}? "
        "They get their role and queues back, and their tokens work again."
    ),
    form=Form(),
    icon="retry",
)
def reactivate_member(call: Call) -> Result:
    """Give someone who was deactivated their access back."""
    member = _member(call, "deactivated")
    with _changing(call, member) as user:
        if is_standalone():
            user.is_active = True
            user.save(update_fields=["is_active"])
            if not rights.holds_all(call.caller, user.get_all_permissions()):
                raise Forbidden(f"{member.name} has permissions that you do not have.")
        elif user.is_active and member.role:
            rights.require_grantable(call.caller, member.role)
            set_role(user, member.role)
            accounts.note_membership(user, suspended_role="")
        else:
            raise WrongState(f"The project has deactivated the account {member.name}.")
    return _changed(call, f"Reactivated {member.name}.")
