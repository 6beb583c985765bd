"""Writes the audit log. An entry is begun before its effect, so no change goes unrecorded."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.db import Error as DatabaseError
from django.db import connections, transaction
from django.db.models.functions import Coalesce
from django.urls import URLPattern, URLResolver
from django.utils import timezone

from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.database_errors import cause_of
from queuedeck.errors import NotRecorded
from queuedeck.models import AuditedJob, AuditEntry
from queuedeck.models.audit import AuditedJobBatch, AuditedUser
from queuedeck.sql import database_alias, storable

logger = logging.getLogger("queuedeck.audit")

MAX_JOB_ROWS = 100  # More jobs than this are linked in batches.
JOB_BATCH = 1000
PRUNE_SLICE = 500


def begin(
    caller: Caller,
    action: str,
    *,
    queue: str = "",
    subject: str = "",
    target: str = "",
    arguments: Mapping[str, Any] | None = None,
    reason: str = "",
    deleted_self: bool = False,
) -> AuditEntry:
    """Raises NotRecorded, and then the change must not be made."""
    if caller.os_user:
        arguments = {**(arguments or {}), "os_user": caller.os_user}
    try:
        return AuditEntry.objects.create(
            actor=storable(caller.name),
            user=None if deleted_self else caller.user,
            interface=caller.interface,
            action=action,
            queue=storable(queue),
            subject=subject,
            target=storable(target),
            arguments=_plain(arguments or {}),
            reason=storable(reason, 1000),
        )
    except DatabaseError as error:
        logger.exception("Could not record %s", action)
        raise NotRecorded(f"{NotRecorded()} {cause_of(error)}".strip()) from error


def finish(entry: AuditEntry, outcome: str, detail: str = "", count: int | None = None) -> None:
    entry.outcome, entry.detail, entry.count = outcome, storable(detail, 2000), count
    try:
        entry.save(update_fields=["outcome", "detail", "count", "target"])
    except DatabaseError:
        # The change is made and its entry says "started". An error now would invite a repeat.
        logger.exception("Could not complete audit entry %s", entry.pk)


def record(
    caller: Caller,
    action: str,
    subject: str,
    target: str,
    detail: str,
    users: Iterable[str] = (),
    **arguments: Any,
) -> AuditEntry:
    """For a change to the database itself. Call it in the change's transaction."""
    accounts = get_user_model()._base_manager.using(database_alias())
    gone = bool(caller.user) and not accounts.filter(pk=caller.user.pk).exists()
    entry = begin(
        caller, action, subject=subject, target=target, arguments=arguments, deleted_self=gone
    )
    finish(entry, AuditEntry.Outcome.DONE, detail)
    link_users(entry, users)
    return entry


def record_for_user(caller: Caller, action: str, name: str, detail: str) -> None:
    record(caller, action, "user", name, detail, [name])


def part_for(entry: AuditEntry, queue: str) -> AuditEntry:
    """The part of an entry that is about one queue. It is begun if there is none yet."""
    same = ("at", "actor", "user_id", "interface", "action", "arguments", "reason")
    fields = {name: getattr(entry, name) for name in same}
    # A job's or a scheduler's id means something only in its own queue.
    if entry.subject not in ("job", "scheduler"):
        fields |= {"subject": entry.subject, "target": entry.target}
    return AuditEntry.objects.get_or_create(fields, part_of=entry, queue=storable(queue))[0]


def entry_in(entry: AuditEntry, queue: str) -> AuditEntry:
    """The entry itself if it is this queue's, or else its part for this queue."""
    return entry if entry.queue == storable(queue) else part_for(entry, queue)


def count_jobs(entry: AuditEntry, queue: str, job_ids: Sequence[str]) -> None:
    """Adds a batch of changed jobs to an entry that is not finished yet."""
    AuditEntry.objects.filter(pk=entry.pk).update(count=Coalesce("count", 0) + len(job_ids))
    link_jobs(entry, queue, job_ids)


def record_part(entry: AuditEntry, queue: str, detail: str, job_ids: Sequence[str] = ()) -> None:
    """Shows a finished action in another queue's log. `detail` must name no other queue."""
    try:
        part = part_for(entry, queue)
    except DatabaseError:
        logger.exception("Could not add a queue to audit entry %s", entry.pk)
        return
    link_jobs(part, queue, job_ids)
    finish(part, AuditEntry.Outcome.DONE, detail, len(job_ids) or None)


def link_users(entry: AuditEntry, names: Iterable[str]) -> None:
    AuditedUser.objects.bulk_create(AuditedUser(entry=entry, name=storable(name)) for name in names)


def link_jobs(entry: AuditEntry, queue: str, job_ids: Sequence[str]) -> None:
    """Show the entry in the history of these jobs."""
    queue, ids = storable(queue), list(map(storable, job_ids))
    try:
        if len(ids) <= MAX_JOB_ROWS:
            AuditedJob.objects.bulk_create(
                AuditedJob(entry=entry, queue=queue, job_id=job_id) for job_id in ids
            )
            return
        for start in range(0, len(ids), JOB_BATCH):
            batch = ids[start : start + JOB_BATCH]
            numbers = list(map(AuditedJobBatch.number, batch))
            AuditedJobBatch.objects.create(
                entry=entry,
                queue=queue,
                lowest=min(numbers),
                highest=max(numbers),
                job_ids=AuditedJobBatch.pack(batch),
            )
    except DatabaseError:
        logger.exception("Could not link jobs to audit entry %s", entry.pk)


def outside_transactions(routes: Iterable[URLPattern | URLResolver]) -> None:
    """Exempt views from a host's ATOMIC_REQUESTS.

    Redis does not roll back, so neither may the entry that records the change.
    """
    for route in routes:
        if isinstance(route, URLResolver):
            outside_transactions(route.url_patterns)
        else:
            for alias in connections:
                route.callback = transaction.non_atomic_requests(alias)(route.callback)


def prune() -> int:
    """Delete the entries that are past their retention. Returns how many."""
    if not (days := get_config().audit_retention_days):
        return 0
    old = AuditEntry.objects.filter(at__lt=timezone.now() - timedelta(days=days))
    total = 0
    while ids := list(old.order_by().values_list("pk", flat=True)[:PRUNE_SLICE]):
        AuditEntry.objects.filter(pk__in=ids).delete()
        total += len(ids)
    return total


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {storable(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value[:100]]
    if isinstance(value, datetime):
        return value.isoformat()
    return storable(value, 1000) if isinstance(value, str) else value
