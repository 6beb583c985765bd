"""Who is calling: the holder of a bearer token, or of a session with its CSRF token."""

from typing import Any

from rest_framework.authentication import SessionAuthentication
from rest_framework.exceptions import PermissionDenied

from queuecore.errors import LimitExceeded
from queuedeck.api.errors import CsrfFailed
from queuedeck.auth.access import Caller
from queuedeck.auth.tokens import token_caller
from queuedeck.bodies import FORMS, SMALL_BODY, stated_length
from queuedeck.errors import NotAuthenticated


class TokenOrSession(SessionAuthentication):
    """Leaves the Caller in `request.auth`. A bad token never falls back to the session."""

    def authenticate(self, request: Any) -> tuple[Any, Caller]:
        if caller := token_caller(request.http, "api"):
            return caller.user, caller
        try:
            session = super().authenticate(request)
        except PermissionDenied as error:
            advice = "Send the CSRF token as X-CSRFToken, or use a bearer token."
            raise CsrfFailed(f"{error.detail} {advice}") from None
        if session is None:
            raise NotAuthenticated
        return session[0], Caller(session[0], "api")

    def enforce_csrf(self, request: Any) -> None:
        if request.http.content_type in FORMS and stated_length(request.http) > SMALL_BODY:
            # The check would parse the form, before anyone has looked at the caller's rights.
            raise LimitExceeded("The body is too large for a form. Send it as application/json.")
        # Django's own request: DRF's would parse the body to look for a form field.
        super().enforce_csrf(request.http)
