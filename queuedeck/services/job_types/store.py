"""Adds what a look at a queue found to its buckets, its windows and its totals."""

from collections import defaultdict
from dataclasses import asdict

from django.db.models import F

from queuecore.model.attempt_stats import OUTCOMES, AttemptStats, ByName, cap_names
from queuecore.ops.inspect.attempts import ByMinute, Position
from queuedeck.conf import get_config
from queuedeck.models.job_types import AttemptBucket, AttemptMark, AttemptWindow
from queuedeck.services.charts.points import PERIODS, Period
from queuedeck.services.job_types.window import COLUMNS, StoredStats, Window, dump
from queuedeck.sql import atomic, upsert


def record(mark: AttemptMark, found: ByMinute, position: Position, now_ms: int) -> bool:
    """Stores all of it with the new position, or nothing, so that no attempt is counted twice.

    Returns False if another process has moved the mark since it was read.
    """
    # Redis's clock may be ahead of this machine's, and a window never moves back.
    now_ms = max(now_ms, mark.time, max(found, default=0) * 1000)
    since = mark.since or min(found, default=None)
    if mark.pk is None:
        AttemptMark.objects.bulk_create([AttemptMark(queue=mark.queue)], ignore_conflicts=True)
    marks = AttemptMark.objects.filter(queue=mark.queue)
    with atomic():
        # A write comes first: SQLite waits for its lock then, but not after a read.
        if not marks.filter(revision=mark.revision).update(
            revision=F("revision") + 1, time=now_ms, since=since, position=dump(asdict(position))
        ):
            return False
        if found:
            marks.update(totals=_with_more(marks.values_list("totals", flat=True).get(), found))
        for period in PERIODS.values() if since else ():
            if found or period.start_of(now_ms) != period.start_of(mark.time):
                _update_period(mark.queue, period, found, now_ms, since or 0)
    return True


def forget(queues: list[str]) -> None:
    for queue in queues:
        for model in (AttemptBucket, AttemptWindow, AttemptMark):
            model.objects.filter(queue=queue).delete()


def _with_more(totals: str, found: ByMinute) -> str:
    stored = StoredStats(totals)
    capped = cap_names(_sum(list(found.values())), set(stored.rows), get_config().max_metric_names)
    for name, stats in capped.items():
        stored.merge(name, stats)
    return str(stored)


def _sum(parts: list[ByName]) -> ByName:
    if len(parts) == 1:
        return parts[0]
    total: ByName = defaultdict(AttemptStats)
    for part in parts:
        for name, stats in part.items():
            total[name].merge(stats)
    return total


def _update_period(queue: str, period: Period, found: ByMinute, now_ms: int, since: int) -> None:
    windows = AttemptWindow.objects.filter(queue=queue, step=period.step)
    buckets = AttemptBucket.objects.filter(queue=queue, step=period.step)
    starts = period.starts(now_ms)
    row = windows.first() or AttemptWindow(queue=queue, step=period.step, start=starts.start)
    window = Window(row, period, now_ms)
    if row.start < starts.start:
        expired = buckets.filter(start__lt=starts.start)
        for text in expired.values_list("stats", flat=True):
            window.remove(StoredStats(text).all())
        expired.delete()

    parts = defaultdict(list)
    for minute, stats in found.items():
        if (start := period.start_of(minute * 1000)) in starts:
            parts[start].append(stats)
    earlier = dict(buckets.filter(start__in=parts).values_list("start", "stats"))
    changed = []
    for start, own in parts.items():
        new, stored = cap_names(_sum(own), window.names), StoredStats(earlier.get(start, ""))
        window.add(start, new)
        for name, more in new.items():
            stored.merge(name, more)
        changed.append(bucket_row(queue, period.step, start, stored))
    upsert(AttemptBucket, changed, ["queue", "step", "start"], [*OUTCOMES, "stats"])

    if window.names:
        row.pk = None  # It is found by its queue and step.
        upsert(
            AttemptWindow, [window.finish(since)], ["step", "queue"], ["start", *COLUMNS, "stats"]
        )
    elif row.pk:
        windows.delete()


def bucket_row(queue: str, step: int, start: int, stored: StoredStats) -> AttemptBucket:
    rows = stored.rows.values()
    sums = {outcome: sum(row[index] for row in rows) for index, outcome in enumerate(OUTCOMES)}
    return AttemptBucket(queue=queue, step=step, start=start, stats=str(stored), **sums)
