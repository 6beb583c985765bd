"""The periods that charts show, and the way from stored samples to points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from queuecore.model.histogram import Histogram
from queuecore.model.times import MINUTE_MS
from queuedeck.models.samples import Sample

OVERALL = ""  # In the place of a queue's name.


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


def edges_between(since_ms: int, now_ms: int) -> list[int]:
    """These two times, and the start of each bucket between. It reaches back a week at most."""
    since = max(since_ms, PERIODS["week"].starts(now_ms).start * 1000)
    starts = {
        start * 1000
        for period in PERIODS.values()
        for start in range(
            max(period.start_of(since), period.starts(now_ms).start),
            now_ms // 1000 + 1,
            period.step,
        )
    }
    return [since, *sorted(start for start in starts if since < start < now_ms), now_ms]


class Figures(NamedTuple):
    """The columns of a Sample. Thousands of these are read far more quickly than the model."""

    queue: str
    step: int
    start: int
    completed: float | None
    completed_ms: int
    failed: float | None
    failed_ms: int
    backlog: int | None
    waits: str
    runs: str
    partial: bool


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


def _known_minutes(known_ms: int, start: int, step: int, sampled_ms: int, has_gap: bool) -> range:
    """The minutes of a bucket into which its known time reaches, counted back from the last look.

    Empty if most of a minute is unknown, since that is a gap. If the known time `has_gap`, it may
    reach into any minute so far, and most of those must be known.
    """
    end = min(max(sampled_ms - start * 1000, known_ms), step * 1000)
    if 2 * known_ms < (end if has_gap else min(end, MINUTE_MS)):
        return range(0)
    first = 0 if has_gap else (end - known_ms) // MINUTE_MS
    return range(first, max(math.ceil(end / MINUTE_MS), 1))


def per_minute(
    count: float | None,
    known_ms: int,
    start: int,
    sampled_ms: int,
    step: int = 60,
    has_gap: bool = False,
) -> float | None:
    """A part of a minute counts as a whole one, so no rate is above that of the busiest minute."""
    minutes = _known_minutes(known_ms, start, step, sampled_ms, has_gap)
    return round(count / len(minutes), 3) if count is not None and minutes else None


def rates(sample: Sample, sampled_ms: int) -> tuple[float | None, float | None]:
    bucket = sample.start, sampled_ms, sample.step, sample.partial
    return (
        per_minute(sample.completed, sample.completed_ms, *bucket),
        per_minute(sample.failed, sample.failed_ms, *bucket),
    )


def _joint_count(
    samples: Sequence[Sample | Figures], sampled: Mapping[str, int], outcome: str
) -> float | None:
    """What the whole bucket would hold at the queues' joint rate.

    Their rates cannot be added: a queue that is new has its own from other minutes than the rest.
    """
    total, ranges = 0, set[range]()
    for sample in samples:
        count, known_ms = getattr(sample, outcome), getattr(sample, f"{outcome}_ms")
        last_look = sampled.get(sample.queue, 0)
        known = _known_minutes(known_ms, sample.start, sample.step, last_look, sample.partial)
        if count is not None and known:
            total += count
            ranges.add(known)
    minutes = set[int]().union(*ranges)
    return total / len(minutes) * samples[0].step / 60 if minutes else None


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


def add_up(samples: Sequence[Sample | Figures], sampled: Mapping[str, int]) -> Sample:
    """Several queues' samples of one bucket as one. `sampled` has each queue's last look."""
    total = Sample(queue=OVERALL, step=samples[0].step, start=samples[0].start)
    waits, runs = Histogram(), Histogram()
    for sample in samples:
        if sample.backlog is not None:
            total.backlog = (total.backlog or 0) + sample.backlog
        if sample.waits or sample.runs:
            waits.merge(Histogram(sample.waits))
            runs.merge(Histogram(sample.runs))
    # Stored as if known for the whole bucket, so that it reads back as the joint rate.
    total.completed_ms = total.failed_ms = total.step * 1000
    total.completed = _joint_count(samples, sampled, "completed")
    total.failed = _joint_count(samples, sampled, "failed")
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
