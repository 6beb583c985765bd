"""Signing in to the standalone site by OpenID Connect. Authlib speaks the protocol."""

import logging
from datetime import timedelta
from functools import cache
from typing import Any

from django.contrib import auth
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from queuecore.errors import NotFound, QueueError
from queuedeck.conf import get_config
from queuedeck.services.team import invitations, provider
from queuedeck.services.team.accounts import uses_provider
from queuedeck.site.views import account_page

logger = logging.getLogger("queuedeck.oidc")

# Groups are read when someone signs in, so this is how long a change to them can go unnoticed.
SESSION_LENGTH = timedelta(hours=12)
TIMEOUT_SECONDS = 10
PENDING = "queuedeck_oidc"  # In the session: where to go afterwards, and any invitation.


@cache
def _client() -> Any:
    from authlib.integrations.django_client import OAuth

    if not uses_provider():
        raise Http404
    config = get_config()
    return OAuth().register(
        "provider",
        client_id=config.oidc_client_id,
        client_secret=config.oidc_client_secret or None,
        server_metadata_url=f"{config.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *config.oidc_scopes.split()])),
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )


@require_GET
@never_cache
def start(request: HttpRequest) -> HttpResponse:
    client, back = _client(), request.GET.get("next", "")
    request.session[PENDING] = {
        "next": back if url_has_allowed_host_and_scheme(back, None) else "",
        "invitation": request.GET.get("invitation", "")[:100],
    }
    try:
        response: HttpResponse = client.authorize_redirect(
            request, request.build_absolute_uri(reverse("oidc_callback"))
        )
    except Exception as error:
        return _failed(request, error)
    return response


@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    client = _client()
    try:
        claims = _claims(client, request)
    except Exception as error:
        return _failed(request, error)
    pending = request.session.pop(PENDING, {})
    secret = pending.get("invitation", "")
    try:
        is_invited = bool(secret and invitations.find(secret))
    except NotFound:
        is_invited = False
    try:
        user = provider.account_for(claims, is_invited)
    except QueueError as error:
        groups = provider.groups_in(claims)
        logger.warning("Refused %r, whose groups are %r: %s", claims["sub"], groups, error)
        return account_page(request, "You do not have access", str(error), 403)
    auth.login(request, user)
    request.session.set_expiry(timezone.now() + SESSION_LENGTH)
    if is_invited:
        return redirect("queuedeck:join", secret)
    return HttpResponseRedirect(pending.get("next") or reverse("queuedeck:overview"))


def _claims(client: Any, request: HttpRequest) -> dict[str, Any]:
    token = client.authorize_access_token(request)
    claims = dict(token["userinfo"])  # Those of the ID token, which Authlib has verified.
    # Many providers keep groups and names out of the ID token.
    is_whole = provider.groups_in(claims) is not None and "preferred_username" in claims
    if not is_whole and client.load_server_metadata().get("userinfo_endpoint"):
        return {**client.userinfo(token=token), **claims}
    return claims


def _failed(request: HttpRequest, error: Exception) -> HttpResponse:
    """Authlib passes on the errors of the network, of JSON and of the protocol as they come."""
    logger.warning("Single sign-on failed: %r", error, extra={"action": "oidc_failed"})
    message = "The provider refused, or could not be reached. The server's log has the details."
    return account_page(request, "Single sign-on did not work", message, 400)
