"""Reads and writes users' accounts, roles and scopes. Nothing here checks the caller's rights."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError

from queuecore.errors import InvalidInput
from queuedeck.auth.roles import group_name
from queuedeck.conf import get_config
from queuedeck.models import QueueScope
from queuedeck.models.team import Membership
from queuedeck.permissions import ROLES
from queuedeck.services.addresses import is_standalone
from queuedeck.sql import database_alias, upsert, users

ROLE_OF_GROUP = {group_name(role): role for role in ROLES}


def name_field() -> str:
    return str(get_user_model().USERNAME_FIELD)


def is_taken(name: str) -> bool:
    return users().filter(**{f"{name_field()}__iexact": name}).exists()


def uses_provider() -> bool:
    return is_standalone() and bool(get_config().oidc_issuer)


def signs_in_by_provider(user: Any) -> bool:
    return uses_provider() and Membership.objects.filter(user=user, identity__isnull=False).exists()


def invitations_make_accounts() -> bool:
    """Only where people sign in by our own password form. Elsewhere it would be a way round."""
    if is_standalone():
        return not uses_provider()
    return bool(settings.LOGIN_URL == "queuedeck:sign_in")


def new_user(name: str) -> Any:
    """Valid, with no password, and not yet saved."""
    user = get_user_model()(**{name_field(): name})
    user.set_unusable_password()
    try:
        user.full_clean()
    except ValidationError as error:
        problems = (f"{field}: {' '.join(texts)}" for field, texts in error.message_dict.items())
        raise InvalidInput(f"Cannot create the user {name!r}. {' '.join(problems)}") from None
    return user


def highest(roles: Sequence[str | None]) -> str | None:
    return next((role for role in reversed(ROLES) if role in roles), None)


def remove_role(user: Any) -> None:
    user.groups.remove(*user.groups.using(database_alias()).filter(name__in=ROLE_OF_GROUP))


def set_scopes(user: Any, patterns: Sequence[str]) -> None:
    """Replaces the user's own. With none, they see every queue unless a group limits them."""
    scopes = QueueScope.objects.filter(user=user)
    held = set(scopes.values_list("pattern", flat=True))
    for pattern in patterns:  # First, so that the user is at no point without limits.
        if pattern not in held:
            QueueScope.objects.create(user=user, pattern=pattern)
    for scope in scopes.all():
        if scope.pattern not in patterns:
            scope.delete()


def note_membership(user: Any, **values: Any) -> None:
    upsert(Membership, [Membership(user=user, **values)], ["user"], list(values))
