"""Reads a user's permissions and queue patterns: anew for each request, mostly in one query."""

from typing import Any, NamedTuple

from django.contrib.auth import get_backends, get_user_model
from django.contrib.auth import models as auth
from django.contrib.auth.backends import ModelBackend
from django.db import connections
from django.db.models import QuerySet, Value
from django.db.models.expressions import RawSQL

from queuedeck.models import QueueScope
from queuedeck.models.access import AccessSnapshot
from queuedeck.permissions import Permission
from queuedeck.roles import users_have_groups
from queuedeck.sql import Prepared, database_alias

PERMISSION_METHODS = (
    *("has_perm", "get_all_permissions", "get_user_permissions", "get_group_permissions"),
    *("_get_permissions", "_get_user_permissions", "_get_group_permissions"),
)


class Grants(NamedTuple):
    permissions: frozenset[Permission]
    patterns: tuple[str, ...]  # Empty means every queue.


def _grants_of(user: RawSQL, key: RawSQL) -> QuerySet[Any, Any]:
    def listed(kind: str, column: str, rows: QuerySet[Any]) -> QuerySet[Any, Any]:
        named: QuerySet[Any] = rows.order_by().annotate(kind=Value(kind))
        return named.values_list(column, "kind")

    def through(name: str) -> str:
        field: Any = get_user_model()._meta.get_field(name)
        return str(field.related_query_name())

    scopes = QueueScope.objects.all()
    own = listed("pattern", "pattern", scopes.filter(user__pk=user))
    snapshot = AccessSnapshot.objects.filter(
        subject="user", key=key, state__scopes__0__isnull=False
    )
    was_limited = listed("was limited", "subject", snapshot)
    if not users_have_groups():
        return own.union(was_limited, all=True)
    ours = auth.Permission.objects.filter(content_type__app_label="queuedeck")
    by_group = {f"group__{through('groups')}__pk": user}
    return own.union(
        was_limited,
        listed("pattern", "pattern", scopes.filter(**by_group)),
        listed("permission", "codename", ours.filter(**by_group)),
        listed(
            "permission", "codename", ours.filter(**{f"{through('user_permissions')}__pk": user})
        ),
        all=True,
    )


GRANTS = Prepared(_grants_of)


def load_grants(user: Any) -> Grants:
    pk = user._meta.pk.get_db_prep_value(user.pk, connections[database_alias()])
    rows = GRANTS.rows(pk, str(user.pk))
    if not hasattr(user, "has_perm"):
        return Grants(frozenset(), ())  # A system check says so.
    if _has_stock_permissions(user):
        stored = {text for text, kind in rows if kind == "permission"}
        held = (kind for kind in Permission if user.is_superuser or kind in stored)
    else:
        held = (kind for kind in Permission if user.has_perm(f"queuedeck.{kind}"))
    patterns = tuple(text for text, kind in rows if kind == "pattern")
    if not patterns and any(kind == "was limited" for _, kind in rows):
        # The last scope went without a signal. Access widens only once the audit log says so.
        patterns = (QueueScope.NO_QUEUE,)
    return Grants(frozenset(held), patterns)


def _has_stock_permissions(user: Any) -> bool:
    """Whether `has_perm` would only read Django's own tables, as our query has."""
    return getattr(user.has_perm, "__func__", None) is auth.PermissionsMixin.has_perm and all(
        getattr(type(backend), name, None) is getattr(ModelBackend, name, None)
        for backend in get_backends()
        for name in PERMISSION_METHODS
    )
