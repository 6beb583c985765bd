"""Why a queue's ready jobs are not starting. Every interface shows these in place of "Running"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from queuecore.errors import UnsupportedQueue
from queuecore.model.groups import Group
from queuecore.model.states import UNFINISHED
from queuecore.ops.consume.workers import WorkerInfo
from queuecore.ops.inspect.status import QueueStatus
from queuedeck.wording import counted, rough_duration


class Kind(NamedTuple):
    label: str
    tone: str  # "bad" and "warn" need an operator. "info" passes by itself.


KINDS = {
    "unsupported": Kind("Unsupported", "bad"),
    "paused": Kind("Paused", "warn"),
    "hold_ignored": Kind("Hold ignored", "bad"),
    "rate_limited": Kind("Rate limited", "info"),
    "at_concurrency": Kind("At its cap", "info"),
    "no_workers": Kind("No workers", "bad"),
    "workers_unwell": Kind("Workers unwell", "bad"),
    "workers_busy": Kind("Workers busy", "info"),
    "not_moving": Kind("Not moving", "bad"),
    "groups_blocked": Kind("Groups blocked", "bad"),
    "names_paused": Kind("Job names paused", "warn"),
    "groups_held": Kind("Groups held", "info"),
    "full": Kind("Full", "warn"),
}


@dataclass(frozen=True)
class Blocker:
    code: str  # One of KINDS.
    message: str

    @property
    def kind(self) -> Kind:
        return KINDS[self.code]


PAUSED = Blocker("paused", "It is paused.")
HOLD_IGNORED = Blocker(
    "hold_ignored",
    "Jobs have started during the hold. BullMQ's workers before 5.60 ignore one, "
    "so pause the queue instead.",
)
NO_WORKERS = Blocker("no_workers", "Jobs are waiting, but no worker is taking them.")
BUSY = "Its workers are all busy, so the ready jobs are waiting their turn."
NOT_MOVING = Blocker(
    "not_moving",
    "It is not moving: jobs are ready and workers are connected, but none is taking them. "
    "A worker may be stuck, or paused by its own code.",
)


def has_live_lease(status: QueueStatus) -> bool:
    return status.counts["active"] > status.expired_leases


def limited_for(status: QueueStatus) -> timedelta | None:
    """For how long a hold, the rate limit or a BullMQ worker's own limiter lets no job start."""
    # That limiter's maximum is not stored. It must have been reached if nothing runs.
    is_idle = status.oldest_ready_at and not status.counts["active"] and not status.paused
    return status.rate_limited_for or (status.worker_limiter_for if is_idle else None)


def find_blockers(
    status: QueueStatus, worker_count: int | None, worker_problem: str | None = None
) -> Iterator[Blocker]:
    """What the queue's own state explains. `worker_count` leaves out those that are unwell."""
    if status.classic:
        yield Blocker("unsupported", str(UnsupportedQueue.named(status.name)))
        return
    waits = status.counts["waiting"] or status.counts["prioritized"] or status.oldest_ready_at
    if status.paused:
        yield PAUSED
    elif status.hold_ignored:
        yield HOLD_IGNORED
    if rest := limited_for(status):
        by = "" if status.rate_limited_for else " by a BullMQ worker's own limiter"
        yield Blocker("rate_limited", f"It is rate limited{by} for another {rough_duration(rest)}.")
    if waits and status.concurrency and status.is_maxed:
        cap = f"It is at its concurrency cap of {status.concurrency:,}"
        if status.stopping:
            cap += f", with {counted(status.stopping, 'cancelled job')} still stopping"
        yield Blocker("at_concurrency", f"{cap}.")
    if worker_count == 0 and worker_problem:
        yield Blocker(
            "workers_unwell", f"None of its workers can work. One reports: {worker_problem}"
        )
    elif waits and worker_count == 0:
        yield NO_WORKERS


def find_partial_blockers(status: QueueStatus) -> Iterator[Blocker]:
    """What holds back only some jobs, or producers. By itself it explains no standstill."""
    if blocked := status.blocked_groups:
        groups = f"{counted(blocked, 'ordered group')} {'is' if blocked == 1 else 'are'}"
        yield Blocker("groups_blocked", f"{groups} blocked by a job that has failed.")
    if names := list(status.paused_job_names):
        named = ", ".join(f"“{name[:100]}”" for name in names[:3])
        more = f" and {len(names) - 3} more" if names[3:] else ""
        yield Blocker("names_paused", f"Jobs named {named}{more} are paused.")
    if (held := status.held_groups) > blocked:
        groups = f"{counted(held, 'group')} {'has' if held == 1 else 'have'} ready jobs"
        yield Blocker("groups_held", f"{groups} that wait for a limit, a pause or an earlier job.")
    if (maximum := status.max_size) and sum(
        status.counts[state] for state in UNFINISHED
    ) >= maximum:
        yield Blocker(
            "full", f"It has reached its maximum size of {maximum:,}, so new jobs are refused."
        )


def are_all_held(status: QueueStatus, largest: Sequence[Group]) -> bool:
    """Whether groups and paused names account for the ready jobs. `largest` are by backlog."""
    waiting = [group for group in largest if group.backlog]
    if not all(group.held_by for group in waiting):
        return False
    ready = status.counts["waiting"] + status.counts["prioritized"]
    is_all_counted = len(waiting) >= status.held_groups
    in_groups = sum(group.backlog for group in waiting) >= ready or not is_all_counted
    return in_groups or bool(status.paused_job_names)


def explain_standstill(status: QueueStatus, workers: Sequence[WorkerInfo]) -> Blocker:
    """For a queue at a standstill that nothing else explains: long jobs, or something wrong."""
    ours = [w for w in workers if w.controllable and w.state in ("running", "unwell")]
    # BullMQ's workers do not say how many slots they have.
    is_busy = bool(ours) or has_live_lease(status)
    if not is_busy or any(_has_free_slot(worker, status.name) for worker in ours):
        return NOT_MOVING
    if rest := status.worker_limiter_for:
        limiter = f"A BullMQ worker's own limiter may hold them for another {rough_duration(rest)}."
        return Blocker("workers_busy", f"{BUSY} {limiter}")
    return Blocker("workers_busy", BUSY)


def _has_free_slot(worker: WorkerInfo, queue: str) -> bool:
    (load,) = (load for load in worker.loads if load.queue == queue)
    cap, running = worker.max_concurrency, worker.running_in_all
    is_full = cap and (running is None or running >= cap)  # An older worker does not say.
    return load.can_work and load.running < load.concurrency and not is_full
