"""The audit log, and the history of a job or a queue."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from django.db.models import Exists, Max, OuterRef, Q, QuerySet, Value
from django.db.models.functions import StrIndex

from queuedeck.auth.access import Caller, Permission
from queuedeck.models import AuditedJob, AuditEntry
from queuedeck.models.audit import AuditedJobBatch, AuditedUser
from queuedeck.services.catalogue import Subject, all_actions
from queuedeck.services.queries.listing import Listing, newest_first, page_rows
from queuedeck.sql import storable

HISTORY_LENGTH = 20
INTERFACES = ("dashboard", "api", "command", "admin", "cli", "python", "oidc", "database")
OTHER_THAN_JOBS = [subject for subject in get_args(Subject) if subject != "job"]
# Changes to who may do what. They are recorded, but are no actions of the console.
PAST = {
    "add_scope": "added",
    "edit_scope": "edited",
    "delete_scope": "deleted",
    "lift_scopes": "lifted the scopes of",
    "set_role": "set the role of",
    "accept_invitation": "accepted an invitation for",
    "set_password": "set the password of",
    "make_login_link": "made a login link for",
    "edit_user": "edited",
    "delete_user": "deleted",
    "edit_group": "edited",
    "delete_group": "deleted",
    "edit_token": "edited",
    "delete_token": "deleted",
}
_LAST_PREPOSITION = re.compile(r" (?:to|in|into|of|on|for|from)$")


@dataclass(frozen=True)
class AuditView:
    id: int
    at: datetime
    actor: str
    interface: str
    action: str
    past: str  # The action in a sentence: "paused".
    queue: str
    subject: str
    target: str
    arguments: dict[str, Any]
    count: int | None
    outcome: str
    detail: str
    reason: str

    @property
    def headline(self) -> str:
        """For the history of its job or queue: "added a job", "paused scheduler digest"."""
        if self.subject in ("scheduler", "worker") or (self.subject == "group" and self.queue):
            return f"{self.past} {self.target_label}"
        return _LAST_PREPOSITION.sub("", self.past)

    @property
    def target_label(self) -> str:
        """The target with its kind, since a number alone could be any of them."""
        name = (
            self.arguments.get("worker", self.target) if self.subject == "worker" else self.target
        )
        return f"{self.subject} {name}".strip() if self.target else ""


def visible_entries(caller: Caller) -> QuerySet[AuditEntry]:
    """Both the entries and their parts. See `without_repeats`."""
    caller.require(Permission.VIEW)
    entries = AuditEntry.objects.all()
    if not caller.is_limited:
        return entries
    # Excluding lets the database stop after one page. An entry newer than `last` could be in a
    # hidden queue that is not yet among the names.
    last = entries.aggregate(last=Max("pk"))["last"] or 0
    names = entries.order_by().values_list("queue", flat=True).distinct()
    hidden = [name for name in names if name and not caller.sees(name)]
    about_them = _about_users([storable(caller.name)]) & ~Q(subject="scope", part_of=None)
    readable = ~_others_everywhere(caller) | about_them
    return entries.filter(readable, pk__lte=last).exclude(queue__in=hidden)


def _others_everywhere(caller: Caller) -> Q:
    """An entry with no queue may be about all of them, and then its count covers hidden ones."""
    return Q(queue="") & ~Q(user=caller.user)


def without_repeats(caller: Caller, entries: QuerySet[AuditEntry]) -> QuerySet[AuditEntry]:
    """Leaves out the parts of an entry that sums them up, if the caller can read that one."""
    sums = AuditEntry.objects.filter(pk=OuterRef("part_of"), queue="")
    return entries.filter(~Exists(sums.filter(user=caller.user) if caller.is_limited else sums))


def list_audit(
    caller: Caller,
    queue: str | None = None,
    actor: str | None = None,
    action: str | None = None,
    interface: str | None = None,
    outcome: str | None = None,
    job_id: str | None = None,
    after: datetime | None = None,
    before: datetime | None = None,
    cursor: str | None = None,
    limit: int | None = None,
    user: str | None = None,
) -> Listing[AuditView]:
    """Newest first. `actor` made the change, and `user` is whose access it changed.

    A name matches in any letter case, unless the log has it just as it is written.
    """
    entries = visible = visible_entries(caller)
    limit = page_rows(limit, 50)
    words = {"actor": actor, "action": action, "interface": interface, "outcome": outcome}
    for column, text in words.items():
        if text:
            entries = entries.filter(**{f"{column}__in": _spellings(visible, column, text)})
    if user:
        users = _spellings(AuditedUser.objects.filter(entry__in=visible), "name", user)
        # Entries from before users were linked have the name only as their target.
        entries = entries.filter(_about_users(users) | Q(subject="user", target=storable(user)))
    in_queue = {"queue__in": _spellings(visible, "queue", queue)} if queue else {}
    if job_id:
        entries = _about_job(entries, job_id, in_queue)
    else:
        entries = entries.filter(**in_queue) if queue else without_repeats(caller, entries)
    if after:
        entries = entries.filter(at__gte=after)
    if before:
        entries = entries.filter(at__lt=before)
    page = newest_first(entries, cursor, limit)
    return Listing([view_of(caller, entry) for entry in page.items], page.next)


def _spellings(rows: QuerySet[Any], column: str, text: str) -> list[str]:
    """Case is folded here, since SQLite folds only ASCII."""
    if rows.filter(**{column: storable(text)}).exists():
        return [storable(text)]
    wanted = _folded(text)
    stored = rows.order_by().values_list(column, flat=True).distinct()
    return [name for name in stored if _folded(name) == wanted] or [storable(text)]


def _folded(text: str) -> str:
    return text.strip().casefold().replace(" ", "_")


def linked_to(name: str) -> Q:
    """The entries about a job of this id, or a user of this name."""
    return _about_users([storable(name)]) | Q(pk__in=_entry_ids(*_job_keys(name)))


def _about_users(names: Iterable[str]) -> Q:
    return Q(pk__in=AuditedUser.objects.filter(name__in=names).values("entry"))


def _about_job(entries: QuerySet[AuditEntry], job_id: str, in_queue: Any) -> QuerySet[AuditEntry]:
    """The queue is the job's. An entry for several queues may have none of its own."""
    # A custom id is usually in one case, as a UUID is.
    for spelling in dict.fromkeys([job_id, job_id.strip().lower(), job_id.strip().upper()]):
        if (found := entries.filter(pk__in=_entry_ids(*_job_keys(spelling), **in_queue))).exists():
            break
    return found


