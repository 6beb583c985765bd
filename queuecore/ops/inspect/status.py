"""How a queue stands: counts, limits, and what holds it back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from queuecore.errors import QueueError
from queuecore.model.groups import NO_LIMITS, GroupLimits, parse_settings
from queuecore.model.integers import MAX_SAFE, stored_number
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.model.queue_settings import (
    NO_SETTINGS,
    RateLimit,
    Retention,
    parse_bands,
    parse_rate_limit,
    parse_retention,
    settings_version,
)
from queuecore.model.states import STATES
from queuecore.model.times import duration_of, from_ms
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Request, Steps, command, pairs

STATUS = Script("status")
# Redis runs a pipeline's commands without a break, so a long one would block it too.
SLICE_QUEUES = 100
_NOT_SETTINGS = {"opts.maxLenEvents", "version", "paused"}


@dataclass(slots=True)
class QueueStatus:
    """A queue's counts and settings, and what holds it back, at the moment `now`."""

    name: str
    counts: dict[str, int]
    paused: bool
    oldest_ready_at: datetime | None
    now: datetime
    version: str | None
    schedulers: int
    # Among the 1,000 oldest active jobs.
    expired_leases: int
    completed_total: int
    failed_total: int
    problem: str | None
    # Jobs have been ready for over ten seconds, and in that time none has started or ended.
    standstill: bool = False
    # A job has started during the present hold, as it does on BullMQ's older workers.
    hold_ignored: bool = False
    # The queue is classic Bull's. Nothing may change it, and only its counts can be trusted.
    classic: bool = False
    # The rest of a window that a BullMQ worker's own limiter has opened. Its maximum is not stored.
    worker_limiter_for: timedelta | None = None
    concurrency: int | None = None
    rate_limit: RateLimit | None = None
    rate_limited_for: timedelta | None = None
    default_priority: int | None = None
    bands: list[str] = field(default_factory=list)
    retention: dict[str, Retention] = field(default_factory=dict)
    # The most unfinished jobs that an add may leave it with.
    max_size: int | None = None
    groups: int = 0
    # Groups whose ready jobs may not start now, and ordered ones whose head has failed.
    held_groups: int = 0
    blocked_groups: int = 0
    group_limits: GroupLimits = NO_LIMITS  # The default for every group.
    paused_job_names: dict[str, datetime] = field(default_factory=dict)
    # Give it to a setter as `version`, and a change to that setting since is a Conflict.
    settings_version: str = NO_SETTINGS
    # Cancelled jobs that count towards `concurrency` until their handlers have stopped.
    stopping: int = 0

    @property
    def is_maxed(self) -> bool:
        """Whether the global concurrency is reached."""
        running = self.counts["active"] + self.stopping
        return self.concurrency is not None and running >= self.concurrency


def _parse(name: str, reply: list[Any]) -> QueueStatus:
    now, oldest, expired, schedulers, used, rest, completed, failed = reply[8:16]
    standstill, hold_ignored, classic, broken, flat, groups, stopping = reply[16:]
    meta = pairs(flat)
    found = QueueStatus(
        name,
        counts=dict(zip(STATES, reply, strict=False)),
        paused="paused" in meta,
        oldest_ready_at=None if oldest is None else from_ms(oldest),
        now=from_ms(now),
        version=meta.get("version"),
        schedulers=schedulers,
        expired_leases=expired,
        completed_total=(completed and stored_number(completed)) or 0,
        failed_total=(failed and stored_number(failed)) or 0,
        problem=broken and f"The queue's key '{broken}' is of the wrong type in Redis.",
        standstill=bool(standstill),
        hold_ignored=bool(hold_ignored),
        classic=bool(classic),
    )
    # Most queues have no settings, and an overview reads hundreds of them.
    if used or not _NOT_SETTINGS.issuperset(meta):
        found.concurrency = stored_number(meta.get("concurrency"))
        found.stopping = stopping
        found.rate_limit = limit = parse_rate_limit(meta.get("max"), meta.get("duration"))
        if (rest or 0) > 0:
            if (stored_number(used) or 0) >= (limit.max if limit else MAX_SAFE):
                found.rate_limited_for = duration_of(rest)
            elif "max" not in meta:
                found.worker_limiter_for = duration_of(rest)
        found.default_priority = stored_number(meta.get("ext.defaultPriority"))
        found.bands = [band for band, _ in parse_bands(meta.get("ext.bands"))]
        found.retention = parse_retention(meta)
        found.max_size = stored_number(meta.get("ext.maxSize"))
        found.settings_version = settings_version(meta)
    if groups:
        found.groups, found.held_groups, found.blocked_groups = groups
        found.group_limits, found.paused_job_names = parse_settings(meta["ext.groups"])
    return found


def status(queue: QueueRef) -> Steps[QueueStatus]:
    """A queue that does not exist yet is empty."""
    return _parse(queue.name, (yield from STATUS(queue, "always")))


def in_slices(names: Sequence[str]) -> list[Sequence[str]]:
    """As few as there can be, and of even lengths."""
    count = -(-len(names) // SLICE_QUEUES)
    return [names[n * len(names) // count : (n + 1) * len(names) // count] for n in range(count)]


def for_each_queue(
    keyspace: Keyspace, names: Iterable[str], script: Script, *arguments: Any
) -> Steps[dict[QueueRef, Any]]:
    """A short script's replies. A queue with none, or that refuses it, is left out."""
    found = {}
    for some in in_slices(list(names)):
        part = [*map(keyspace.ref, some)]
        calls = [script.command(queue, *arguments) for queue in part]
        replies = yield Request(calls, [queue.base for queue in part], keep_errors=True)
        if all(isinstance(reply, QueueError) for reply in replies):
            raise replies[0]
        for queue, reply in zip(part, replies, strict=True):
            if reply and not isinstance(reply, QueueError):
                found[queue] = reply
    return found


def queue_statuses(keyspace: Keyspace, names: Iterable[str]) -> Steps[dict[str, QueueStatus]]:
    """Queues that do not exist, or that the Redis user may not read, are left out."""
    replies = yield from for_each_queue(keyspace, names, STATUS)
    return {queue.name: _parse(queue.name, reply) for queue, reply in replies.items()}


def counts(queue: QueueRef) -> Steps[dict[str, int]]:
    """Jobs in each state. A paused queue's jobs count as waiting."""
    return (yield from status(queue)).counts


def exists(queue: QueueRef) -> Steps[bool]:
    return bool((yield from command(queue, "EXISTS", queue.meta, queue.key("id"))))


def is_paused(queue: QueueRef) -> Steps[bool]:
    return bool((yield from command(queue, "HEXISTS", queue.meta, "paused")))


def is_maxed(queue: QueueRef) -> Steps[bool]:
    """Whether the global concurrency is reached."""
    return (yield from status(queue)).is_maxed


def get_version(queue: QueueRef) -> Steps[str | None]:
    """The client that created the queue or, for BullMQ's, last connected: "bullmq:6.9.0"."""
    version: str | None = yield from command(queue, "HGET", queue.meta, "version")
    return version
