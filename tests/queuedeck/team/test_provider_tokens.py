"""Nobody tells the site when the provider removes someone, so their tokens must lapse."""

from datetime import timedelta

import pytest
from django.utils import timezone

from queuedeck.auth.tokens import token_caller
from queuedeck.errors import NotAuthenticated
from queuedeck.models import Token
from queuedeck.services.team.provider import account_for

pytestmark = pytest.mark.django_db


def test_a_token_works_only_while_its_owner_keeps_signing_in(deck, rf, make_user):
    deck(OIDC_ISSUER="https://id.example.com", OIDC_CLIENT_ID="id", OIDC_ROLES={"ops": "operator"})
    ann = account_for({"iss": "issuer", "sub": "ann", "groups": ["ops"]}, is_invited=False)

    def call_as(user, days):
        user.last_login = timezone.now() - timedelta(days=days)
        user.save()
        bearer = f"Bearer {Token.issue(user)[1]}"
        return token_caller(rf.get("/", headers={"Authorization": bearer}), "api")

    assert call_as(ann, 29.9)
    with pytest.raises(NotAuthenticated, match="has not signed in for 30 days"):
        call_as(ann, 30.1)
    assert call_as(make_user("operator"), 400)
