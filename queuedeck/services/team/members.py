"""The people who have access, or had it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from queuecore.errors import NotFound
from queuedeck.auth.access import Caller
from queuedeck.models import QueueScope
from queuedeck.models.team import Membership
from queuedeck.services.addresses import is_standalone
from queuedeck.services.catalogue import offered
from queuedeck.services.queries.listing import Listing
from queuedeck.services.team import rights
from queuedeck.services.team.accounts import ROLE_OF_GROUP, highest, name_field
from queuedeck.sql import storable, users


@dataclass(frozen=True)
class MemberView:
    name: str
    role: str | None  # None for a superuser, and for whoever has other permissions or none.
    superuser: bool
    queues: list[str]  # Their own patterns.
    group_queues: list[str]  # Their groups' patterns. With neither kind, they see every queue.
    status: str  # "active" or "deactivated"
    single_sign_on: bool
    role_from_provider: bool
    last_login: datetime | None
    actions: tuple[str, ...]


def _members() -> QuerySet[Any]:
    """In a project, only the users who have or had access to Queuedeck."""
    if is_standalone():
        return users()
    ways = (
        Q(groups__permissions__content_type__app_label="queuedeck"),
        Q(user_permissions__content_type__app_label="queuedeck"),
        Q(queuedeck_membership__isnull=False),
    )
    found = [Q(pk__in=users().filter(way).values("pk")) for way in ways]
    return users().filter(reduce(or_, found, Q(is_superuser=True)))


def list_members(caller: Caller, name: str | None = None) -> Listing[MemberView]:
    """By name. Those who see queues that the caller does not are left out."""
    rights.require_team(caller)
    members = _members() if name is None else _members().filter(**{name_field(): storable(name)})
    roles: dict[Any, list[str | None]] = defaultdict(list)
    own: dict[Any, list[str]] = defaultdict(list)
    shared: dict[Any, list[str]] = defaultdict(list)
    for pk, group, pattern in members.values_list(
        "pk", "groups__name", "groups__queue_scopes__pattern"
    ):
        roles[pk].append(ROLE_OF_GROUP.get(group))
        shared[pk] += [pattern] if pattern is not None else []
    for scope in QueueScope.objects.filter(user__in=members).order_by("pk"):
        own[scope.user_id].append(scope.pattern)
    memberships = {row.user_id: row for row in Membership.objects.filter(user__in=members)}
    blank = Membership()
    return Listing(
        [
            _view(
                caller,
                user,
                highest(roles[user.pk]),
                own[user.pk],
                shared[user.pk],
                memberships.get(user.pk, blank),
            )
            for user in members.order_by(name_field())
            if rights.covers(caller, own[user.pk] + shared[user.pk])
        ]
    )


def get_member(caller: Caller, name: str) -> MemberView:
    for member in list_members(caller, name).items:
        return member
    raise NotFound(f"There is no member {name!r}.")


def _view(
    caller: Caller,
    user: Any,
    role: str | None,
    own: list[str],
    shared: list[str],
    membership: Membership,
) -> MemberView:
    is_suspended = bool(membership.suspended_role and not role)
    status = "active" if user.is_active and not is_suspended else "deactivated"
    # In a project, only the project can restore an account that it has deactivated.
    is_ours = (user.is_active or is_standalone()) and (
        rights.is_superuser(caller) or not user.is_superuser
    )
    last_login = user.last_login
    if last_login and timezone.is_naive(last_login):
        last_login = timezone.make_aware(last_login, timezone.get_default_timezone())
    return MemberView(
        name=user.get_username(),
        role=None if user.is_superuser else role or membership.suspended_role or None,
        superuser=user.is_superuser,
        queues=own,
        group_queues=shared,
        status=status,
        single_sign_on=bool(membership.identity),
        role_from_provider=membership.role_from_provider,
        last_login=last_login,
        actions=offered(caller, "user", None, status) if is_ours else (),
    )
