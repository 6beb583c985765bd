"""Live workers, ours and BullMQ's. Of each, only its part in visible queues is shown."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from queuecore import Connection, ops
from queuecore.ops.consume import workers
from queuedeck.auth.access import Caller
from queuedeck.connections import join_name
from queuedeck.services.catalogue import offered
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.scope import gather, require_first_scan


@dataclass
class WorkerView(workers.WorkerInfo):
    """Its id and its queues carry the connection's alias."""

    actions: tuple[str, ...] = ()


def list_workers(caller: Caller, queue: str | None = None) -> Listing[WorkerView]:
    read = partial(_read, caller)
    found = gather(caller, None, read)
    if queue is None:
        return found
    # What may be done to a worker depends on all of its queues, not only on this one.
    here = gather(caller, queue, read)
    whole = {worker.id: worker.actions for worker in found.items}
    return Listing([replace(row, actions=whole.get(row.id, row.actions)) for row in here.items])


def get_worker(caller: Caller, worker_id: str) -> WorkerView:
    for worker in list_workers(caller).items:
        if worker.id == worker_id:
            return worker
    require_first_scan()
    raise workers.WorkerNotFound(f"There is no live worker {worker_id!r}.")


def count_by_state(caller: Caller, queue: str) -> Counter[str]:
    """All of a queue's workers. `QueueView.workers` has only those that would take a job."""
    return Counter(worker.state for worker in gather(caller, queue, partial(_read, caller)).items)


def handlers_of(caller: Caller, queue: str) -> dict[str, list[workers.HandlerInfo]]:
    """By the id of each of our workers on this queue."""
    found = gather(caller, queue, partial(_read, caller))
    return {worker.id: load.handlers for worker in found.items for load in worker.loads}


def _read(
    caller: Caller, alias: str, connection: Connection, names: list[str]
) -> Iterator[WorkerView]:
    for worker in ops.run(connection, workers.list_workers, names):
        yield _view(caller, alias, worker)


def _view(caller: Caller, alias: str, worker: workers.WorkerInfo) -> WorkerView:
    view = WorkerView(**vars(worker))
    view.id = join_name(alias, worker.id)
    view.queues = [join_name(alias, name) for name in worker.queues]
    view.loads = [replace(load, queue=join_name(alias, load.queue)) for load in worker.loads]
    if caller.is_limited:
        view.queue_count, view.running_in_all = len(view.queues), None
    if worker.controllable:
        allowed = [offered(caller, "worker", name, worker.state) for name in view.queues]
        # Pausing or stopping binds the whole process, and so queues that the caller cannot see.
        is_theirs = view.queue_count == worker.queue_count
        view.actions = tuple(
            name
            for name in max(allowed, key=len)
            if name == "set_worker_concurrency"
            or (is_theirs and all(name in names for names in allowed))
        )
    return view
