"""Leases on running jobs: renewing, listing, and taking back those that have run out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import Any

from queuecore.errors import QueueError, RedisFull
from queuecore.model.integers import whole
from queuecore.model.job import Job
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.model.names import check_job_id, check_list
from queuecore.model.times import from_ms
from queuecore.ops.inspect.status import for_each_queue
from queuecore.ops.schedulers.running import keep_schedule_going
from queuecore.transport.pipelining import call_each
from queuecore.transport.scripts import Change, Script
from queuecore.transport.steps import Steps, command, pairs

RENEW = Script("renew")
HELD = Script("held")
RETAKE = Script("retake")
LEASES = Script("leases")
RECOVER = Change("recover")
SLICE_JOBS = 2000
RETAKE_JOBS = 100  # Each may search the list of active jobs.
LONG_ACTIVE_LIST = 1000
FEW_JOBS = 25
_FIELDS = ("name", "pb", "processedOn", "ats", "stc")


@dataclass(frozen=True, slots=True)
class Lease:
    """A worker's hold on a running job."""

    queue: str
    job_id: str
    name: str
    worker: str | None
    started_at: datetime | None
    expires_at: datetime | None
    expired: bool
    attempts_started: int
    stalls: int


@dataclass(slots=True)
class Recovery:
    """The ids of the abandoned jobs that were put back in line, and of those that failed."""

    requeued: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def renew_leases(
    queue: QueueRef, leases: Sequence[tuple[str, str]], lease_ms: int | None
) -> Steps[dict[str, str]]:
    """Renews (id, token) pairs, or with None only checks them.

    Returns those that are no longer held, each with "cancelled" or "lost".
    """
    (gone,) = yield from renew_many([(queue, leases)], lease_ms)
    if isinstance(gone, QueueError):
        raise gone
    return gone


def renew_many(
    held: Sequence[tuple[QueueRef, Sequence[tuple[str, str]]]], lease_ms: int | None
) -> Steps[list[dict[str, str] | QueueError]]:
    """As `renew_leases` for several queues, each with its answer or its error."""
    calls, owners = [], []
    for index, (queue, leases) in enumerate(held):
        for start in range(0, len(leases), SLICE_JOBS):
            part = chain.from_iterable(leases[start : start + SLICE_JOBS])
            calls.append((queue, RENEW.command(queue, lease_ms or "", *part)))
            owners.append(index)
    answers: list[dict[str, str] | QueueError] = [{} for _ in held]
    for index, reply in zip(owners, (yield from call_each(calls)), strict=True):
        if isinstance(reply, QueueError):
            answers[index] = reply
        elif isinstance(gone := answers[index], dict):
            gone |= pairs(reply)
    return answers


def retake_leases(queue: QueueRef, jobs: Sequence[Job], lease_ms: int) -> Steps[set[str]]:
    """After an outage. Returns the ids of the jobs whose lease is held again, or still."""
    held: set[str] = set()
    for start in range(0, len(jobs), RETAKE_JOBS):
        part = jobs[start : start + RETAKE_JOBS]
        claims = ((job.id, job.token, job.attempts_started, job.stalls) for job in part)
        held.update((yield from RETAKE(queue, lease_ms, *chain.from_iterable(claims))))
    return held


def find_leases(
    queues: Iterable[QueueRef], token_prefix: str
) -> Steps[list[tuple[QueueRef, list[tuple[str, str]]]]]:
    """A worker's leases, where only its tokens are known. A queue that fails is left out."""
    found: dict[QueueRef, dict[str, str]] = {}
    pending, start = list(queues), 0
    while pending:
        calls = [(one, HELD.command(one, token_prefix, start, SLICE_JOBS)) for one in pending]
        replies, pending = (yield from call_each(calls)), []
        for (queue, _), reply in zip(calls, replies, strict=True):
            has_more, leases = (0, []) if isinstance(reply, QueueError) else reply
            pending += [queue] * has_more
            if leases:
                found.setdefault(queue, {}).update(pairs(leases))
        start += SLICE_JOBS // 2  # Overlapping: ids move up the list as newer jobs finish.
    return [(queue, list(leases.items())) for queue, leases in found.items()]


def _slices(queue: QueueRef, *fields: str) -> Steps[list[Any]]:
    """The script's replies for all the active jobs."""
    replies: list[Any] = []
    while not replies or len(replies[-1][1]) == SLICE_JOBS:
        replies.append((yield from LEASES(queue, len(replies) * SLICE_JOBS, SLICE_JOBS, *fields)))
    return replies


def _leases(queue: QueueRef, replies: list[Any]) -> list[Lease]:
    found = {}
    for now, rows in replies:
        for job_id, left, values in rows:
            fields = {name: v for name, v in zip(_FIELDS, values, strict=False) if v is not None}
            job = Job(queue.name, job_id, fields)
            found[job_id] = Lease(
                queue.name,
                job_id,
                job.name,
                job.worker,
                job.started_at,
                from_ms(now + left) if left >= 0 else None,
                left < 0,
                job.attempts_started,
                job.stalls,
            )
    return sorted(found.values(), key=lambda lease: lease.expired)[::-1]


def get_leases(queue: QueueRef, limit: int = 1000) -> Steps[list[Lease]]:
    """Expired leases first, then the jobs that have run longest."""
    limit = whole(limit, "limit", 1)
    return _leases(queue, (yield from _slices(queue, *_FIELDS)))[:limit]


def queue_leases(keyspace: Keyspace, names: Iterable[str]) -> Steps[dict[str, list[Lease]]]:
    """All the leases of many queues. Those with few running jobs share a round trip."""
    found = {}
    replies = yield from for_each_queue(keyspace, names, LEASES, 0, FEW_JOBS, *_FIELDS)
    for queue, reply in replies.items():
        whole_list = [reply] if len(reply[1]) < FEW_JOBS else (yield from _slices(queue, *_FIELDS))
        found[queue.name] = _leases(queue, whole_list)
    return found


def take_recovery_turn(queue: QueueRef, turn_ms: int = 1000) -> Steps[bool]:
    """Whether this worker should look for expired leases now.

    A look covers every active job, so if all workers looked, the cost would grow with their square.
    """
    active = yield from command(queue, "LLEN", queue.key("active"))
    if active <= LONG_ACTIVE_LIST:
        return bool(active)
    try:
        key = queue.key("ext:recovering")
        return bool((yield from command(queue, "SET", key, 1, "NX", "PX", turn_ms)))
    except RedisFull:
        return True


def recover(
    queue: QueueRef, ids: Iterable[str] | None = None, max_stalls: int = 3
) -> Steps[Recovery]:
    """Returns jobs whose lease has expired to the front of the line, without spending an attempt.

    A job that has been abandoned more than `max_stalls` times fails instead.
    """
    max_stalls = whole(max_stalls, "max_stalls")
    wanted = None if ids is None else set(map(check_job_id, check_list(ids, "ids")))
    left = {job_id: ms for _, rows in (yield from _slices(queue)) for job_id, ms, _ in rows}
    expired = [i for i, ms in left.items() if ms < 0 and (wanted is None or i in wanted)]
    for job_id in expired:
        if job_id.startswith("repeat:"):  # Its worker may have died before it made the next run.
            yield from keep_schedule_going(queue, job_id)
    # Each removal searches the list, so a long one allows fewer in a call.
    size = max(1, min(500, 400_000 // (len(left) - len(expired) + 1)))
    recovery = Recovery()
    for start in range(0, len(expired), size):
        requeued, failed = yield from RECOVER(queue, max_stalls, *expired[start : start + size])
        recovery.requeued += requeued
        recovery.failed += failed
    return recovery
