"""The second phase of an operation: changing the jobs of one chunk."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from queuecore import ops
from queuecore.errors import InvalidInput, JobNotFound, QueueError, UnsupportedQueue, WrongState
from queuecore.model.states import BULK_ACTIONS, FINISHED, states_named
from queuecore.model.times import from_ms, instant_ms
from queuecore.ops.inspect.search.fetching import whole_jobs
from queuecore.ops.manage.batches import changed_in_batch, forget_batch
from queuecore.ops.manage.jobs import Changes, change_jobs, finish_interrupted
from queuecore.ops.manage.moving import Move, Moved
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import get_queue, sibling_name
from queuedeck.errors import Forbidden
from queuedeck.models.operations import Operation, OperationChunk
from queuedeck.services.bulk.moving import require_destination
from queuedeck.services.bulk.relatives import (
    ids_by_queue,
    outgrown,
    read_trees,
    require_descendants,
    takes_descendants,
    trees_of,
)
from queuedeck.services.known_queues import remember
from queuedeck.sql import storable

OUTGROWN = WrongState("The job has descendants that were not there when the jobs were counted.")
THERE_ALREADY = WrongState("The job is in that queue already.")
LEFT_BEHIND = "Its ancestor was skipped, or the job had moved on."


def batch_name(operation: Operation, chunk: OperationChunk) -> str:
    """The time sets it apart from the operations of another site on the same Redis."""
    return f"{instant_ms(operation.as_of)}-{operation.pk}-{chunk.pk}"


def change_chunk(
    caller: Caller, operation: Operation, chunk: OperationChunk, repeated: bool
) -> dict[str, list[str]]:
    """Adds the outcome to `operation`'s counts, and returns the ids that were changed, by queue.

    If the chunk is `repeated`, Redis says which jobs were changed before the interruption.
    """
    caller.require(operation.action, chunk.queue)
    if operation.action == "move":
        return _move_chunk(caller, operation, chunk)
    queue, batch = get_queue(chunk.queue), batch_name(operation, chunk)
    ids: list[str] = json.loads(chunk.ids)
    trees = trees_of(chunk)
    earlier = ops.run(queue, changed_in_batch, batch) if repeated else []
    along = _finish_trees(operation.action, chunk, earlier)
    done = set(earlier)
    left = [job_id for job_id in ids if job_id not in done]
    refused = dict(_refused_for_descendants(caller, operation.action, chunk, left))
    if caller.is_hooked:
        refused |= _refused(caller, operation.action, chunk, left)

    run_at, spread = operation.run_at, None
    if run_at and operation.spread_ms:
        each = timedelta(milliseconds=operation.spread_ms)
        run_at += each * ((operation.changed + operation.skipped + len(done)) / operation.total)
        spread = each * (len(left) / operation.total)
    # The jobs' own finish times are the stricter guard, and hold even if a worker's clock is slow.
    as_of_ms = instant_ms(operation.as_of)
    latest_ms = chunk.latest_ms if repeated else max(chunk.latest_ms, as_of_ms)
    # A job to be cancelled in any state is still to be cancelled once it has started.
    state = operation.state if operation.action == "cancel" else chunk.state
    try:
        changes = ops.run(
            queue,
            change_jobs,
            operation.action,
            [job_id for job_id in left if job_id not in refused],
            state=state or None,
            finished_before=from_ms(latest_ms),
            run_at=run_at,
            spread=spread,
            priority=operation.priority,
            batch=batch,
            added_before=None if chunk.state in FINISHED else from_ms(max(latest_ms, as_of_ms)),
        )
    except UnsupportedQueue as refusal:
        changes = Changes(skipped=dict.fromkeys(left, refusal))

    along.update({sibling_name(chunk.queue, own): n for own, n in changes.descendants.items()})
    reasons = Counter(_reason(*skip) for skip in (refused | changes.skipped).items())
    # Below 0, a descendant was added in the instant after the check.
    reasons[LEFT_BEHIND] = sum(map(len, trees.values())) - along.total()
    operation.total -= min(reasons[LEFT_BEHIND], 0)
    operation.skipped += (+reasons).total()
    operation.reasons = dict(Counter(operation.reasons) + (+reasons))
    return _count_changed(operation, chunk, earlier + changes.changed, along)


def move_of(operation: Operation, chunk: OperationChunk) -> Move:
    name = batch_name(operation, chunk)
    return Move(get_queue(chunk.queue), get_queue(operation.destination), name)


def _move_chunk(
    caller: Caller, operation: Operation, chunk: OperationChunk
) -> dict[str, list[str]]:
    ids: list[str] = json.loads(chunk.ids)
    if chunk.queue == operation.destination:
        return _count_moved(operation, chunk, Moved(skipped=dict.fromkeys(ids, THERE_ALREADY)))
    require_destination(caller, chunk.queue, operation.destination)
    refused = _refused(caller, operation.action, chunk, ids) if caller.is_hooked else {}
    latest_ms = max(chunk.latest_ms, instant_ms(operation.as_of))
    states = states_named(chunk.state) if chunk.state else BULK_ACTIONS["move"]
    moved = move_of(operation, chunk).run(ids, states, refused, before=latest_ms, added=latest_ms)
    return _count_moved(operation, chunk, moved)


def _count_moved(operation: Operation, chunk: OperationChunk, moved: Moved) -> dict[str, list[str]]:
    reasons = Counter(_reason(*skip) for skip in moved.skipped.items())
    operation.changed += len(moved.ids)
    operation.skipped += reasons.total()
    operation.reasons = dict(Counter(operation.reasons) + reasons)
    if not moved.ids:
        return {}
    remember(operation.destination)
    operation.queues = list(dict.fromkeys([*operation.queues, operation.destination]))
    return {chunk.queue: [*moved.ids], operation.destination: [*moved.ids.values()]}


def forget_chunk(operation: Operation, chunk: OperationChunk) -> None:
    """Once its outcome is in SQL, Redis need not keep it."""
    if operation.action == "move":
        move_of(operation, chunk).close()
    else:
        ops.run(get_queue(chunk.queue), forget_batch, batch_name(operation, chunk))


def count_interrupted(operation: Operation, chunk: OperationChunk) -> dict[str, list[str]]:
    """As change_chunk, for an operation that ends here: only what had been changed is counted."""
    if operation.action == "move":
        moved = move_of(operation, chunk).abandon(json.loads(chunk.ids))
        return _count_moved(operation, chunk, moved)
    queue = get_queue(chunk.queue)
    earlier = ops.run(queue, changed_in_batch, batch_name(operation, chunk))
    along = _finish_trees(operation.action, chunk, earlier)
    return _count_changed(operation, chunk, earlier, along)


def _count_changed(
    operation: Operation, chunk: OperationChunk, tops: list[str], along: Counter[str]
) -> dict[str, list[str]]:
    operation.changed += len(tops) + along.total()
    named = Counter({storable(name, 2000): count for name, count in along.items()})
    operation.descendants = dict(Counter(operation.descendants) + named)
    operation.queues = list(dict.fromkeys([*operation.queues, *along]))
    below = ids_by_queue(trees_of(chunk), tops)
    changed = {name: found[: along[name]] for name, found in below.items()}
    return changed | {chunk.queue: tops + changed.get(chunk.queue, [])}


def _finish_trees(action: str, chunk: OperationChunk, tops: list[str]) -> Counter[str]:
    """An interruption may have come between a job and its descendants."""
    if descendants := ids_by_queue(trees_of(chunk), tops):
        ops.run(get_queue(chunk.queue), finish_interrupted, action, tops)
    for name, ids in descendants.items():
        if action in ("delete", "cancel"):  # An earlier release kept no list of them in Redis.
            ops.run(get_queue(name), change_jobs, action, ids)
    return Counter({name: len(ids) for name, ids in descendants.items()})


def _refused(
    caller: Caller, action: str, chunk: OperationChunk, ids: list[str]
) -> dict[str, QueueError]:
    """The host's hook is asked about each job, as it is now."""
    refused = {}
    likely = states_named(chunk.state)[0] if chunk.state else None
    for job_id, job in whole_jobs(get_queue(chunk.queue), ids, likely):
        if error := caller.refusal(Permission(action), chunk.queue, job) if job else JobNotFound():
            refused[job_id] = error
    return refused


def _refused_for_descendants(
    caller: Caller, action: str, chunk: OperationChunk, ids: list[str]
) -> Iterator[tuple[str, QueueError]]:
    if not takes_descendants(action, chunk.state):
        return
    trees = read_trees(chunk.queue, action, ids)[1]
    yield from ((job_id, OUTGROWN) for job_id in outgrown(chunk, trees))
    for job_id in trees if caller.is_limited else ():
        try:
            require_descendants(caller, chunk.queue, job_id, action)
        except Forbidden as error:
            yield job_id, error


def _reason(job_id: str, error: QueueError) -> str:
    """The same words for every job that was skipped for the same cause."""
    if isinstance(error, JobNotFound):
        return "There is no such job any more."
    if isinstance(error, InvalidInput):
        return "That is not a possible job id."
    return (
        str(error)
        .replace(f"Job {job_id} ", "The job ", 1)
        .replace(f"of job {job_id} ", "of the job ", 1)
    )
