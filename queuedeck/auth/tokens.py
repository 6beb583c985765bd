"""Authentication by `Authorization: Bearer TOKEN`."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.http import HttpRequest
from django.utils import timezone

from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.errors import NotAuthenticated
from queuedeck.models import Token
from queuedeck.models.team import Membership
from queuedeck.sql import users

# "Last used" is only this exact, so that requests do not each write to the database.
LAST_USED_STEP = timedelta(minutes=10)
# Plain SQL, for the reason given in grants.py.
_BY_DIGEST = "SELECT * FROM queuedeck_token WHERE digest = %s"


def token_caller(request: HttpRequest, interface: str) -> Caller | None:
    """None if the request has no bearer token. Raises NotAuthenticated for a bad one."""
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    token = next(iter(Token.objects.raw(_BY_DIGEST, [Token.hash(secret.strip())])), None)
    user = next(iter(users().filter(pk=token.user_id)), None) if token else None
    if token is None or user is None or not user.is_active:
        raise NotAuthenticated("The token is not valid.")
    if token.status != "active":
        raise NotAuthenticated(f"The token is {token.status}.")
    _require_recent_sign_in(user)
    now = datetime.now(UTC)
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_STEP:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return Caller(user, interface, token)


def _require_recent_sign_in(user: Any) -> None:
    """Only a sign-in shows whether the provider has removed or demoted someone."""
    config = get_config()
    if not config.oidc_issuer:
        return
    last = getattr(user, "last_login", None)
    if last and (timezone.now() - last).days < config.oidc_token_days:
        return
    if Membership.objects.filter(user=user, identity__isnull=False).exists():
        raise NotAuthenticated(
            f"The token's owner has not signed in for {config.oidc_token_days} days. "
            "It works again once they have."
        )
