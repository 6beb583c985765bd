"""Reads a user's permissions and queue patterns from the database."""

from typing import Any, NamedTuple

from django.db.models import Q

from queuedeck.models import QueueScope
from queuedeck.permissions import Permission


class Grants(NamedTuple):
    permissions: frozenset[Permission]
    patterns: tuple[str, ...]  # Empty means every queue.


def load_grants(user: Any) -> Grants:
    held = frozenset(kind for kind in Permission if user.has_perm(f"queuedeck.{kind}"))
    scopes = QueueScope.objects.filter(Q(user=user) | Q(group__in=user.groups.all()))
    return Grants(held, tuple(scopes.values_list("pattern", flat=True)))
