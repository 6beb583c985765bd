"""Outbox entries that are stuck: committed, and still not in Redis."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db.models import F, QuerySet
from django.db.models.functions import Length, Now

from queuecore import Job
from queuecore.errors import NotFound, UnreadableJob
from queuecore.model.names import escape_surrogates
from queuecore.ops.produce.saved_calls import load_call
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import split_name
from queuedeck.enqueue import outbox
from queuedeck.models.outbox import OutboxEntry
from queuedeck.services.catalogue import offered
from queuedeck.services.masking import JobMask
from queuedeck.services.queries.listing import Listing, page_rows, read_cursor, write_cursor
from queuedeck.services.queries.summaries import shorten
from queuedeck.sql import is_row_id

ENTRY_ACTIONS = ("retry_outbox_entry", "discard_outbox_entry")
LISTED_JOBS, SHOWN_JOBS = 3, 100  # Of one entry: in a list, and on its own.
LISTED_DATA, LISTED_CALL = 200, 256 * 1024  # Characters. A list does not read a larger entry.


@dataclass(frozen=True)
class OutboxJob:
    id: str
    name: str
    data: str  # JSON text with its secrets masked. A list has only its start.


@dataclass(frozen=True)
class OutboxEntryView:
    id: str
    queue: str
    job_count: int
    jobs: list[OutboxJob]  # The first few.
    created_at: datetime
    retry_at: datetime | None  # Without one, the next sweep tries it.
    error: str
    actions: tuple[str, ...]


@dataclass(frozen=True)
class OutboxQueue:
    name: str
    job_count: int
    oldest_at: datetime | None
    error: str
    actions: tuple[str, ...]


def outbox_queues(caller: Caller, queue: str | None = None) -> list[OutboxQueue]:
    caller.require(Permission.VIEW, queue)
    return [
        OutboxQueue(name, *backlog, offered(caller, "outbox", name, ""))
        for name, backlog in sorted(outbox.backlogs().items())
        if queue in (None, name) and caller.sees(name)
    ]


def list_outbox(
    caller: Caller, queue: str | None = None, cursor: str | None = None, limit: int | None = None
) -> Listing[OutboxEntryView]:
    """Oldest first, database by database."""
    caller.require(Permission.VIEW, queue)
    limit = page_rows(limit, 50)
    after: list[Any] = read_cursor(cursor, str, int) if cursor else ["", 0]
    found: list[Any] = []
    for rows in sorted(outbox.late(), key=lambda rows: rows.db):
        if rows.db >= after[0] and len(found) <= limit:
            rows = rows.filter(pk__gt=after[1]) if rows.db == after[0] else rows
            if queue is not None or caller.is_limited:
                rows = rows.filter(queue__in=[one.name for one in outbox_queues(caller, queue)])
            found += _described(rows).order_by("pk")[: limit + 1 - len(found)]
    page = found[:limit]
    following = write_cursor(page[-1]._state.db, page[-1].pk) if len(found) > limit else None
    return Listing(list(_listed(caller, page)), following)


def get_outbox_entry(caller: Caller, queue: str, entry_id: str) -> OutboxEntryView:
    row = open_entry(caller, queue, entry_id)
    return _view(caller, row, jobs_of(row)[:SHOWN_JOBS], None)


def open_entry(caller: Caller, queue: str, entry_id: str) -> OutboxEntry:
    caller.require(Permission.VIEW, queue)
    database, _, pk = entry_id.rpartition("-")
    for rows in outbox.late():
        row = rows.db == database and is_row_id(pk) and _described(rows.filter(pk=pk)).first()
        if row and row.queue == queue and may_touch(caller, Permission.VIEW, row):
            return row
    raise NotFound(f"The outbox has no entry {entry_id!r} for {queue}. It may have been relayed.")


def id_of(database: str | None, pk: int) -> str:
    return f"{database}-{pk}"


def may_touch(caller: Caller, permission: Permission, row: OutboxEntry) -> bool:
    """Whether the host's hook, if it has one, allows it for each of the entry's jobs."""
    return not caller.is_hooked or all(caller.may(permission, row.queue, j) for j in jobs_of(row))


def jobs_of(row: OutboxEntry) -> list[Job]:
    with suppress(UnreadableJob):
        entries = load_call(row.call).entries
        return [outbox.job_of(split_name(row.queue)[1], entry) for entry in entries]
    return []


def _described(rows: QuerySet[OutboxEntry]) -> QuerySet[OutboxEntry]:
    # Spans, as the database's clock need not be in the zone that Django takes it to be in.
    spans = {"age": Now() - F("created_at"), "wait": F("retry_at") - Now()}
    return rows.defer("call").annotate(size=Length("call"), **spans)


def _listed(caller: Caller, page: list[Any]) -> Iterator[OutboxEntryView]:
    for database in {row._state.db for row in page}:
        small = {r.pk: r for r in page if r._state.db == database and r.size <= LISTED_CALL}
        stored = OutboxEntry.objects.using(database).filter(pk__in=small)
        for pk, call in stored.values_list("pk", "call"):
            small[pk].call = call
    for row in page:
        with suppress(OutboxEntry.DoesNotExist):  # It was relayed just now.
            if may_touch(caller, Permission.VIEW, row):
                jobs = jobs_of(row)[:LISTED_JOBS] if row.size <= LISTED_CALL else []
                yield _view(caller, row, jobs, LISTED_DATA)


def _view(caller: Caller, row: Any, jobs: list[Job], length: int | None) -> OutboxEntryView:
    now, shown = datetime.now(UTC), []
    for job in jobs:
        data = escape_surrogates(JobMask(row.queue, job).data or "")
        shown.append(OutboxJob(job.id, job.name, shorten(data, length) if length else data))
    allowed = offered(caller, "outbox", row.queue, "")
    return OutboxEntryView(
        id=id_of(row._state.db, row.pk),
        queue=row.queue,
        job_count=row.jobs,
        jobs=shown,
        created_at=now - row.age,
        retry_at=now + row.wait if row.wait and row.wait.total_seconds() > 0 else None,
        error=row.error,
        actions=tuple(name for name in ENTRY_ACTIONS if name in allowed),
    )
