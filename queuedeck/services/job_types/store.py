"""Adds what a look at a queue found to its buckets, its windows and its totals."""

from collections import defaultdict
from dataclasses import asdict
from typing import NamedTuple

from queuecore.model.attempt_stats import OUTCOMES, AttemptStats, ByName, cap_names
from queuecore.ops.inspect.attempts import ByMinute, Position
from queuedeck.conf import get_config
from queuedeck.models.job_types import AttemptBucket, AttemptMark, AttemptWindow
from queuedeck.services.charts.points import PERIODS, Period
from queuedeck.services.job_types.window import COLUMNS, StoredStats, Window, dump
from queuedeck.sql import atomic, upsert


class _Change(NamedTuple):
    """What is to be written for one period."""

    window: AttemptWindow
    is_empty: bool
    has_moved: bool
    buckets: list[AttemptBucket]


def record(mark: AttemptMark, found: ByMinute, position: Position, now_ms: int) -> bool:
    """Stores all of it with the new position, or nothing, so that no attempt is counted twice.

    Returns False if another process has moved the mark since it was read.
    """
    # Redis's clock may be ahead of this machine's, and a window never moves back.
    now_ms = max(now_ms, mark.time, max(found, default=0) * 1000)
    since = mark.since or min(found, default=0)
    values = {"time": now_ms, "since": since or None, "position": dump(asdict(position))}
    if found:
        values["totals"] = _with_more(mark.totals, found)
    # Worked out before the transaction, which would keep SQLite's other writers waiting.
    changes = [
        _change_of(mark.queue, period, found, now_ms, since)
        for period in PERIODS.values()
        if found or (since and period.start_of(now_ms) != period.start_of(mark.time))
    ]
    if mark.pk is None:
        AttemptMark.objects.bulk_create([AttemptMark(queue=mark.queue)], ignore_conflicts=True)
    unmoved = AttemptMark.objects.filter(queue=mark.queue, revision=mark.revision)
    with atomic():
        if not unmoved.update(revision=mark.revision + 1, **values):
            return False
        _write(changes)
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


def _change_of(queue: str, period: Period, found: ByMinute, now_ms: int, since: int) -> _Change:
    key, starts = {"queue": queue, "step": period.step}, period.starts(now_ms)
    row = AttemptWindow.objects.filter(**key).first() or AttemptWindow(**key, start=starts.start)
    buckets, window = AttemptBucket.objects.filter(**key), Window(row, period, now_ms)
    if has_moved := row.start < starts.start:
        for text in buckets.filter(start__lt=starts.start).values_list("stats", flat=True):
            window.remove(StoredStats(text).all())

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
        changed.append(_bucket(queue, period.step, start, stored))
    return _Change(window.finish(since), not window.names, has_moved, changed)


def _write(changes: list[_Change]) -> None:
    for window, is_empty, has_moved, _ in changes:
        key, window.pk = {"queue": window.queue, "step": window.step}, None
        if has_moved:
            AttemptBucket.objects.filter(**key, start__lt=window.start).delete()
        if has_moved and is_empty:
            AttemptWindow.objects.filter(**key).delete()
    buckets = [bucket for change in changes for bucket in change.buckets]
    upsert(AttemptBucket, buckets, ["queue", "step", "start"], [*OUTCOMES, "stats"])
    windows = [change.window for change in changes if not change.is_empty]
    upsert(AttemptWindow, windows, ["step", "queue"], ["start", *COLUMNS, "stats"])


def _bucket(queue: str, step: int, start: int, stored: StoredStats) -> AttemptBucket:
    rows = stored.rows.values()
    sums = {outcome: sum(row[index] for row in rows) for index, outcome in enumerate(OUTCOMES)}
    return AttemptBucket(queue=queue, step=step, start=start, stats=str(stored), **sums)
