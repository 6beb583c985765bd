"""Leases on running jobs: renewing, listing, and taking back those that have run out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from queuecore.base import QueueRef
from queuecore.errors import RedisFull
from queuecore.integers import whole
from queuecore.names import check_job_id, check_list
from queuecore.reading import read_jobs
from queuecore.schedulers import keep_schedule_going
from queuecore.scripts import Change, Script
from queuecore.steps import Steps, command, pairs

RENEW = Script("renew")
LEASES = Script("leases")
RECOVER = Change("recover")
SLICE_JOBS = 2000
LONG_ACTIVE_LIST = 1000


@dataclass(frozen=True, slots=True)
class Lease:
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
    requeued: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def renew_leases(
    queue: QueueRef, leases: Sequence[tuple[str, str]], lease_ms: int | None
) -> Steps[dict[str, str]]:
    """Renews (id, token) pairs, or with None only checks them.

    Returns those that are no longer held, each with "cancelled" or "lost".
    """
    gone: dict[str, str] = {}
    for start in range(0, len(leases), SLICE_JOBS):
        part = chain.from_iterable(leases[start : start + SLICE_JOBS])
        gone |= pairs((yield from RENEW(queue, lease_ms or "", *part)))
    return gone


def _time_left(queue: QueueRef) -> Steps[dict[str, int]]:
    """Ms left on each active job's lease, negative once it has expired. Newest claim first."""
    left: dict[str, int] = {}
    start = 0
    while True:
        _, flat = yield from LEASES(queue, start, SLICE_JOBS)
        left |= pairs(flat)
        start += SLICE_JOBS
        if len(flat) < 2 * SLICE_JOBS:
            return left


def get_leases(queue: QueueRef, limit: int = 1000) -> Steps[list[Lease]]:
    """Expired leases first, then the jobs that have run longest."""
    limit = whole(limit, "limit", 1)
    left = yield from _time_left(queue)
    ids = sorted(left, key=lambda job_id: left[job_id] < 0)[::-1][:limit]
    return [
        Lease(
            queue.name,
            job.id,
            job.name,
            job.worker,
            job.started_at,
            job.lease_expires_at,
            job.lease_expires_at is None,
            job.attempts_started,
            job.stalls,
        )
        for job in (yield from read_jobs(queue, ids, 4096, "active"))
        if job and job.state == "active"
    ]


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
    left = yield from _time_left(queue)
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
