"""Retrying and discarding stuck outbox entries. Discarding needs no Redis."""

from collections.abc import Collection, Iterator
from time import monotonic

from django.db.models import QuerySet, Sum

from queuecore import Selection
from queuecore.errors import InvalidInput, WrongState
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.enqueue import outbox
from queuedeck.enqueue.relay import MAX_ROWS
from queuedeck.errors import Forbidden
from queuedeck.models.outbox import OutboxEntry
from queuedeck.services.actions.confirming import held, hold
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.outbox import id_of, jobs_of, may_touch, open_entry

RETRY_SECONDS = 5  # What takes longer is left to the sweep.
NEVER_RUN = "A discarded job never runs, and what was committed with it stays."


def _entry(call: Call, permission: Permission) -> tuple[OutboxEntry, QuerySet[OutboxEntry]]:
    row = open_entry(call.caller, _queue(call), call.target)
    if not may_touch(call.caller, permission, row):
        raise Forbidden(f"You may not {permission.description} of this entry.")
    return row, OutboxEntry.objects.using(row._state.db).filter(pk=row.pk)


def _content(row: OutboxEntry) -> str:
    return wording.jobs(row.jobs) if row.jobs else "a signal or a cancel"


def _queue(call: Call) -> str:
    if not call.queue_name:
        raise InvalidInput("queue is required.")
    return call.queue_name


def _stuck(call: Call, permission: Permission) -> Selection:
    stuck = Selection()
    for rows in outbox.late():
        rows = rows.filter(queue=_queue(call))
        for row in (rows if call.caller.is_hooked else rows.only("pk")).iterator(100):
            if may_touch(call.caller, permission, row):
                stuck.ids.add(id_of(rows.db, row.pk))
    return stuck


def _slices(ids: Collection[str]) -> Iterator[QuerySet[OutboxEntry]]:
    parts = [one.rpartition("-") for one in ids]
    for rows in outbox.tables():
        pks = sorted(int(pk) for database, _, pk in parts if database == rows.db)
        for start in range(0, len(pks), MAX_ROWS):
            yield rows.filter(pk__in=pks[start : start + MAX_ROWS])


def _count_jobs(rows: QuerySet[OutboxEntry]) -> int:
    return rows.aggregate(total=Sum("jobs"))["total"] or 0


@action(
    label="Retry",
    past="retried",
    subject="outbox",
    permission=Permission.RETRY,
    creates=True,
    form=Form(submit_label="Retry entry"),
    icon="retry",
    at_once=True,
    admin="list",
)
def retry_outbox_entry(call: Call) -> Result:
    """Send a stuck outbox entry's jobs to Redis now. If that fails again, the entry stays."""
    row, stored = _entry(call, Permission.RETRY)
    ids = [job.id for job in jobs_of(row)]
    for error in outbox.relay_rows(stored).unreachable.values():
        raise error
    if left := stored.values_list("error", flat=True).first():
        raise WrongState(f"The entry stays in the outbox. {left}")
    message = f"Sent {_content(row)} from the outbox to {row.queue}."
    return Result(message, count=row.jobs, job_ids=list(filter(None, ids)))


def _discard_entry_question(call: Call) -> str:
    row, _ = _entry(call, Permission.DELETE)
    names = ", ".join(list(dict.fromkeys(job.name[:80] for job in jobs_of(row)))[:3])
    what = f"{_content(row)} ({names})" if names else _content(row)
    return f"Discard {what} for {row.queue}? {NEVER_RUN}"


@action(
    label="Discard",
    past="discarded",
    subject="outbox",
    permission=Permission.DELETE,
    creates=True,
    confirm=_discard_entry_question,
    destructive=True,
    form=Form(submit_label="Discard entry"),
    icon="delete",
    admin="list",
)
def discard_outbox_entry(call: Call) -> Result:
    """Delete a stuck outbox entry. Those of its jobs that are not in Redis never run."""
    row, stored = _entry(call, Permission.DELETE)
    if not stored.delete()[0]:
        raise WrongState("The entry has just been relayed, so nothing was discarded.")
    return Result(f"Discarded {_content(row)} for {row.queue}.", count=row.jobs)


@action(
    label="Retry all",
    past="retried the outbox of",
    subject="outbox",
    permission=Permission.RETRY,
    creates=True,
    form=Form(),
    icon="retry",
    at_once=True,
)
def retry_outbox(call: Call) -> Result:
    """Send all of a queue's stuck outbox entries to Redis now. Those that fail again stay."""
    until, total, left = monotonic() + RETRY_SECONDS, 0, 0
    for rows in _slices(_stuck(call, Permission.RETRY).ids):
        rows.update(retry_at=None)
        total += _count_jobs(rows)
        for error in outbox.relay_rows(rows, lambda: monotonic() < until).unreachable.values():
            raise error
        left += _count_jobs(rows)
    message = f"Sent {wording.jobs(total - left)} from the outbox to {call.queue_name}."
    rest = f" It still holds {wording.jobs(left)}, and workers keep trying." if left else ""
    return Result(message + rest, count=total - left)


def _discard_all_question(call: Call) -> str:
    asked = call.asked
    if not asked.is_complete:
        hold(call, stuck := _stuck(call, Permission.DELETE))
        asked.total, asked.is_complete = sum(map(_count_jobs, _slices(stuck.ids))), True
        asked.save(update_fields=["total", "is_complete"])
    return f"Discard {wording.jobs(asked.total)} for {call.queue_name}? {NEVER_RUN}"


@action(
    label="Discard all",
    past="discarded the outbox of",
    subject="outbox",
    permission=Permission.DELETE,
    creates=True,
    confirm=_discard_all_question,
    selects=(),
    destructive=True,
    form=Form(),
    icon="delete",
)
def discard_outbox(call: Call) -> Result:
    """Delete all of a queue's stuck outbox entries. Their jobs never run."""
    chosen, count = held(call), 0
    for rows in _slices((_stuck(call, Permission.DELETE) if chosen is None else chosen).ids):
        count += _count_jobs(rows)
        rows.delete()
    return Result(f"Discarded {wording.jobs(count)} for {call.queue_name}.", count=count)
