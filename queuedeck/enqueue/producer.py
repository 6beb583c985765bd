"""Queues for a project's own code: adding to one takes part in the open transaction."""

import uuid
from collections.abc import Iterable
from typing import Any, Protocol, Unpack

from asgiref.sync import sync_to_async

from queuecore import Draft, FlowJob, FlowNode, Job, JobOptions, NewJob, Queue
from queuecore.errors import JobNotFound, RedisUnavailable
from queuecore.model import jsontext
from queuecore.model.keys import QueueRef
from queuecore.model.workflow import CheckedSignal
from queuecore.ops.produce.plans import Entry
from queuedeck.conf import get_adding_middleware
from queuedeck.connections import get_connection, split_name
from queuedeck.enqueue import outbox, unsent_jobs


class StandIn(Protocol):
    """Takes the place of Redis. See queuedeck.testing."""

    def add(self, queue: str, entries: list[Entry], key: str | None) -> list[Job]: ...
    def signal(self, queue: str, signal: CheckedSignal) -> None: ...
    def find(self, queue: str, job_id: str) -> Job | None: ...


stand_in: StandIn | None = None


class _TransactionalRef(QueueRef):
    def __init__(self, full_name: str, ref: QueueRef) -> None:
        super().__init__(ref.name, ref.prefix, ref.limits, ref.is_clustered)
        self.full_name = full_name

    @property
    def middleware(self) -> tuple[object, ...]:  # type: ignore[override]
        """Loaded at the first add, since its own module may make a queue as it is imported."""
        return get_adding_middleware()

    def hold_back(self, entries: list[Entry], idempotency_key: str | None) -> list[Job] | None:
        if stand_in is not None:
            return stand_in.add(self.full_name, entries, idempotency_key)
        if not entries or not (database := outbox.open_transaction()):
            return None
        # The queue cannot number the jobs yet. Under a key, though, a repeat must be identical.
        if idempotency_key is None:
            entries = [with_id(entry) for entry in entries]
        return outbox.add_on_commit(database, self.full_name, entries, idempotency_key)

    def hold_back_signal(self, signal: CheckedSignal) -> bool:
        if stand_in is not None:
            stand_in.signal(self.full_name, signal)
        elif database := outbox.open_transaction():
            outbox.signal_on_commit(database, self.full_name, signal)
        else:
            return False
        return True


class TransactionalQueue(Queue):
    """A `Queue` that, inside `atomic()`, adds jobs and sends signals only with the commit.

    Its async methods run in the ORM's thread, so they join a transaction that is open around them.
    """

    def __init__(self, full_name: str) -> None:
        alias, name = split_name(full_name)
        super().__init__(name, get_connection(alias))
        self._full_name = full_name
        self._ref = _TransactionalRef(full_name, self._ref)

    def cancel_job(self, job_id: str) -> Job:
        """Do what `Queue.cancel_job` does, also to a job that the open transaction has added."""
        try:
            return super().cancel_job(job_id)
        except JobNotFound:
            if outbox.open_transaction() and (
                job := unsent_jobs.cancel(self._full_name, str(job_id))
            ):
                return job
            raise

    async def aadd(self, /, name: str, data: Any = None, **options: Unpack[JobOptions]) -> Job:
        """Do what `add` does, from async code."""
        return await sync_to_async(self.add)(name, data, **options)

    async def aadd_bulk(
        self, items: Iterable[NewJob], idempotency_key: str | None = None
    ) -> list[Job]:
        """Do what `add_bulk` does, from async code."""
        return await sync_to_async(self.add_bulk)(items, idempotency_key)

    async def aadd_job(self, drafts: Draft | Iterable[Draft]) -> list[Draft]:
        """Do what `add_job` does, from async code."""
        return await sync_to_async(self.add_job)(drafts)

    async def aadd_flow(self, tree: FlowJob) -> FlowNode:
        """Do what `add_flow` does, from async code."""
        return await sync_to_async(self.add_flow)(tree)

    async def asignal(
        self, job_id: str, name: str, data: Any = None, idempotency_key: str | None = None
    ) -> None:
        """Do what `signal` does, from async code."""
        await sync_to_async(self.signal)(job_id, name, data, idempotency_key)


def get_queue(name: str) -> TransactionalQueue:
    """Return a queue of the QUEUEDECK setting: "mail", or "alias:mail" on a further connection.

    Raises:
        QueueNotFound: No connection has that alias.
    """
    return TransactionalQueue(name)


def find_job(full_name: str, job_id: str) -> Job | None:
    """As `get_job`, but it also finds a job that is still in the outbox."""
    queue = get_queue(full_name)
    if stand_in is not None:
        return stand_in.find(full_name, job_id)
    # Redis again at the end: the job may have left the outbox since the first look.
    return queue.get_job(job_id) or unsent_jobs.find(full_name, job_id) or queue.get_job(job_id)


def cancel_job(full_name: str, job_id: str) -> Job:
    """As the queue's method, for any job that is still in the outbox, even if Redis is down."""
    queue = get_queue(full_name)
    try:
        return queue.cancel_job(job_id)
    except (JobNotFound, RedisUnavailable) as error:
        if stand_in is None and (job := unsent_jobs.cancel(full_name, job_id)):
            return job
        if isinstance(error, RedisUnavailable):
            raise
    return queue.cancel_job(job_id)  # It may have left the outbox since the first try.


def with_id(entry: Entry) -> Entry:
    name, data, opts, plan = entry
    planned = jsontext.load_object(plan)
    if "id" in planned:
        return entry
    job_id = str(uuid.uuid4())
    opts = jsontext.dump_text({**jsontext.load_object(opts), "jobId": job_id})
    return name, data, opts, jsontext.dump_text({**planned, "id": job_id})
