"""Slows down the guessing of passwords without letting a stranger lock anyone out.

Failures count against one account from one source: an address, or a browser that has signed in
to that account before. Guesses from many addresses also share a larger allowance, from which such
browsers are exempt. Login links and tokens are never throttled.
"""

import ipaddress
import secrets
from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from queuedeck.models.logins import LoginFailure

WINDOW = timedelta(minutes=15)
PER_SOURCE = 5
PER_ACCOUNT = 50
COOKIE = "queuedeck_browser"
COOKIE_AGE = timedelta(days=365)


class Attempt:
    """One try at a password. It counts as a failure until `succeeded` is called."""

    def __init__(self, request: HttpRequest, username: str) -> None:
        self.account = _digest(username)
        self.browser = request.get_signed_cookie(COOKIE, "", self.account, max_age=COOKIE_AGE)
        self.source = _digest(self.browser or _network(request.META.get("REMOTE_ADDR", "")))

    def begin(self) -> bool:
        """False if the password must not even be checked."""
        LoginFailure.objects.filter(at__lt=timezone.now() - WINDOW).delete()
        # Written before counting, so that guesses sent side by side see each other.
        row = LoginFailure.objects.create(account=self.account, source=self.source)
        failures = LoginFailure.objects.filter(account=self.account)
        allowed = failures.filter(source=self.source).count() <= PER_SOURCE and (
            bool(self.browser) or failures.count() <= PER_ACCOUNT
        )
        if not allowed:
            row.delete()  # Or one address could use up the whole account's allowance.
        return allowed

    def succeeded(self) -> None:
        LoginFailure.objects.filter(account=self.account, source=self.source).delete()


def remember_browser(response: HttpResponse, username: str) -> None:
    response.set_signed_cookie(
        COOKIE,
        secrets.token_hex(8),
        salt=_digest(username),
        max_age=COOKIE_AGE,
        path=settings.SESSION_COOKIE_PATH,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def _digest(text: str) -> str:
    return salted_hmac(__name__, text, algorithm="sha256").hexdigest()


def _network(address: str) -> str:
    """One IPv6 customer has a whole /64 to choose from."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return address
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False))
    return address
