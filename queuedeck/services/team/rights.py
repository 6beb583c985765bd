"""Nobody gives or takes more than they have, and the last administrator stays."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.contrib.auth.models import Group
from django.db.models import F, Q

from queuecore.errors import Conflict, WrongState
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.patterns import compile_patterns
from queuedeck.auth.roles import group_name, users_have_groups
from queuedeck.errors import Forbidden
from queuedeck.models import QueueScope
from queuedeck.services.access_log.recording import acting_as
from queuedeck.sql import atomic, database_alias, users


def require_team(caller: Caller) -> None:
    caller.require(Permission.TEAM)
    if not users_have_groups():
        raise WrongState("Roles are groups, and this project's user model has none.")


def is_superuser(caller: Caller) -> bool:
    return caller.is_system or bool(caller.user.is_superuser)


def covers(caller: Caller, patterns: Sequence[str]) -> bool:
    """Whether the caller sees every queue that the patterns stand for. None stands for all."""
    if not caller.grants.patterns:
        return True
    # Only a * of the caller's can match a * in another pattern.
    own = compile_patterns([*caller.grants.patterns, QueueScope.NO_QUEUE])
    return all(own.fullmatch(pattern) for pattern in patterns or ["*"])


def holds_all(caller: Caller, names: Iterable[str]) -> bool:
    """Of Django's permissions, such as "auth.change_user", and ours."""
    ours = {f"queuedeck.{kind}": kind for kind in Permission}
    return caller.is_system or all(
        caller.holds(ours[name]) if name in ours else caller.user.has_perm(name) for name in names
    )


def require_grantable(caller: Caller, role: str, patterns: Sequence[str] | None = None) -> None:
    """By what the role's group holds now, since a project may have edited it."""
    group = Group.objects.using(database_alias()).filter(name=group_name(role))
    held = group.values_list("permissions__content_type__app_label", "permissions__codename")
    if not holds_all(caller, (f"{app}.{name}" for app, name in held if name)):
        raise Forbidden(f"The role {role} has permissions that you do not have.")
    shared = QueueScope.objects.filter(group__in=group).values_list("pattern", flat=True)
    if patterns is not None and not covers(caller, [*patterns, *shared]):
        raise Forbidden("You can give only queues that you see yourself.")


def _afresh(user: Any) -> Caller:
    return Caller(users().get(pk=user.pk), "python")


def _is_within(caller: Caller, other: Caller) -> bool:
    return (
        (is_superuser(caller) or not is_superuser(other))
        and all(map(caller.holds, other.grants.permissions))
        and (not other.grants.permissions or covers(caller, other.grants.patterns))
    )


def _is_administrator(member: Caller) -> bool:
    return member.may(Permission.TEAM) and covers(member, [])


def _has_administrator() -> bool:
    team = Permission.TEAM.value
    may_be = Q(groups__permissions__codename=team) | Q(user_permissions__codename=team)
    candidates = users().filter(may_be | Q(is_superuser=True)).distinct()
    return any(_is_administrator(Caller(user, "python")) for user in candidates)


@contextmanager
def changing_access(caller: Caller, user: Any) -> Iterator[None]:
    """A transaction that is undone if its outcome is not the caller's to bring about."""
    with atomic(), acting_as(caller, records="user"):
        # A lock, or two administrators could each count on the other and both go.
        admins = Group.objects.using(database_alias()).filter(name=group_name("admin"))
        admins.update(name=F("name"))
        before = _afresh(user)
        if not _is_within(caller, before):
            raise Forbidden(f"{before.name} has access that you do not have.")
        was_administrator = _is_administrator(before)
        yield
        after = _afresh(user)
        if not _is_within(caller, after):
            raise Forbidden(f"That would give {after.name} access that you do not have.")
        if was_administrator and not _has_administrator():
            raise Conflict(
                f"{after.name} is the last administrator of every queue. "
                "Make someone else one first."
            )
