"""Reads a user's permissions and queue patterns."""

from typing import Any, NamedTuple

from django.contrib.auth import get_backends
from django.contrib.auth import models as auth
from django.contrib.auth.backends import ModelBackend
from django.db import router
from django.db.models import Q

from queuedeck.auth.roles import users_have_groups
from queuedeck.models import QueueScope
from queuedeck.models.access import AccessSnapshot
from queuedeck.permissions import Permission
from queuedeck.sql import database_alias


class Grants(NamedTuple):
    permissions: frozenset[Permission]
    patterns: tuple[str, ...]  # Empty means every queue.


def load_grants(user: Any) -> Grants:
    """Django keeps a user's permissions on the object, so give it one that was read just now."""
    if not hasattr(user, "has_perm"):
        return Grants(frozenset(), ())  # A system check says so.
    if _would_ask_a_replica(user):
        held = _stored_on_primary(user)
    else:
        held = frozenset(kind for kind in Permission if user.has_perm(f"queuedeck.{kind}"))
    owner = Q(user_id=user.pk)
    if users_have_groups():
        owner |= Q(group__in=user.groups.values("pk"))
    patterns = tuple(QueueScope.objects.filter(owner).values_list("pattern", flat=True))
    if not patterns and _was_limited(user):
        # The last scope went without a signal. Access widens only once the audit log says so.
        patterns = (QueueScope.NO_QUEUE,)
    return Grants(held, patterns)


def _was_limited(user: Any) -> bool:
    limited = AccessSnapshot.objects.filter(subject="user", state__scopes__0__isnull=False)
    return limited.filter(key=str(user.pk)).exists()


def _would_ask_a_replica(user: Any) -> bool:
    """Whether Django's own `has_perm`, which takes no `using`, would read rows that may lag.

    A user who has just left a group would then keep its permissions without its scopes.
    """
    return (
        router.db_for_read(auth.Permission) != database_alias()
        and not getattr(user, "is_superuser", False)
        and user.__class__.has_perm is auth.PermissionsMixin.has_perm
        and all(type(one) is ModelBackend for one in get_backends() if hasattr(one, "has_perm"))
    )


def _stored_on_primary(user: Any) -> frozenset[Permission]:
    ours = auth.Permission.objects.using(database_alias()).filter(
        content_type__app_label="queuedeck"
    )
    given = Q(pk__in=user.user_permissions.values("pk")) | Q(group__in=user.groups.values("pk"))
    names = set(ours.filter(given).values_list("codename", flat=True))
    return frozenset(kind for kind in Permission if kind in names)
