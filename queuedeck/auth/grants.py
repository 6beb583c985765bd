"""Reads a user's permissions and queue patterns.

Every request does this, and the ORM takes many times longer to build these queries than the
database to answer them. So the tables that no project can replace are read with plain SQL.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.contrib.auth import get_backends, get_user_model
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import PermissionsMixin
from django.db import connections

from queuedeck.auth.roles import users_have_groups
from queuedeck.models import QueueScope
from queuedeck.permissions import Permission
from queuedeck.sql import database_alias

_SCOPES = "SELECT pattern FROM queuedeck_queuescope WHERE user_id = %s OR group_id IN ({groups})"
_SNAPSHOT = "SELECT state FROM queuedeck_accesssnapshot s WHERE subject = 'user' AND s.key = %s"
_PERMISSIONS = """\
SELECT p.id, p.codename, g.group_id
FROM auth_permission p
JOIN django_content_type t ON t.id = p.content_type_id
LEFT JOIN auth_group_permissions g ON g.permission_id = p.id AND g.group_id IN ({groups})
WHERE t.app_label = %s
"""


class Grants(NamedTuple):
    permissions: frozenset[Permission]
    patterns: tuple[str, ...]  # Empty means every queue.


def load_grants(user: Any) -> Grants:
    """Django keeps a user's permissions on the object, so give it one that was read just now."""
    if not hasattr(user, "has_perm"):
        return Grants(frozenset(), ())  # A system check says so.
    if _has_only_stored_permissions(user):
        groups, own = _linked_ids(user, "groups", "user_permissions")
        rows = _select(_PERMISSIONS, "queuedeck", groups)
        names = {name for key, name, group in rows if group is not None or key in own}
        held = frozenset(kind for kind in Permission if kind in names)
    else:
        held = frozenset(kind for kind in Permission if user.has_perm(f"queuedeck.{kind}"))
        (groups,) = _linked_ids(user, "groups") if users_have_groups() else [set()]
    key = QueueScope._meta.get_field("user").get_db_prep_value(
        user.pk, connections[database_alias()]
    )
    patterns = tuple(pattern for (pattern,) in _select(_SCOPES, key, groups))
    if not patterns and _was_limited(user):
        # The last scope went without a signal. Access widens only once the audit log says so.
        patterns = (QueueScope.NO_QUEUE,)
    return Grants(held, patterns)


def _has_only_stored_permissions(user: Any) -> bool:
    """Whether `has_perm` would only read Django's tables, which it may do on a replica.

    A user who has just left a group would then keep its permissions without its scopes.
    """
    deciding = {type(backend) for backend in get_backends() if hasattr(backend, "has_perm")}
    return (
        deciding == {ModelBackend}
        and user.__class__.has_perm is PermissionsMixin.has_perm
        and user.is_active
        and not user.is_superuser
    )


def _linked_ids(user: Any, *fields: str) -> list[set[int]]:
    """For each of the user's many-to-many fields."""
    everyone = get_user_model()._base_manager.using(database_alias())
    rows = list(everyone.filter(pk=user.pk).values_list(*fields))
    return [{row[at] for row in rows} - {None} for at in range(len(fields))]


def _select(query: str, parameter: Any, groups: Iterable[int] = ()) -> list[tuple[Any, ...]]:
    listed = ", ".join(f"{group:d}" for group in groups) or "NULL"
    with connections[database_alias()].cursor() as cursor:
        cursor.execute(query.format(groups=listed), [parameter])
        return list(cursor.fetchall())


def _was_limited(user: Any) -> bool:
    return any(json.loads(state).get("scopes") for (state,) in _select(_SNAPSHOT, str(user.pk)))