def job_history(caller: Caller, queue: str, job_id: str) -> list[AuditView]:
    caller.require(Permission.VIEW, queue)
    entries = AuditEntry.objects.filter(
        pk__in=_entry_ids(*_job_keys(job_id), queue=storable(queue))
    )
    if caller.is_limited:
        entries = entries.exclude(_others_everywhere(caller))
    return [view_of(caller, entry) for entry in entries[:HISTORY_LENGTH]]


def queue_history(caller: Caller, queue: str, limit: int = HISTORY_LENGTH) -> list[AuditView]:
    """What was done to the queue, leaving out what was done to single jobs."""
    caller.require(Permission.VIEW, queue)
    entries = AuditEntry.objects.filter(queue=storable(queue), subject__in=OTHER_THAN_JOBS)
    return [view_of(caller, entry) for entry in entries[:limit]]


def view_of(caller: Caller, entry: AuditEntry) -> AuditView:
    known = all_actions().get(entry.action)
    arguments = dict(entry.arguments)
    if known and known.permission == Permission.MOVE and not caller.sees(arguments.get("to", "")):
        arguments.pop("to", None)
    return AuditView(
        id=entry.pk,
        at=entry.at,
        actor=entry.actor,
        interface=entry.interface,
        action=entry.action,
        past=known.past if known else PAST.get(entry.action, f"ran {entry.action}"),
        queue=entry.queue,
        # A bulk action has no subject of its own, and its target is the operation.
        subject=entry.subject or ("operation" if entry.target else ""),
        target=entry.target,
        arguments=arguments,
        count=entry.count,
        outcome=entry.outcome,
        detail=entry.detail,
        reason=entry.reason,
    )


def _job_keys(job_id: str) -> tuple[str, int, str]:
    """The id, its number and its line, as the log's tables have them."""
    stored = storable(job_id)
    return stored, AuditedJobBatch.number(stored), AuditedJobBatch.pack([stored])


def _entry_ids(job_id: str, number: int, line: str, **in_queue: Any) -> QuerySet[Any, Any]:
    linked = AuditedJob.objects.filter(job_id=job_id, **in_queue)
    direct = AuditEntry.objects.filter(subject="job", target=job_id, **in_queue)
    batches = AuditedJobBatch.objects.filter(lowest__lte=number, highest__gte=number, **in_queue)
    # Not `contains`, which ignores case on SQLite.
    position = StrIndex("job_ids", Value(line))
    batches = batches.alias(position=position).filter(position__gt=0)
    others = (rows.values("entry") for rows in (linked, batches))
    return direct.order_by().values("pk").union(*others, all=True)
