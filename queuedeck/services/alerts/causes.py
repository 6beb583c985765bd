"""Remembers the causes of failure that each queue has had, so as to know a new one."""

import hashlib
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Max, QuerySet

from queuecore.model.times import instant_ms
from queuecore.ops.inspect.score_ranges import failed_after
from queuecore.ops.inspect.search.fetching import whole_jobs
from queuedeck.connections import get_queue
from queuedeck.models.alerts import KnownCause
from queuedeck.services.alerts.snapshot import Snapshot
from queuedeck.services.queries.matching import MaskedJob
from queuedeck.services.queries.summaries import FAILED_CHILD
from queuedeck.sql import storable, upsert

NEW_FOR = timedelta(minutes=30)
KNOWN_FOR = timedelta(days=30)
# What one check reads at most. In a flood of failures, the newest are a sample of the rest.
MAX_QUEUE_JOBS = 100
MAX_JOBS = 500


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def new_causes(now: datetime) -> QuerySet[KnownCause]:
    recent = KnownCause.objects.filter(is_new=True, first_ms__gt=instant_ms(now - NEW_FOR))
    return recent.order_by("first_ms")


def read_so_far() -> dict[str, int]:
    """The time of each queue's last failure that was read, for `learn` to go on from."""
    return dict(KnownCause.objects.values_list("queue").annotate(Max("last_ms")))


def learn(snapshot: Snapshot, read_until: dict[str, int], watched_since: datetime) -> None:
    """Reads the failures since `read_until`, and moves that on."""
    failing = (name for name, view in snapshot.queues.items() if view.counts["failed"])
    times = {name: read_until.get(name, 0) for name in failing}
    found = dict(snapshot.look_into(failed_after, times, MAX_QUEUE_JOBS))
    budget = MAX_JOBS
    for name in sorted(found, key=times.__getitem__):  # So that each queue gets its turn.
        causes = list(_causes(snapshot, name, found[name], instant_ms(watched_since)))
        upsert(KnownCause, causes, ["fingerprint"], ["last_ms"])
        read_until[name] = max((cause.last_ms for cause in causes), default=times[name])
        if (budget := budget - len(found[name])) <= 0:
            break


def forget_old(now: datetime) -> None:
    KnownCause.objects.filter(last_ms__lt=instant_ms(now - KNOWN_FOR)).delete()


def _causes(snapshot: Snapshot, queue: str, ids: list[str], since_ms: int) -> Iterator[KnownCause]:
    times: dict[str, list[int]] = {}
    texts = {}
    for _, job in whole_jobs(get_queue(queue), ids, "failed"):
        if job and job.state == "failed" and job.finished_at:
            cause = MaskedJob(snapshot.caller, queue, job).cause()
            # A worker's clock may be ahead, and must not carry the reading past other failures.
            times.setdefault(cause.key, []).append(instant_ms(min(job.finished_at, snapshot.now)))
            texts[cause.key] = ": ".join(filter(None, [cause.type, cause.message]))
    for key, failed_ms in times.items():
        yield KnownCause(
            fingerprint=fingerprint(queue, key),
            queue=queue,
            key=key,
            # The child may be in a queue that the alert's reader does not see.
            text=storable(FAILED_CHILD.sub("a child failed", texts[key]), 500),
            is_new=min(failed_ms) >= since_ms,
            first_ms=min(failed_ms),
            last_ms=max(failed_ms),
        )
