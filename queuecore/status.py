"""How a queue stands: counts, limits, and what holds it back."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from queuecore.bands import parse_bands
from queuecore.base import QueueRef
from queuecore.errors import QueueError
from queuecore.integers import MAX_SAFE, stored_number
from queuecore.retention import Retention, parse_retention
from queuecore.scripts import Script
from queuecore.states import STATES
from queuecore.steps import Request, Steps, command
from queuecore.throttling import RateLimit, parse_rate_limit
from queuecore.times import duration_of, from_ms

if TYPE_CHECKING:
    from queuecore.connection import BaseConnection

STATUS = Script("status")
# Redis runs a pipeline's commands without a break, so a long one would block it too.
SLICE_QUEUES = 100


@dataclass(slots=True)
class QueueStatus:
    name: str
    counts: dict[str, int]
    paused: bool
    oldest_ready_at: datetime | None
    now: datetime
    concurrency: int | None
    rate_limit: RateLimit | None
    rate_limited_for: timedelta | None
    default_priority: int | None
    bands: list[str]
    retention: dict[str, Retention]
    version: str | None
    schedulers: int
    # Among the 1,000 oldest active jobs.
    expired_leases: int
    completed_total: int
    failed_total: int
    problem: str | None


def _parse(name: str, reply: str) -> QueueStatus:
    found: dict[str, Any] = json.loads(reply)
    meta: dict[str, str] = found["meta"] or {}
    rate_limit = parse_rate_limit(meta.get("max"), meta.get("duration"))
    used = stored_number(found.get("limiter")) or 0
    is_limited = used >= (rate_limit.max if rate_limit else MAX_SAFE) and found["limiter_ttl"] > 0
    broken = found.get("broken")
    return QueueStatus(
        name,
        counts=dict(zip(STATES, found["counts"], strict=True)),
        paused="paused" in meta,
        oldest_ready_at=from_ms(int(found["oldest"])) if found.get("oldest") else None,
        now=from_ms(int(found["now"])),
        concurrency=stored_number(meta.get("concurrency")),
        rate_limit=rate_limit,
        rate_limited_for=duration_of(found["limiter_ttl"]) if is_limited else None,
        default_priority=stored_number(meta.get("ext.defaultPriority")),
        bands=[band for band, _ in parse_bands(meta["ext.bands"])] if "ext.bands" in meta else [],
        retention=parse_retention(meta) if "ext.retention" in reply else {},
        version=meta.get("version"),
        schedulers=found["schedulers"],
        expired_leases=found["expired"],
        completed_total=stored_number(found.get("completed")) or 0,
        failed_total=stored_number(found.get("failed")) or 0,
        problem=broken and f"The queue's key '{broken}' is of the wrong type in Redis.",
    )


def status(queue: QueueRef) -> Steps[QueueStatus]:
    """A queue that does not exist yet is empty."""
    return _parse(queue.name, (yield from STATUS(queue, "always")))


def for_each_queue(
    connection: "BaseConnection", names: Iterable[str], script: Script, *arguments: Any
) -> Steps[dict[QueueRef, Any]]:
    """A short script's replies. A queue with none, or that refuses it, is left out."""
    queues = [connection.ref(name) for name in names]
    found = {}
    for start in range(0, len(queues), SLICE_QUEUES):
        part = queues[start : start + SLICE_QUEUES]
        calls = [script.command(queue, *arguments) for queue in part]
        replies = yield Request(calls, [queue.base for queue in part], keep_errors=True)
        if all(isinstance(reply, QueueError) for reply in replies):
            raise replies[0]
        for queue, reply in zip(part, replies, strict=True):
            if reply and not isinstance(reply, QueueError):
                found[queue] = reply
    return found


def queue_statuses(
    connection: "BaseConnection", names: Iterable[str]
) -> Steps[dict[str, QueueStatus]]:
    """Queues that do not exist, or that the Redis user may not read, are left out."""
    replies = yield from for_each_queue(connection, names, STATUS)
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
    now = yield from status(queue)
    return now.concurrency is not None and now.counts["active"] >= now.concurrency


def get_version(queue: QueueRef) -> Steps[str | None]:
    """The client that created the queue or, for BullMQ's, last connected: "bullmq:6.9.0"."""
    version: str | None = yield from command(queue, "HGET", queue.meta, "version")
    return version
