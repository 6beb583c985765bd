"""Finding and cancelling a job that is still in the outbox."""

from django import db
from django.db import transaction

from queuecore import Job
from queuecore.errors import WrongState
from queuecore.ops.produce.saved_calls import (
    as_in_call,
    dump_cancel,
    load_call,
    with_cancelled,
)
from queuedeck.connections import split_name
from queuedeck.enqueue.databases import open_transaction as open_transaction
from queuedeck.enqueue.outbox import job_of, tables, write
from queuedeck.models.outbox import OutboxEntry


def find(queue: str, job_id: str) -> Job | None:
    found = _find_with_row(queue, job_id)
    return found[0] if found else None


def cancel(queue: str, job_id: str) -> Job | None:
    """Returns None if the job is not here. It still goes to Redis, to end as any cancelled job."""
    if not (found := _find_with_row(queue, job_id)):
        return None
    job, row = found
    if job.state:
        raise WrongState(f"Job {job_id} is cancelled already.")
    alias = str(row._state.db)
    stored = OutboxEntry.objects.using(alias).filter(pk=row.pk)
    with transaction.atomic(alias):
        # A write locks the row on every database, so that two cancels keep each other's marks.
        if not stored.update(retry_at=None):
            return None
        stored.update(call=with_cancelled(stored.get().call, job_id))
        # An entry of its own, since a relay may have read the job's before it was marked.
        write(db.connections[alias], queue, dump_cancel(job_id))
    job.state = "cancelled"
    return job


def _find_with_row(queue: str, job_id: str) -> tuple[Job, OutboxEntry] | None:
    needle = as_in_call(job_id)
    for rows in tables():
        for row in rows.filter(queue=queue, call__contains=needle).iterator(10):
            call = load_call(row.call)
            jobs = (job_of(split_name(queue)[1], entry) for entry in call.entries)
            if job := next((job for job in jobs if job.id == job_id), None):
                job.state = "cancelled" if job_id in call.cancelled else None
                return job, row
    return None
