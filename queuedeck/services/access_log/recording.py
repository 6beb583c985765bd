"""Compares users, groups, scopes and tokens with their snapshots, and records what differs."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from queuedeck.auth.access import Caller
from queuedeck.models import QueueScope
from queuedeck.models.access import AccessSnapshot
from queuedeck.services import audit
from queuedeck.services.access_log.states import READERS, State, States, read_untracked
from queuedeck.services.access_log.wording import Change, describe
from queuedeck.sql import atomic

logger = logging.getLogger("queuedeck.audit")


@dataclass
class Actor:
    """Who is changing access at the moment."""

    caller: Caller
    # A subject for which the caller writes the entry, so that none is needed here.
    records: str = ""
    # What the caller should be told, by user name.
    warnings: dict[str, str] = field(default_factory=dict)


_actor: ContextVar[Actor | None] = ContextVar("queuedeck_actor", default=None)
_recording = ContextVar("queuedeck_recording", default=True)


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[Any]:
    former = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(former)


def acting_as(caller: Caller, records: str = "") -> AbstractContextManager[Actor]:
    """A context in which changes are the caller's."""
    return _set(_actor, Actor(caller, records))


def postponed() -> AbstractContextManager[bool]:
    """A context in which signals record nothing. The next comparison finds what was changed."""
    return _set(_recording, False)


def is_postponed() -> bool:
    return not _recording.get()


def current_actor() -> Actor:
    return _actor.get() or Actor(Caller.system("python"))


def unknown_actor() -> Actor:
    """For a change that is only found afterwards."""
    return Actor(Caller.system("database"))


def take_first_snapshots() -> None:
    """What is there when the log begins is no change."""
    if not AccessSnapshot.objects.exists():
        AccessSnapshot.objects.bulk_create(
            AccessSnapshot(subject=subject, key=key, state=state)
            for subject, read in READERS.items()
            for key, state in read(None).items()
        )


def record_all(actor: Actor) -> None:
    for subject, read in READERS.items():
        # A look with no lock comes first, since there is usually no difference.
        if _known(AccessSnapshot.objects.filter(subject=subject)) != read(None):
            record_subject(actor, subject)


def record_subject(actor: Actor, subject: str, key: str | None = None) -> None:
    """Records how one row of this subject differs from its snapshot, or with no key each row."""
    snapshots = AccessSnapshot.objects.filter(subject=subject, **({"key": key} if key else {}))
    with atomic(), postponed():
        # The lock comes before the read, so that two processes cannot record one change twice.
        known = _known(snapshots.select_for_update())
        states = READERS[subject](key)
        for each in sorted(known.keys() | states.keys()):
            if known.get(each) != states.get(each):
                _record_change(actor, subject, each, known.get(each, {}), states.get(each, {}))


def _known(snapshots: QuerySet[AccessSnapshot]) -> States:
    return dict(snapshots.values_list("key", "state"))


def _record_change(actor: Actor, subject: str, key: str, before: State, after: State) -> None:
    latest = after or read_untracked(subject, key)
    change = describe(subject, before, latest)
    if change and subject != actor.records:
        _write(actor, subject, key, change, before, latest)
    if subject == "user" and latest and (scopes := _guard_scopes(actor, key, before, latest)):
        after = {**latest, "scopes": scopes}
    snapshot = AccessSnapshot.objects.filter(subject=subject, key=key)
    if not after:
        snapshot.delete()
    elif not snapshot.update(state=after):
        AccessSnapshot.objects.create(subject=subject, key=key, state=after)


def _write(actor: Actor, subject: str, key: str, change: Change, *states: State) -> None:
    present = [state for state in states if state]
    is_account = subject in ("user", "group")
    target = present[-1]["name"] if is_account else key
    users = {name for state in present for name in _users_of(subject, key, state)}
    entry = audit.record(actor.caller, change.action, subject, target, change.detail, users)
    if subject == "scope":
        # A pattern can name queues that these users do not see, so theirs leaves it out.
        part = audit.part_for(entry, "")
        audit.finish(part, entry.outcome, "This changes which queues you see.")
        audit.link_users(part, users)


def _users_of(subject: str, key: str, state: State) -> list[str]:
    kind, owner = state.get("owner", (subject, key))
    if kind == "user":
        return [state["name"]]
    # From the snapshots, which still list the members of a group that has just been deleted.
    users = AccessSnapshot.objects.filter(subject="user").values_list("state", flat=True)
    return [user["name"] for user in users if owner in user["groups"]]


def _guard_scopes(actor: Actor, key: Any, before: State, after: State) -> list[int]:
    """A user with no scope sees every queue, so only deleting the last one itself may leave none.

    Returns the scopes that the user has afterwards.
    """
    name, scopes = after["name"], list(after["scopes"])
    if not before.get("scopes") or len(scopes) == 1:
        return scopes
    if scopes:
        for unneeded in QueueScope.objects.filter(user=key, pattern=QueueScope.NO_QUEUE)[:1]:
            scopes.remove(pk := unneeded.pk)
            unneeded.delete()
            record_subject(actor, "scope", str(pk))
            actor.warnings.pop(name, None)
        return scopes
    if _deleted_outright(before, after):
        actor.warnings[name] = f"The user {name} has no scope left, and so sees every queue."
        logger.warning("%s", actor.warnings[name], extra={"action": "scopes_lifted"})
        audit.record_for_user(actor.caller, "lift_scopes", name, actor.warnings[name])
        return []
    pk = QueueScope.objects.create(user_id=key, pattern=QueueScope.NO_QUEUE).pk
    record_subject(actor, "scope", str(pk))
    actor.warnings[name] = (
        f"The user {name} has lost their last queue scope, and now sees no queue. Give them "
        "another, or delete their scope “no queue” to let them see every queue."
    )
    return [pk]


def _deleted_outright(before: State, after: State) -> bool:
    """Whether the scopes were deleted, rather than lost with a group or given to someone else."""
    kept_groups = before["groups"].keys() <= after["groups"].keys()
    return kept_groups and not QueueScope.objects.filter(pk__in=before["scopes"]).exists()


def has_snapshot(subject: str, key: str) -> bool:
    return AccessSnapshot.objects.filter(subject=subject, key=key).exists()
