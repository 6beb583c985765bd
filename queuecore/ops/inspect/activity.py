"""What a queue did over time, worked out by reading alone.

No one source suffices. The events stream is exact but short. The finished sets reach far back,
but retention thins them. The counters miss nothing of our workers, but BullMQ's keep them only
on request. What none of them can tell is None, never zero.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from queuecore.model.histogram import Histogram
from queuecore.model.keys import QueueRef
from queuecore.ops.inspect.recent_events import Event, Stream, read_newest, read_stream
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

_COUNTS = Script("finished_counts")
_TIMES = Script("finished_times")

_OUTCOMES = ("completed", "failed")
_JOBS_PER_SPAN = 100
_SPANS_PER_CALL = 8
_MAX_UNDER_WAY = 300
# Over a longer time, a counter's rise no longer says in which minute the jobs finished.
_COUNTER_REACH_MS = 120_000


@dataclass(frozen=True)
class Mark:
    """Where one look at a queue ended and the next begins. Plain values, fit for JSON."""

    events_added: int
    totals: dict[str, int]
    # When each job last became ready or active, for jobs that may leave no hash to ask.
    under_way: dict[str, int]


@dataclass
class Span:
    start: int  # Unix ms.
    end: int
    counts: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(_OUTCOMES))
    waits: Histogram = field(default_factory=Histogram)
    runs: Histogram = field(default_factory=Histogram)


def observe(
    queue: QueueRef, edges: Sequence[int], totals: dict[str, int], mark: Mark | None
) -> Steps[tuple[list[Span], Mark]]:
    """The activity between the edges, which run from the last look (`mark`), if any, to now.

    `totals` are the counters by outcome. One span may be split where the events begin.
    """
    stream = yield from read_stream(queue)
    new = stream.added - mark.events_added if mark else -1
    events = yield from read_newest(queue, stream, new if new >= 0 else stream.length)
    # What has happened since the last edge belongs to the next look, and perhaps the next minute.
    if late := sum(event.time >= edges[-1] for event in events):
        events, new = events[:-late], new - late
        stream = stream._replace(added=stream.added - late)
    unbroken = stream.added > 0 and len(events) == new
    if unbroken:
        events_from = edges[0]
    else:
        events_from = _events_begin(events, stream, edges)
        events = [event for event in events if event.time >= events_from]

    spans = [Span(*ends) for ends in pairwise(sorted({*edges, events_from}))]
    before = [span for span in spans if span.start < events_from]
    under_way = dict(mark.under_way) if mark and unbroken else {}
    paired = _count_events(spans[len(before) :], events, under_way)
    if events or before:
        kept = yield from _count_kept(queue, spans, before, is_first_look=mark is None)
        if mark and before and edges[-1] - edges[0] <= _COUNTER_REACH_MS:
            _count_rises(spans, before, {o: totals[o] - mark.totals[o] for o in _OUTCOMES})
        yield from _measure(queue, spans, kept, paired)
    return spans, Mark(stream.added, totals, dict(list(under_way.items())[-_MAX_UNDER_WAY:]))


def _events_begin(events: list[Event], stream: Stream, edges: Sequence[int]) -> int:
    """The time from which these events are all that there were."""
    if not events:
        return edges[-1]
    if len(events) == stream.added:  # The queue's whole life, so it was idle until then.
        return edges[min(max(bisect_right(edges, events[0].time), 1), len(edges) - 1) - 1]
    # Others of the oldest event's millisecond may have been trimmed.
    return min(max(events[0].time + 1, edges[0]), edges[-1])


# By a span's start: its waits and runs, with None for a job whose earlier event was not seen.
_Paired = dict[int, tuple[list[int | None], list[int | None]]]


def _count_events(spans: list[Span], events: list[Event], under_way: dict[str, int]) -> _Paired:
    paired: _Paired = {span.start: ([], []) for span in spans}
    starts = list(paired)
    for span in spans:
        span.counts = dict.fromkeys(_OUTCOMES, 0)
    for time, name, job_id, _ in events if spans else ():
        if name not in ("waiting", "active", "delayed", "removed", *_OUTCOMES):
            continue
        span = spans[max(bisect_right(starts, time) - 1, 0)]
        since = under_way.pop(job_id, None)
        duration = None if since is None else time - since
        if name in ("waiting", "active"):
            under_way[job_id] = time
        if name == "active":
            paired[span.start][0].append(duration)
        elif name in _OUTCOMES:
            paired[span.start][1].append(duration)
            span.counts[name] = (span.counts[name] or 0) + 1
    return paired


def _count_kept(
    queue: QueueRef, spans: list[Span], before: list[Span], is_first_look: bool
) -> Steps[dict[str, list[int]]]:
    """Fill the spans from before the events with what the finished sets can vouch for."""
    intact, *sets = yield from _COUNTS(queue, *(span.start for span in spans), spans[-1].end)
    first_finish = min((oldest for oldest, _, _ in sets if oldest), default=spans[-1].end)
    for outcome, (oldest, newest, counts) in zip(_OUTCOMES, sets, strict=True):
        for span, count in zip(before, counts, strict=False):
            if intact:  # Before its first finish, the queue may not have existed.
                known = span.end > first_finish or not is_first_look
            else:  # Retention takes the oldest first, so a set is whole from its oldest job on.
                known = oldest <= span.start <= newest
            span.counts[outcome] = count if known else None
    return {outcome: counts for outcome, (_, _, counts) in zip(_OUTCOMES, sets, strict=True)}


def _count_rises(spans: list[Span], before: list[Span], rises: dict[str, int]) -> None:
    """Share out what the counters saw beyond the events, unless the sets account for it."""
    if not any(rises.values()) or min(rises.values()) < 0:
        return  # No worker keeps them, or they were reset.
    length = before[-1].end - before[0].start
    for outcome, rise in rises.items():
        rest = max(rise - sum(span.counts[outcome] or 0 for span in spans[len(before) :]), 0)
        known = [count for span in before if (count := span.counts[outcome]) is not None]
        if len(known) < len(before) or sum(known) < 0.95 * rest:
            for span in before:
                span.counts[outcome] = max(rest, sum(known)) * (span.end - span.start) / length


def _measure(
    queue: QueueRef, spans: list[Span], kept: dict[str, list[int]], paired: _Paired
) -> Steps[None]:
    """Wait and run times: from the events if they tell nearly all, else from the kept jobs."""
    asked: list[tuple[Span, str, int]] = []
    for index, span in enumerate(spans):
        waits, runs = map(_nearly_all, paired.get(span.start, ([], [])))
        counts = {outcome: kept[outcome][index] for outcome in _OUTCOMES}
        finished = sum(count or 0 for count in span.counts.values())
        # Where only the failures are kept, they do not speak for the rest.
        if waits and runs or 2 * counts["completed"] < min(finished - counts["failed"], 40):
            span.waits.add(waits)
            span.runs.add(runs)
        else:
            asked += [(span, outcome, count) for outcome, count in counts.items() if count]
    for first in range(0, len(asked), _SPANS_PER_CALL):
        batch = asked[first : first + _SPANS_PER_CALL]
        ranges = [item for span, outcome, _ in batch for item in (outcome, span.start, span.end)]
        replies = yield from _TIMES(queue, _JOBS_PER_SPAN, *ranges)
        for (span, outcome, count), (waits, runs, picked) in zip(batch, replies, strict=True):
            weight = max(round((span.counts[outcome] or count) / max(picked, 1)), 1)
            span.waits.add(waits, weight)
            span.runs.add(runs, weight)


def _nearly_all(durations: list[int | None]) -> list[int]:
    """Those that went unpaired are the longest, so without them the percentiles would flatter."""
    known = [duration for duration in durations if duration is not None]
    return known if len(known) >= 0.97 * len(durations) else []
