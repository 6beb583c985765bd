"""The audit log, and the history of a job or a queue."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from django.db.models import Max, Q, QuerySet

from queuedeck.access import Caller, Permission
from queuedeck.actions.registry import Subject, all_actions
from queuedeck.models import AuditedJob, AuditEntry
from queuedeck.reads.listing import (
    Listing,
    newest_first,
    page_rows,
)
from queuedeck.sql import Prepared, storable

HISTORY_LENGTH = 20
INTERFACES = ("dashboard", "api", "command", "admin", "cli")
OTHER_THAN_JOBS = [subject for subject in get_args(Subject) if subject != "job"]
# Changes to who may do what. They are recorded, but are no actions of the console.
PAST = {
    "add_scope": "added",
    "edit_scope": "edited",
    "delete_scope": "deleted",
    "set_role": "set the role of",
}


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


def visible_entries(caller: Caller) -> QuerySet[AuditEntry]:
    caller.require(Permission.VIEW)
    entries = AuditEntry.objects.all()
    if not caller.is_limited:
        return entries
    # Excluding lets the database stop after one page. An entry newer than `last` could be in a
    # hidden queue that is not yet among the names.
    last = entries.aggregate(last=Max("pk"))["last"] or 0
    names = entries.order_by().values_list("queue", flat=True).distinct()
    hidden = [name for name in names if name and not caller.sees(name)]
    return (
        entries.filter(pk__lte=last).exclude(queue__in=hidden).exclude(_others_everywhere(caller))
    )


def _others_everywhere(caller: Caller) -> Q:
    """An entry with no queue may be about all of them, and then its count covers hidden ones."""
    return Q(queue="") & ~Q(user=caller.user)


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
) -> Listing[AuditView]:
    """Newest first."""
    entries = visible_entries(caller)
    limit = page_rows(limit, 50)
    exact = {"queue": queue, "actor": actor, "action": action}
    exact |= {"interface": interface, "outcome": outcome}
    entries = entries.filter(**{name: storable(text) for name, text in exact.items() if text})
    if job_id:
        entries = entries.filter(_about_job(queue, job_id))
    if after:
        entries = entries.filter(at__gte=after)
    if before:
        entries = entries.filter(at__lt=before)
    page = newest_first(entries, cursor, limit)
    return Listing([view_of(entry) for entry in page.items], page.next)


def job_history(caller: Caller, queue: str, job_id: str) -> list[AuditView]:
    caller.require(Permission.VIEW, queue)
    if not ENTRIES_OF_JOB.rows(storable(queue), storable(job_id)):
        return []  # As for most jobs, which are thus spared the building of a query.
    entries = AuditEntry.objects.filter(_about_job(queue, job_id))
    if caller.is_limited:
        entries = entries.exclude(_others_everywhere(caller))
    return [view_of(entry) for entry in entries[:HISTORY_LENGTH]]


def queue_history(caller: Caller, queue: str, limit: int = HISTORY_LENGTH) -> list[AuditView]:
    """What was done to the queue, leaving out what was done to single jobs."""
    caller.require(Permission.VIEW, queue)
    entries = AuditEntry.objects.filter(queue=storable(queue), subject__in=OTHER_THAN_JOBS)
    return [view_of(entry) for entry in entries[:limit]]


def paused_by(caller: Caller, queues: Iterable[str]) -> dict[str, AuditView]:
    """For paused queues, the entry that paused each. One that was paused from outside has none."""
    names = {storable(name): name for name in queues if caller.sees(name)}
    if not names:
        return {}
    switches = AuditEntry.objects.filter(
        queue__in=names, action__in=["pause_queue", "resume_queue"], outcome="done"
    )
    latest = switches.order_by().values("queue").annotate(last=Max("pk")).values("last")
    entries = AuditEntry.objects.filter(pk__in=latest, action="pause_queue")
    return {names[entry.queue]: view_of(entry) for entry in entries}


def view_of(entry: AuditEntry) -> AuditView:
    known = all_actions().get(entry.action)
    return AuditView(
        id=entry.pk,
        at=entry.at,
        actor=entry.actor,
        interface=entry.interface,
        action=entry.action,
        past=known.past if known else PAST.get(entry.action, f"ran {entry.action}"),
        queue=entry.queue,
        subject=entry.subject,
        target=entry.target,
        arguments=entry.arguments,
        count=entry.count,
        outcome=entry.outcome,
        detail=entry.detail,
        reason=entry.reason,
    )


def _about_job(queue: str | None, job_id: str) -> Q:
    in_queue = {"queue": storable(queue)} if queue else {}
    return Q(pk__in=_entry_ids(storable(job_id), **in_queue))


def _entry_ids(job_id: Any, **in_queue: Any) -> QuerySet[Any, Any]:
    linked = AuditedJob.objects.filter(job_id=job_id, **in_queue)
    direct = AuditEntry.objects.filter(subject="job", target=job_id, **in_queue)
    return direct.order_by().values("pk").union(linked.values("entry"), all=True)


ENTRIES_OF_JOB = Prepared(lambda queue, job_id: _entry_ids(job_id, queue=queue)[:1])
