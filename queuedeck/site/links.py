"""One-time login links."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.core import signing
from django.utils import timezone

LIFETIME = timedelta(hours=24)


def login_link(site_url: str, user: User) -> str:
    """It works until the user next signs in, by any means, or their password changes."""
    return f"{site_url}login/{signing.dumps([user.pk, _state(user)], salt=__name__)}"


def redeem(token: str) -> User | None:
    """The link's user, for the first caller only."""
    try:
        pk, state = signing.loads(token, salt=__name__, max_age=LIFETIME)
    except signing.BadSignature:
        return None
    user = User.objects.filter(pk=pk, is_active=True).first()
    if user is None or _state(user) != state:
        return None
    unused = User.objects.filter(pk=pk, last_login=user.last_login)
    return user if unused.update(last_login=timezone.now()) else None


def _state(user: User) -> str:
    return signing.Signer(salt=__name__).signature(f"{user.last_login} {user.password}")[:12]
