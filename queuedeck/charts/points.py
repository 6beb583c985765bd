"""The periods that charts show, and the way from stored samples to points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from queuecore.histogram import Histogram
from queuedeck.models.samples import Sample

OVERALL = ""  # In the place of a queue's name.
MINUTE_MS = 60_000


class Period(NamedTuple):
    step: int  # Seconds.
    buckets: int

    def start_of(self, time_ms: int) -> int:
        return time_ms // 1000 // self.step * self.step

    def starts(self, now_ms: int) -> range:
        """The buckets on show, the open one last."""
        last = self.start_of(now_ms)
        return range(last - (self.buckets - 1) * self.step, last + 1, self.step)


PERIODS = {"hour": Period(60, 60), "day": Period(900, 96), "week": Period(7200, 84)}


@dataclass(frozen=True)
class Point:
    """One bucket. None is a gap."""

    time: datetime
    completed: float | None = None  # Per minute.
    failed: float | None = None
    backlog: int | None = None
    wait_p50: float | None = None  # In ms.
    wait_p95: float | None = None
    run_p50: float | None = None
    run_p95: float | None = None
    partial: bool = False  # It is still open, or part of its time or of its queues is unknown.


@dataclass(frozen=True)
class Drain:
    trend: Literal["empty", "draining", "steady", "growing", "unknown"]
    seconds: int | None = None


def per_minute(count: float | None, known_ms: int, start: int, sampled_ms: int) -> float | None:
    """The rate over the time that is known.

    Less than a minute is never scaled up, so a minute that is mostly unknown is a gap.
    """
    if count is None or 2 * known_ms < min(sampled_ms - start * 1000, MINUTE_MS):
        return None
    return round(count * MINUTE_MS / max(known_ms, MINUTE_MS), 3)


def rates(sample: Sample, sampled_ms: int) -> tuple[float | None, float | None]:
    return (
        per_minute(sample.completed, sample.completed_ms, sample.start, sampled_ms),
        per_minute(sample.failed, sample.failed_ms, sample.start, sampled_ms),
    )


def point_of(start: int, sample: Sample | None, sampled_ms: int) -> Point:
    time = datetime.fromtimestamp(start, UTC)
    if sample is None:
        return Point(time)
    waits, runs = Histogram(sample.waits), Histogram(sample.runs)
    return Point(
        time,
        *rates(sample, sampled_ms),
        sample.backlog,
        waits.percentile(50),
        waits.percentile(95),
        runs.percentile(50),
        runs.percentile(95),
        sample.partial or sample.completed_ms < sample.step * 1000,
    )


def add_up(samples: Sequence[Sample], sampled: Mapping[str, int]) -> Sample:
    """Several queues' samples of one bucket as one. `sampled` has each queue's last look."""
    total = Sample(queue=OVERALL, step=samples[0].step, start=samples[0].start)
    waits, runs = Histogram(), Histogram()
    for sample in samples:
        completed, failed = rates(sample, sampled.get(sample.queue, 0))
        if completed is not None:
            total.completed = (total.completed or 0) + completed
        if failed is not None:
            total.failed = (total.failed or 0) + failed
        if sample.backlog is not None:
            total.backlog = (total.backlog or 0) + sample.backlog
        if sample.waits or sample.runs:
            waits.merge(Histogram(sample.waits))
            runs.merge(Histogram(sample.runs))
    # Stored as if known for the whole bucket, so that it reads back as the sum of the rates.
    total.completed_ms = total.failed_ms = total.step * 1000
    minutes = total.step / 60
    total.completed = None if total.completed is None else total.completed * minutes
    total.failed = None if total.failed is None else total.failed * minutes
    whole = sum(sample.completed_ms >= total.completed_ms for sample in samples)
    # A queue that was last seen before this bucket is gone, not unknown.
    total.partial = whole < sum(last >= total.start * 1000 for last in sampled.values())
    total.waits, total.runs = str(waits), str(runs)
    return total


def estimate_drain(histories: Sequence[Sequence[Sequence[int]]]) -> Drain:
    """From how the backlog has moved lately, so new arrivals are allowed for.

    Each history is one queue's [Unix ms, ready jobs], oldest first. Several queues have drained
    when the slowest has.
    """
    if not histories:
        return Drain("unknown")
    drains = [_drain_of(history) for history in histories]
    for trend in ("growing", "steady", "unknown"):
        if Drain(trend) in drains:
            return Drain(trend)
    return max(drains, key=lambda drain: drain.seconds or 0)


def _drain_of(history: Sequence[Sequence[int]]) -> Drain:
    now, backlog = history[-1]
    if backlog == 0:
        return Drain("empty", 0)
    if len(history) < 2:
        return Drain("unknown")
    # After a burst, what counts is the fall since its peak.
    peak_time, peak = max(history, key=lambda look: (look[1], look[0]))
    then, earlier = next(
        look for look in history if look[0] >= min(now - MINUTE_MS, history[-2][0])
    )
    if backlog < peak and (backlog < earlier or peak_time > then):
        ms_per_job = (now - peak_time) / (peak - backlog)
        return Drain("draining", math.ceil(backlog * ms_per_job / 1000))
    return Drain("growing" if backlog > earlier else "steady")
