"""Making and revoking API tokens. Anyone who may view may have tokens of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from django.utils import timezone

from queuecore.errors import NotFound, WrongState
from queuedeck.auth.access import Permission
from queuedeck.conf import get_config
from queuedeck.errors import Forbidden, InvalidArgument, ReadOnly
from queuedeck.models import Token
from queuedeck.services import audit, fields
from queuedeck.services.access_log.recording import acting_as
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.tokens import TokenView, view_of, visible_tokens
from queuedeck.services.serializers import StrictSerializer
from queuedeck.services.team.accounts import name_field
from queuedeck.sql import atomic, is_row_id, storable, users


@dataclass(frozen=True)
class NewToken:
    token: TokenView
    secret: str = field(repr=False)


def _may_change_tokens(call: Call) -> None:
    # The command line still may: a read-only server needs tokens too.
    if get_config().read_only and not call.caller.is_system:
        raise ReadOnly


@contextmanager
def _changing_token_of(call: Call, owner: Any) -> Iterator[None]:
    with atomic(), acting_as(call.caller, records="token"):
        yield
        audit.link_users(call.entry, [owner.get_username()])


def _may_create(call: Call) -> None:
    _may_change_tokens(call)
    caller = call.caller
    if call.arguments["user"] in (None, caller.name) or caller.is_system:
        return
    # A token acts as its user, so making one for another user takes on their rights.
    if not getattr(caller.user, "is_superuser", False) or caller.is_limited:
        raise Forbidden("Only a superuser with no limits may make a token for someone else.")


class CreateTokenSerializer(StrictSerializer):
    name = fields.CharField(default="", max_length=100, help_text="What it is for.")
    expires_at = fields.DateTimeField(
        default=None, help_text="Leave out for a token that lasts until it is revoked."
    )
    user = fields.CharField(
        default=None, max_length=255, help_text="Whose it is, if not yours. For superusers only."
    )


@action(
    label="Create token",
    past="created",
    subject="token",
    permission=Permission.VIEW,
    authorize=_may_create,
    serializer=CreateTokenSerializer,
    form=Form(
        form_class="secrets.CreateToken",
        shown=["name", "expires_at"],
        halves=["name", "expires_at"],
    ),
    icon="plus",
)
def create_token(call: Call, name: str, expires_at: datetime | None, user: str | None) -> Result:
    """Make an API token. Its secret is shown this once."""
    if expires_at and expires_at <= datetime.now(UTC):
        raise InvalidArgument("expires_at", "expires_at is in the past.")
    if call.caller.token and (latest := call.caller.token.expires_at):
        expires_at = min(expires_at or latest, latest)  # A token cannot outlive its maker.
    owner = call.caller.user
    if user or owner is None:
        owner = users().filter(**{name_field(): storable(user or "")}).first()
        if owner is None:
            raise InvalidArgument("user", f"There is no user {user!r}.")
    with _changing_token_of(call, owner):
        token, secret = Token.issue(owner, storable(name, 100), expires_at)
    message = f"Created token {token} for {owner.get_username()}."
    return Result(message, NewToken(view_of(token), secret), target=str(token.pk))


def _find(call: Call) -> Token:
    tokens = visible_tokens(call.caller)
    token = tokens.filter(pk=call.target).first() if is_row_id(call.target) else None
    if token is None:
        raise NotFound(f"There is no token {call.target!r}.")
    return token


@action(
    label="Revoke",
    past="revoked",
    subject="token",
    permission=Permission.VIEW,
    authorize=_may_change_tokens,
    confirm=lambda call: f"Revoke token {_find(call)}? Whatever uses it stops working at once.",
    destructive=True,
    form=Form(),
    icon="cancel",
    admin="list",
)
def revoke_token(call: Call) -> Result:
    """End a token at once: one's own, or anyone's with the permission for tokens."""
    token = _find(call)
    if token.revoked_at:
        raise WrongState(f"Token {token} is revoked already.")
    token.revoked_at = timezone.now()
    with _changing_token_of(call, token.user):
        token.save(update_fields=["revoked_at"])
    return Result(f"Revoked token {token} of {token.user.get_username()}.", view_of(token))
