"""Carries the charts of idle queues forward, with a few statements for hundreds of them."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Case, F, Q, When
from django.db.models.functions import Coalesce

from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.charts.points import PERIODS, edges_between
from queuedeck.services.charts.store import Bucket
from queuedeck.sql import atomic

BATCH = 500


class Idle(NamedTuple):
    """A queue in which nothing has happened since `time`, the Unix ms of its mark."""

    time: int
    backlog: int
    is_known: bool  # False if it has no source that would show a finished job.


class _Moved(Exception):
    """A mark is no longer where it was."""


def extend(queues: Mapping[str, Idle], now: int) -> tuple[list[str], set[Bucket]]:
    """Stores that they were idle until `now`. Returns those that it did, and their buckets."""
    alike = defaultdict(list)
    for queue, idle in queues.items():
        alike[idle.time, idle.is_known].append(queue)
    done: list[str] = []
    touched: set[Bucket] = set()
    for (since, is_known), names in alike.items():
        lengths = _lengths(since, now)
        for first in range(0, len(names), BATCH):
            backlogs = {name: queues[name].backlog for name in names[first : first + BATCH]}
            try:
                _extend(backlogs, since, now, lengths, is_known)
            except _Moved:
                continue
            done += backlogs
            touched |= lengths.keys()
    return done, touched


def _lengths(since: int, now: int) -> dict[Bucket, int]:
    """How many of these ms fall into each bucket. The open ones are always there."""
    lengths = {(period.step, period.start_of(now)): 0 for period in PERIODS.values()}
    for start, end in pairwise(edges_between(since, now)):
        for period in PERIODS.values():
            if (bucket := period.start_of(start)) in period.starts(now):
                lengths[period.step, bucket] = lengths.get((period.step, bucket), 0) + end - start
    return lengths


def _extend(
    backlogs: dict[str, int], since: int, now: int, lengths: dict[Bucket, int], is_known: bool
) -> None:
    new = []
    with atomic():
        marks = SampleMark.objects.filter(queue__in=backlogs, time=since)
        if marks.update(time=now) != len(backlogs):
            raise _Moved
        for (step, start), ms in lengths.items():
            bucket = {"step": step, "start": start}
            if start * 1000 <= since:  # The last look made this row, with the same backlog.
                Sample.objects.filter(queue__in=backlogs, **bucket).update(**_more(ms, is_known))
                continue
            counts = {"completed": 0, "failed": 0, "completed_ms": ms, "failed_ms": ms}
            values = bucket | counts if is_known else bucket
            new += [
                Sample(queue=queue, backlog=backlog, **values)
                for queue, backlog in backlogs.items()
            ]
        Sample.objects.bulk_create(new, ignore_conflicts=True)


def _more(ms: int, is_known: bool) -> dict[str, Any]:
    if not is_known:
        was_known = Q(completed_ms__gt=0) | Q(failed_ms__gt=0)
        return {"partial": Case(When(was_known, then=True), default=F("partial"))}
    return {
        "completed": Coalesce("completed", 0.0),
        "failed": Coalesce("failed", 0.0),
        "completed_ms": F("completed_ms") + ms,
        "failed_ms": F("failed_ms") + ms,
    }
