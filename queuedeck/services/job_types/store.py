"""Adds what a look at a queue found to its buckets, its windows and its totals."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import NamedTuple

from django.db.models import F
from django.db.models.functions import Greatest

from queuecore.model.attempt_stats import OUTCOMES, AttemptStats, ByName, cap_names
from queuecore.model.jsontext import dump_ascii
from queuecore.ops.inspect.attempts import ByMinute, Position
from queuedeck.models.job_types import AttemptBucket, AttemptMark, AttemptWindow
from queuedeck.services.charts.points import PERIODS, Period
from queuedeck.services.job_types.totals import with_more
from queuedeck.services.job_types.window import COLUMNS, StoredStats, Window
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
    values = {"time": now_ms, "since": since or None, "position": dump_ascii(asdict(position))}
    if found:
        values["totals"] = with_more(
            mark.queue, mark.totals, _sum([*found.values()]), now_ms // 1000
        )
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


def outdated(now_ms: int) -> list[str]:
    """The queues with a window that its period has moved on from, longest ago first."""
    ends = [
        (start + period.buckets * period.step, queue)
        for period in PERIODS.values()
        for queue, start in AttemptWindow.objects.filter(
            step=period.step, start__lt=period.starts(now_ms).start
        ).values_list("queue", "start")
    ]
    return list(dict.fromkeys(queue for _, queue in sorted(ends)))


def move_on(queues: list[str], now_ms: int) -> None:
    """Brings the windows of queues with no new attempts up to date, all in one transaction."""
    marks = AttemptMark.objects.filter(queue__in=queues)
    read = {row[0]: row[1:] for row in marks.values_list("queue", "revision", "since")}
    changes = []
    for period in PERIODS.values():
        old = {"queue__in": read, "step": period.step, "start__lt": period.starts(now_ms).start}
        if not (rows := list(AttemptWindow.objects.filter(**old))):
            continue
        expired = defaultdict(list)
        for queue, text in AttemptBucket.objects.filter(**old).values_list("queue", "stats"):
            expired[queue].append(text)
        for row in rows:
            window = _moved(row, period, now_ms, expired[row.queue])
            moved = window.finish(read[row.queue][1] or 0)
            changes.append(_Change(moved, not window.names, True, []))
    with atomic():
        marks.update(revision=F("revision") + 1, time=Greatest("time", now_ms))
        revisions = dict(marks.values_list("queue", "revision"))
        unmoved = {queue for queue, (old, _) in read.items() if revisions.get(queue) == old + 1}
        _write([change for change in changes if change.window.queue in unmoved])


def forget(queues: list[str]) -> None:
    for queue in queues:
        for model in (AttemptBucket, AttemptWindow, AttemptMark):
            model.objects.filter(queue=queue).delete()


def _sum(parts: list[ByName]) -> ByName:
    if len(parts) == 1:
        return parts[0]
    total: ByName = defaultdict(AttemptStats)
    for part in parts:
        for name, stats in part.items():
            total[name].merge(stats)
    return total


def _moved(row: AttemptWindow, period: Period, now_ms: int, expired: Iterable[str]) -> Window:
    window = Window(row, period, now_ms)
    for text in expired:
        window.remove(StoredStats(text).all())
    return window


def _change_of(queue: str, period: Period, found: ByMinute, now_ms: int, since: int) -> _Change:
    key, starts = {"queue": queue, "step": period.step}, period.starts(now_ms)
    row = AttemptWindow.objects.filter(**key).first() or AttemptWindow(**key, start=starts.start)
    buckets, has_moved = AttemptBucket.objects.filter(**key), row.start < starts.start
    expired = buckets.filter(start__lt=starts.start).values_list("stats", flat=True)
    window = _moved(row, period, now_ms, expired if has_moved else ())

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
    moved = defaultdict(list)
    for change in changes:
        change.window.pk = None  # The row is found by its step and queue.
        if change.has_moved:
            moved[change.window.step, change.window.start].append(change)
    for (step, start), alike in moved.items():
        queues = [change.window.queue for change in alike]
        AttemptBucket.objects.filter(queue__in=queues, step=step, start__lt=start).delete()
        if empty := [change.window.queue for change in alike if change.is_empty]:
            AttemptWindow.objects.filter(queue__in=empty, step=step).delete()
    buckets = [bucket for change in changes for bucket in change.buckets]
    upsert(AttemptBucket, buckets, ["queue", "step", "start"], [*OUTCOMES, "stats"])
    windows = [change.window for change in changes if not change.is_empty]
    upsert(AttemptWindow, windows, ["step", "queue"], ["start", *COLUMNS, "stats"])


def _bucket(queue: str, step: int, start: int, stored: StoredStats) -> AttemptBucket:
    rows = stored.rows.values()
    sums = {outcome: sum(row[index] for row in rows) for index, outcome in enumerate(OUTCOMES)}
    return AttemptBucket(queue=queue, step=step, start=start, stats=str(stored), **sums)
