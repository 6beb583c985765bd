"""Authentication by `Authorization: Bearer TOKEN`."""

from datetime import UTC, datetime, timedelta

from django.contrib.auth import get_user_model
from django.http import HttpRequest

from queuedeck.auth.access import Caller
from queuedeck.errors import NotAuthenticated
from queuedeck.models import Token
from queuedeck.sql import Prepared

# "Last used" is only this exact, so that requests do not each write to the database.
LAST_USED_STEP = timedelta(minutes=10)
TOKEN = Prepared(lambda digest: Token.objects.filter(digest=digest).order_by())
OWNER = Prepared(
    lambda digest: get_user_model()._default_manager.filter(queuedeck_tokens__digest=digest)
)


def token_caller(request: HttpRequest, interface: str) -> Caller | None:
    """None if the request has no bearer token. Raises NotAuthenticated for a bad one."""
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    token = TOKEN.first(Token, digest := Token.hash(secret.strip()))
    user = token and OWNER.first(get_user_model(), digest)
    if user is None or not user.is_active:
        raise NotAuthenticated("The token is not valid.")
    if token.status != "active":
        raise NotAuthenticated(f"The token is {token.status}.")
    now = datetime.now(UTC)
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_STEP:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return Caller(user, interface, token)
