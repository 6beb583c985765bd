"""The accounts of people who sign in through an OpenID Connect provider."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.roles import set_role
from queuedeck.conf import get_config
from queuedeck.errors import Forbidden
from queuedeck.models import Token
from queuedeck.models.team import Membership
from queuedeck.services import audit
from queuedeck.services.access_log.recording import acting_as
from queuedeck.services.team import accounts
from queuedeck.sql import atomic, users

NO_ROLE = "None of your groups has a role here. Ask an administrator for one, or for an invitation."


def groups_in(claims: Mapping[str, Any]) -> list[str] | None:
    """None if the claim is missing. Its name may be a path, such as realm_access.roles."""
    name = get_config().oidc_groups_claim
    found: Any = claims
    for part in [name] if name in claims else name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    if found is None:
        return None
    # Some providers send a single group without the list.
    return [one for one in (found if isinstance(found, list) else [found]) if isinstance(one, str)]


def account_for(claims: Mapping[str, Any], is_invited: bool) -> Any:
    """The user, with the role that their groups give now. Raises Forbidden if they have no access.

    Only the issuer and subject identify a user. Names and addresses can be chosen, and reused.
    """
    role = accounts.highest([get_config().oidc_roles.get(name) for name in groups_in(claims) or ()])
    identity = Token.hash(f"{claims['iss']} {claims['sub']}")
    caller = Caller.system("oidc")
    with atomic(), acting_as(caller, records="user"):
        membership = Membership.objects.filter(identity=identity).first()
        if membership is None:
            if not (role or is_invited):
                raise Forbidden(NO_ROLE)
            user = accounts.new_user(_free_name(claims))
            user.save()
            membership = Membership.objects.create(user=user, identity=identity)
        if not membership.user.is_active:
            raise Forbidden("Your account is deactivated.")
        _follow(caller, membership, role)
    user = users().get(pk=membership.user_id)
    if not (is_invited or Caller(user, "dashboard").may(Permission.VIEW)):
        raise Forbidden(NO_ROLE)
    return user


def _follow(caller: Caller, membership: Membership, role: str | None) -> None:
    """The provider takes away only a role that it gave."""
    user, name = membership.user, membership.user.get_username()
    if role and set_role(user, role):
        audit.record_for_user(caller, "set_role", name, f"{name}'s groups give the role {role}.")
    elif not role and membership.role_from_provider:
        accounts.remove_role(user)
        audit.record_for_user(caller, "set_role", name, f"{name}'s groups no longer give a role.")
    accounts.note_membership(user, role_from_provider=bool(role))


def _free_name(claims: Mapping[str, Any]) -> str:
    given = claims.get("preferred_username") or claims.get("email") or claims["sub"]
    name = re.sub(r"[^\w.@+-]+", "-", str(given))[:140]
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    # The audit log has "system" for what no person did.
    return next(one for one in names if one.lower() != "system" and not accounts.is_taken(one))
