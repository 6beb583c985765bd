"""API tokens: one's own, or everyone's with the permission for it."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.models import Token
from queuedeck.services.queries.listing import Listing


@dataclass(frozen=True)
class TokenView:
    id: int
    user: str
    name: str
    hint: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    last_used_at: datetime | None
    status: str  # "active", "expired" or "revoked"
    actions: tuple[str, ...]


def visible_tokens(caller: Caller) -> QuerySet[Token]:
    caller.require(Permission.VIEW)
    tokens = Token.objects.select_related("user")
    # Read-only mode forbids revoking them, not seeing them.
    if caller.holds(Permission.TOKENS):
        return tokens
    return tokens.filter(user=caller.user)


def list_tokens(caller: Caller) -> Listing[TokenView]:
    return Listing([view_of(token) for token in visible_tokens(caller)])


def view_of(token: Token) -> TokenView:
    revocable = token.status == "active" and not get_config().read_only
    return TokenView(
        id=token.pk,
        user=token.user.get_username(),
        name=token.name,
        hint=token.hint,
        created_at=token.created_at,
        expires_at=token.expires_at,
        revoked_at=token.revoked_at,
        last_used_at=token.last_used_at,
        status=token.status,
        actions=("revoke_token",) if revocable else (),
    )
