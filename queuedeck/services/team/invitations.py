"""Links that give one person a role and queues."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from queuecore.errors import NotFound, WrongState
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.roles import set_role
from queuedeck.conf import get_config
from queuedeck.errors import Forbidden, ReadOnly
from queuedeck.models import Token
from queuedeck.models.team import Invitation
from queuedeck.services import audit
from queuedeck.services.addresses import page_path
from queuedeck.services.catalogue import offered
from queuedeck.services.queries.listing import Listing
from queuedeck.services.team import accounts, rights
from queuedeck.sql import atomic

LIFETIME = timedelta(days=7)
SPENT = "This invitation has been used, was withdrawn or has expired. Ask for a new one."


@dataclass(frozen=True)
class InvitationView:
    id: int
    name: str
    role: str
    queues: list[str]
    invited_by: str
    expires_at: datetime
    actions: tuple[str, ...]


def issue(caller: Caller, name: str, role: str, queues: list[str]) -> tuple[Invitation, str]:
    """The invitation and the path of its link, which cannot be had again."""
    now, secret = datetime.now(UTC), secrets.token_urlsafe(32)
    Invitation.objects.filter(expires_at__lte=now).delete()
    invitation = Invitation.objects.create(
        name=name,
        role=role,
        queues=queues,
        digest=Token.hash(secret),
        invited_by=caller.user,
        expires_at=now + LIFETIME,
    )
    return invitation, page_path("join", secret)


def list_invitations(caller: Caller) -> Listing[InvitationView]:
    rights.require_team(caller)
    rows = Invitation.objects.filter(expires_at__gt=datetime.now(UTC)).select_related("invited_by")
    return Listing(
        [view_of(caller, row) for row in rows.order_by("pk") if rights.covers(caller, row.queues)]
    )


def view_of(caller: Caller, invitation: Invitation) -> InvitationView:
    return InvitationView(
        id=invitation.pk,
        name=invitation.name,
        role=invitation.role,
        queues=invitation.queues,
        invited_by=_inviter(invitation).name,
        expires_at=invitation.expires_at,
        actions=offered(caller, "invitation", None, "open"),
    )


def _inviter(invitation: Invitation) -> Caller:
    return Caller(invitation.invited_by, "dashboard") if invitation.invited_by else Caller.system()


def find(secret: str) -> Invitation:
    """It holds only for as long as its sender could send it again."""
    rows = Invitation.objects.filter(digest=Token.hash(secret), expires_at__gt=datetime.now(UTC))
    invitation = rows.select_related("invited_by").first()
    if invitation is None or not (inviter := _inviter(invitation)).holds(Permission.TEAM):
        raise NotFound(SPENT)
    try:
        rights.require_grantable(inviter, invitation.role, invitation.queues)
    except Forbidden:
        raise NotFound(SPENT) from None
    return invitation


def accept(invitation: Invitation, user: Any) -> None:
    """For the first caller only. A user who is new is saved."""
    if get_config().read_only:
        raise ReadOnly
    with atomic():
        if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
            raise NotFound(SPENT)
        if user._state.adding:
            if accounts.is_taken(user.get_username()):
                raise WrongState(f"There is a user {user.get_username()} already. Sign in.")
            user.save()
        caller = Caller(user, "dashboard")
        # The user's other groups may bring queues that the sender could not have given.
        with rights.changing_access(_inviter(invitation), user):
            set_role(user, invitation.role)
            accounts.set_scopes(user, invitation.queues)
            accounts.note_membership(user, suspended_role="", role_from_provider=False)
            sender = _inviter(invitation).name
            detail = f"Joined as {invitation.role}, on {sender}'s invitation to {invitation}."
            audit.record_for_user(caller, "accept_invitation", caller.name, detail)
