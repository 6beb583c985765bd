"""Charts, drawn from the stored samples. Redis is not asked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from queuecore.errors import InvalidInput
from queuecore.model.times import from_ms, local_ms
from queuedeck.auth.access import Caller, Permission
from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.charts.points import (
    OVERALL,
    PERIODS,
    Drain,
    Period,
    Point,
    add_up,
    estimate_drain,
    per_minute,
    point_of,
)
from queuedeck.services.queries.scope import open_queue, require_first_scan, visible_queues
from queuedeck.sql import storable

__all__ = ["PERIODS", "Chart", "Drain", "Point", "Spark", "chart", "sparklines"]

SPARK = Period(60, 30)
STALE_MS = 150_000  # An idle queue is sampled once a minute.


@dataclass(frozen=True)
class Chart:
    period: str
    step: timedelta
    points: list[Point]
    backlog: int | None
    drain: Drain
    sampled_at: datetime | None


@dataclass(frozen=True)
class Spark:
    completed: list[float | None]
    failed: list[float | None]
    drain: Drain


def chart(caller: Caller, queue: str | None = None, period: str = "hour") -> Chart:
    """One queue's activity, or that of all which the caller may see."""
    caller.require(Permission.VIEW, queue)
    span = period_named(period)
    if queue is not None:
        open_queue(caller, queue)
    marks = _marks(visible_queues(caller) if queue is None else [queue])
    if queue is None and not marks:
        require_first_scan()
    sampled = {mark.queue: mark.time for mark in marks}
    latest = max(sampled.values(), default=0)
    now = _now(latest)
    starts = span.starts(now)
    rows = Sample.objects.filter(step=starts.step, start__gte=starts.start)

    if queue is not None or not caller.is_limited:
        own = rows.filter(queue=OVERALL if queue is None else storable(queue))
        samples = {sample.start: sample for sample in own}
    else:
        buckets = defaultdict(list)
        for sample in rows.filter(queue__in=sampled):
            buckets[sample.start].append(sample)
        samples = {start: add_up(bucket, sampled) for start, bucket in buckets.items()}

    histories = [mark.backlogs for mark in marks if mark.time > now - STALE_MS]
    return Chart(
        period,
        timedelta(seconds=starts.step),
        [point_of(start, samples.get(start), latest) for start in starts],
        sum(history[-1][1] for history in histories) if histories else None,
        estimate_drain(histories),
        from_ms(latest) if latest else None,
    )


def period_named(name: str) -> Period:
    if name not in PERIODS:
        raise InvalidInput(f"period must be one of {', '.join(PERIODS)}.")
    return PERIODS[name]


def sparklines(caller: Caller, queues: Sequence[str]) -> dict[str, Spark]:
    """The last half hour of each of these queues that the caller may see."""
    caller.require(Permission.VIEW)
    names = {storable(queue): queue for queue in queues if caller.sees(queue)}
    marks = {mark.queue: mark for mark in _marks(names.values())}
    now = _now(max((mark.time for mark in marks.values()), default=0))
    starts = SPARK.starts(now)
    sparks = {}
    for name in names:
        fresh = name in marks and marks[name].time > now - STALE_MS
        drain = estimate_drain([marks[name].backlogs] if fresh else [])
        sparks[name] = Spark([None] * len(starts), [None] * len(starts), drain)
    rows = Sample.objects.filter(
        queue__in=marks, step=SPARK.step, start__range=(starts[0], starts[-1])
    ).values_list("queue", "start", "completed", "completed_ms", "failed", "failed_ms")
    for name, start, completed, completed_ms, failed, failed_ms in rows:
        index, sampled = starts.index(start), marks[name].time
        sparks[name].completed[index] = per_minute(completed, completed_ms, start, sampled)
        sparks[name].failed[index] = per_minute(failed, failed_ms, start, sampled)
    return {names[name]: spark for name, spark in sparks.items()}


def _marks(queues: Iterable[str]) -> list[SampleMark]:
    return list(SampleMark.objects.filter(queue__in=map(storable, queues)).defer("mark"))


def _now(latest_sample_ms: int) -> int:
    """Samples bear Redis's time, which may be ahead of this machine's."""
    return max(latest_sample_ms, local_ms())
