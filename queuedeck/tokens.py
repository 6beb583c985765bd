"""Authentication by `Authorization: Bearer TOKEN`."""

from datetime import timedelta

from django.http import HttpRequest
from django.utils import timezone

from queuedeck.access import Caller
from queuedeck.errors import NotAuthenticated
from queuedeck.models import Token

# "Last used" is only this exact, so that requests do not each write to the database.
LAST_USED_STEP = timedelta(minutes=10)


def token_caller(request: HttpRequest, interface: str) -> Caller | None:
    """None if the request has no bearer token. Raises NotAuthenticated for a bad one."""
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    token = Token.objects.select_related("user").filter(digest=Token.hash(secret.strip())).first()
    if token is None or not token.user.is_active:
        raise NotAuthenticated("The token is not valid.")
    if token.status != "active":
        raise NotAuthenticated(f"The token is {token.status}.")
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USED_STEP:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return Caller(token.user, interface, token)
