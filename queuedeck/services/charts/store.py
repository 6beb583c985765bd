"""Adds observed spans to the stored samples, and keeps their number bounded."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from queuecore.model.histogram import Histogram
from queuecore.ops.inspect.activity import Mark, Span
from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.charts.points import OVERALL, PERIODS, Figures, add_up
from queuedeck.sql import atomic, upsert

DRAIN_WINDOW_MS = 300_000
_VALUES = [
    "completed",
    "completed_ms",
    "failed",
    "failed_ms",
    "backlog",
    "waits",
    "runs",
    "partial",
]

Bucket = tuple[int, int]  # Step and start.


class Look(NamedTuple):
    """What one look at a queue found."""

    queue: str
    time: int
    spans: list[Span]
    mark: Mark
    backlog: int
    earlier_backlogs: list[list[int]]


def record(looks: Sequence[Look]) -> set[Bucket]:
    """Store the looks with their marks, or neither, so that nothing is counted twice."""
    spans: dict[tuple[str, int, int], list[Span]] = defaultdict(list)
    backlogs = {}
    for look in looks:
        for period in PERIODS.values():
            oldest = period.starts(look.time).start * 1000
            for span in look.spans:
                if span.start >= oldest:
                    spans[look.queue, period.step, period.start_of(span.start)].append(span)
            backlogs[look.queue, period.step, period.start_of(look.time)] = look.backlog

    keys = spans.keys() | backlogs.keys()
    telling = backlogs.keys() | {key for key, own in spans.items() if any(map(_tells, own))}
    with atomic():
        upsert(SampleMark, map(_mark_row, looks), ["queue"], ["time", "mark", "backlogs"])
        stored = Sample.objects.filter(
            queue__in=[look.queue for look in looks],
            step__in=[period.step for period in PERIODS.values()],
            start__in={start for _, _, start in keys},
        )
        samples = {(row.queue, row.step, row.start): row for row in stored}
        keys = telling | (keys & samples.keys())
        for key in keys:
            sample = samples.setdefault(key, Sample(queue=key[0], step=key[1], start=key[2]))
            sample.backlog = backlogs.get(key, sample.backlog)
            for span in spans.get(key, ()):
                _add_span(sample, span)
        _save([samples[key] for key in keys])
    return {(step, start) for _, step, start in keys}


def sum_up(buckets: set[Bucket]) -> None:
    """Renew the rows for all queues together, which spare a page from reading each queue's."""
    sampled = dict(SampleMark.objects.values_list("queue", "time"))
    rows = Sample.objects.exclude(queue=OVERALL).values_list(*Figures._fields)
    groups = ([*map(Figures._make, rows.filter(step=step, start=start))] for step, start in buckets)
    _save([add_up(samples, sampled) for samples in groups if samples])


def prune(now_ms: int) -> None:
    for period in PERIODS.values():
        Sample.objects.filter(step=period.step, start__lt=period.starts(now_ms).start).delete()
    SampleMark.objects.filter(time__lt=PERIODS["week"].starts(now_ms).start * 1000).delete()


def _tells(span: Span) -> bool:
    return any(count is not None for count in span.counts.values()) or bool(str(span.runs))


def _add_span(sample: Sample, span: Span) -> None:
    # Unknown time after known time: see _known_minutes in points.py.
    sample.partial |= any(
        count is None and getattr(sample, f"{outcome}_ms") for outcome, count in span.counts.items()
    )
    if (completed := span.counts["completed"]) is not None:
        sample.completed = (sample.completed or 0) + completed
        sample.completed_ms += span.end - span.start
    if (failed := span.counts["failed"]) is not None:
        sample.failed = (sample.failed or 0) + failed
        sample.failed_ms += span.end - span.start
    waits, runs = Histogram(sample.waits), Histogram(sample.runs)
    waits.merge(span.waits)
    runs.merge(span.runs)
    sample.waits, sample.runs = str(waits), str(runs)


def _save(samples: list[Sample]) -> None:
    for sample in samples:
        sample.pk = None  # The row is found by its bucket.
    upsert(Sample, samples, ["queue", "step", "start"], _VALUES)


def _mark_row(look: Look) -> SampleMark:
    recent = [pair for pair in look.earlier_backlogs if pair[0] > look.time - DRAIN_WINDOW_MS]
    return SampleMark(
        queue=look.queue,
        time=look.time,
        mark=json.dumps(asdict(look.mark)),
        backlogs=[*recent, [look.time, look.backlog]],
    )
