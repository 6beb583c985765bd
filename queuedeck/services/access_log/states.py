"""Reads what decides access, as plain JSON. A project's other users and groups are left out."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC
from functools import reduce
from operator import or_
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db.models import Model, Q, QuerySet

from queuedeck.auth.roles import users_have_groups
from queuedeck.models import QueueScope, Token
from queuedeck.sql import database_alias

State = dict[str, Any]
States = dict[str, State]  # By primary key.

FLAGS = ("is_active", "is_staff", "is_superuser")


def _rows(model: type[Model], key: str | None = None) -> QuerySet[Any]:
    rows = model._base_manager.using(database_alias()).order_by()
    return rows if key is None else rows.filter(pk=key)


def user_fields() -> list[str]:
    """The columns of the user model that matter here, its name first."""
    model = get_user_model()
    columns = {field.name for field in model._meta.concrete_fields}
    return [model.USERNAME_FIELD, *(flag for flag in FLAGS if flag in columns)]


def _grants_access(permissions: str) -> Q:
    """Whoever may edit users and groups can give out any right."""
    return Q(**{f"{permissions}__content_type__app_label__in": ("queuedeck", "auth")})


def _tracked_groups() -> QuerySet[Group]:
    return _rows(Group).filter(_grants_access("permissions") | Q(queue_scopes__isnull=False))


def _tracked_users(key: str | None) -> Q:
    users = _rows(get_user_model(), key)
    # One subquery for each way in, since a join of them all would multiply the rows.
    ways = [Q(queue_scopes__isnull=False), Q(queuedeck_tokens__isnull=False)]
    if users_have_groups():
        ways += [_grants_access("user_permissions"), Q(groups__in=_tracked_groups())]
    found = [Q(pk__in=users.filter(way).values("pk")) for way in ways]
    found += [Q(**{flag: True}) for flag in ("is_staff", "is_superuser") if flag in user_fields()]
    return reduce(or_, found)


def _related(rows: QuerySet[Any], *columns: str) -> dict[Any, list[Any]]:
    found = defaultdict(list)
    for pk, *values in rows.values_list("pk", *columns):
        if values[0] is not None:
            found[pk].append(values)
    return found


def _permissions(rows: QuerySet[Any], field: str) -> dict[Any, list[str]]:
    found = _related(rows, f"{field}__content_type__app_label", f"{field}__codename")
    return {pk: sorted(map(".".join, names)) for pk, names in found.items()}


def read_users(key: str | None, only_tracked: bool = True) -> States:
    users = _rows(get_user_model(), key).filter(_tracked_users(key) if only_tracked else Q())
    name, *flags = user_fields()
    if not (rows := list(users.values("pk", name, *flags))):
        return {}
    scopes = _related(users, "queue_scopes")
    groups, permissions, group_scopes = {}, {}, {}
    if users_have_groups():
        groups = _related(users, "groups", "groups__name")
        permissions = _permissions(users, "user_permissions")
        group_scopes = _related(users, "groups__queue_scopes")
    return {
        str(pk := row["pk"]): {
            "name": str(row[name]),
            **{flag: row[flag] for flag in flags},
            "groups": {str(group): label for group, label in groups.get(pk, ())},
            "permissions": permissions.get(pk, []),
            "scopes": sorted(scope for (scope,) in [*scopes[pk], *group_scopes.get(pk, ())]),
        }
        for row in rows
    }


def read_groups(key: str | None, only_tracked: bool = True) -> States:
    groups = _rows(Group, key).filter(Q(pk__in=_tracked_groups()) if only_tracked else Q())
    permissions = _permissions(groups, "permissions")
    return {
        str(pk): {"name": name, "permissions": permissions.get(pk, [])}
        for pk, name in groups.values_list("pk", "name")
    }


def read_scopes(key: str | None) -> States:
    name = f"user__{user_fields()[0]}"
    rows = _rows(QueueScope, key).values_list("pk", "pattern", "user", name, "group", "group__name")
    return {
        str(pk): {
            "pattern": pattern,
            "owner": ["group", str(group)] if group else ["user", str(user)],
            "name": str(group_name if group else user_name),
        }
        for pk, pattern, user, user_name, group, group_name in rows
    }


def read_tokens(key: str | None) -> States:
    return {
        str(token.pk): {
            "label": str(token),
            "owner": ["user", str(token.user_id)],
            "name": token.user.get_username(),
            "secret": token.digest[:12],
            "expires": token.expires_at and token.expires_at.astimezone(UTC).isoformat(),
            "revoked": bool(token.revoked_at),
        }
        for token in _rows(Token, key).select_related("user")
    }


def read_untracked(subject: str, key: str) -> State:
    """A user or group that has lost its last right. Empty if it has been deleted."""
    read = {"user": read_users, "group": read_groups}.get(subject)
    return read(key, False).get(key, {}) if read else {}


def limited_only_by(scopes: set[int]) -> list[str]:
    """The names of the users who would see every queue without these scopes."""
    users = read_users(None).values()
    return sorted(user["name"] for user in users if user["scopes"] and scopes >= {*user["scopes"]})


# Each takes one primary key, or None for all.
READERS: dict[str, Callable[[str | None], States]] = {
    "group": read_groups,
    "scope": read_scopes,
    "token": read_tokens,
    "user": read_users,
}
