"""Queues for a project's own code: adding to one takes part in the open transaction."""

import uuid
from collections.abc import Callable
from typing import Any, Protocol

from asgiref.sync import sync_to_async

from queuecore import Job, Queue
from queuecore.model import jsontext
from queuecore.ops.produce.plans import Entry
from queuedeck.connections import get_connection, split_name
from queuedeck.enqueue import outbox


class StandIn(Protocol):
    """Takes the place of Redis. See queuedeck.testing."""

    def add(self, queue: str, entries: list[Entry]) -> list[Job]: ...
    def find(self, queue: str, job_id: str) -> Job | None: ...


stand_in: StandIn | None = None


def _in_sync_thread(name: str) -> Callable[..., Any]:
    # Where the ORM runs, and so where a transaction around this async code would be open.
    async def method(queue: Queue, /, *args: Any, **options: Any) -> Any:
        return await sync_to_async(getattr(queue, name))(*args, **options)

    return method


class TransactionalQueue(Queue):
    """Inside `atomic()`, jobs are added if and only if the transaction commits."""

    def __init__(self, full_name: str) -> None:
        alias, name = split_name(full_name)
        super().__init__(name, get_connection(alias))
        self.full_name = full_name

    aadd = _in_sync_thread("add")
    aadd_bulk = _in_sync_thread("add_bulk")
    aadd_job = _in_sync_thread("add_job")
    aadd_flow = _in_sync_thread("add_flow")

    def hold_back(self, entries: list[Entry], idempotency_key: str | None) -> list[Job] | None:
        if stand_in is not None:
            return stand_in.add(self.full_name, [_with_id(entry) for entry in entries])
        if not entries or not (database := outbox.open_transaction()):
            return None
        # The queue cannot number the jobs yet. Under a key, though, a repeat must be identical.
        if idempotency_key is None:
            entries = [_with_id(entry) for entry in entries]
        outbox.promise(database, self.full_name, entries, idempotency_key)
        return [outbox.job_of(self.name, entry) for entry in entries]

    def find_job(self, job_id: str) -> Job | None:
        """As `get_job`, but it also finds a job that is still in the outbox."""
        if stand_in is not None:
            return stand_in.find(self.full_name, job_id)
        # Redis again at the end: the job may have left the outbox since the first look.
        return self.get_job(job_id) or outbox.find(self.full_name, job_id) or self.get_job(job_id)


def get_queue(name: str) -> TransactionalQueue:
    """A queue of the QUEUEDECK setting: "mail", or "alias:mail" on a further connection."""
    return TransactionalQueue(name)


def _with_id(entry: Entry) -> Entry:
    name, data, opts, plan = entry
    planned = jsontext.load_object(plan)
    if "id" in planned:
        return entry
    job_id = str(uuid.uuid4())
    opts = jsontext.dump_text({**jsontext.load_object(opts), "jobId": job_id})
    return name, data, opts, jsontext.dump_text({**planned, "id": job_id})
