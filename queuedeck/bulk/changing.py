"""The second phase of an operation: changing the jobs of one chunk."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from queuecore.changes import Changes
from queuecore.errors import InvalidInput, JobNotFound, QueueError, UnsupportedQueue
from queuecore.flows import parents_among
from queuecore.search.fetching import whole_jobs
from queuecore.states import states_named
from queuecore.times import from_ms, instant_ms
from queuedeck.access import Caller, Permission
from queuedeck.actions.jobs import require_descendants
from queuedeck.connections import get_queue
from queuedeck.errors import Forbidden
from queuedeck.models.operations import Operation, OperationChunk

INTERRUPTED = "The operation was interrupted at this job, and had probably just changed it."


def change_chunk(
    caller: Caller, operation: Operation, chunk: OperationChunk, repeated: bool
) -> list[str]:
    """Adds the outcome to `operation`'s counts, and returns the ids that were changed.

    A chunk can be `repeated` without harm: the guards skip a job that was changed the first time.
    """
    caller.require(operation.action, chunk.queue)
    ids: list[str] = json.loads(chunk.ids)
    refused = _refused(caller, operation.action, chunk, ids) if caller.is_hooked else {}
    if operation.action == "delete" and caller.is_limited:
        refused = dict(_with_protected_children(caller, chunk.queue, ids)) | refused

    run_at, spread = operation.run_at, None
    if run_at and operation.spread_ms:
        each = timedelta(milliseconds=operation.spread_ms)
        run_at += each * ((operation.changed + operation.skipped) / operation.total)
        spread = each * (len(ids) / operation.total)
    # The jobs' own finish times are the stricter guard, and hold even if a worker's clock is slow.
    latest_ms = chunk.latest_ms if repeated else max(chunk.latest_ms, instant_ms(operation.as_of))
    # A job to be cancelled in any state is still to be cancelled once it has started.
    state = operation.state if operation.action == "cancel" else chunk.state
    try:
        changes = get_queue(chunk.queue).change_jobs(
            operation.action,
            [job_id for job_id in ids if job_id not in refused],
            state=state or None,
            finished_before=from_ms(latest_ms),
            run_at=run_at,
            spread=spread,
            priority=operation.priority,
        )
    except UnsupportedQueue as error:
        changes = Changes(skipped=dict.fromkeys(ids, error))

    reasons = Counter(operation.reasons)
    for job_id, error in (refused | changes.skipped).items():
        in_doubt = repeated and (job_id not in refused or isinstance(error, JobNotFound))
        reasons[INTERRUPTED if in_doubt else _reason(job_id, error)] += 1
    operation.reasons = dict(reasons)
    operation.changed += len(changes.changed)
    operation.skipped += len(ids) - len(changes.changed)
    return changes.changed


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


def _with_protected_children(
    caller: Caller, name: str, ids: list[str]
) -> Iterator[tuple[str, QueueError]]:
    queue = get_queue(name)
    for job_id in queue.run(parents_among(queue, ids)):
        try:
            require_descendants(caller, name, job_id)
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
