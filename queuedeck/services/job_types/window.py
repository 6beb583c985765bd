"""One queue's figures by name over a period, kept up to date by adding and taking away buckets."""

import json
from typing import Any

from queuecore.model.attempt_stats import AttemptStats, ByName
from queuecore.model.jsontext import dump_ascii
from queuedeck.models.job_types import AttemptWindow
from queuedeck.services.charts.points import Period

PERCENTILES = ("wait_p50", "wait_p95", "run_p50", "run_p95")
FIGURES = ("rate", "failure_rate", "completed", "failed", "retried", *PERCENTILES)
COLUMNS = ("name", *FIGURES, "sampled", "trend")
TREND_BARS = 24  # At most.


class StoredStats:
    """Stats by name, as JSON. Only the names that change are taken apart."""

    def __init__(self, text: str = "") -> None:
        self.rows: dict[str, list[Any]] = json.loads(text or "{}")

    def __str__(self) -> str:
        return dump_ascii(self.rows)

    def get(self, name: str) -> AttemptStats:
        return AttemptStats.load(self.rows[name]) if name in self.rows else AttemptStats()

    def all(self) -> ByName:
        return {name: self.get(name) for name in self.rows}

    def merge(self, name: str, stats: AttemptStats) -> None:
        total = self.get(name)
        total.merge(stats)
        self.put(name, total)

    def put(self, name: str, stats: AttemptStats) -> None:
        """A name with no attempts is dropped."""
        if stats.total > 0:
            self.rows[name] = stats.dump()
        else:
            self.rows.pop(name, None)


def percentiles(stats: AttemptStats) -> list[int | None]:
    found = stats.waits.percentiles(50, 95) + stats.runs.percentiles(50, 95)
    return [None if ms is None else round(ms) for ms in found]


def bar_seconds(period: Period) -> int:
    """The length of a bar of the trend: a whole number of buckets."""
    return -(-period.buckets // TREND_BARS) * period.step


class Window:
    """Moves a stored row on to `now_ms`. Buckets that have left the period must then be removed."""

    def __init__(self, row: AttemptWindow, period: Period, now_ms: int) -> None:
        self.starts = period.starts(now_ms)
        self._row, self._now = row, now_ms // 1000
        self._length = self.starts[-1] - self.starts.start
        self._bar_seconds = bar_seconds(period)
        self._bars = period.buckets * period.step // self._bar_seconds
        self._stats = StoredStats(row.stats)
        self._changed: ByName = {}
        names, trends, *times = (
            json.loads(getattr(row, column) or "[]") for column in ("name", "trend", *PERCENTILES)
        )
        self._percentiles: dict[str, Any] = dict(zip(names, zip(*times, strict=True), strict=True))
        moved = min(self._bar_of(self.starts.start) - self._bar_of(row.start), self._bars)
        self._trends = {
            name: [*map(int, trend.split()[moved:]), *[0] * moved]
            for name, trend in zip(names, trends, strict=True)
        }

    @property
    def names(self) -> set[str]:
        changed = self._changed
        kept = {name for name, stats in changed.items() if stats.total}
        return self._stats.rows.keys() - changed.keys() | kept

    def add(self, start: int, stats: ByName) -> None:
        age = self._bar_of(self.starts.start) - self._bar_of(start - self._length)
        for name, own in stats.items():
            self._open(name).merge(own)
            if 0 <= age < self._bars:
                self._trends.setdefault(name, [0] * self._bars)[-1 - age] += own.total

    def remove(self, stats: ByName) -> None:
        for name, own in stats.items():
            self._open(name).merge(own, -1)
            if self._changed[name].total <= 0:
                self._changed[name] = AttemptStats()

    def _open(self, name: str) -> AttemptStats:
        """A name is taken apart once, however many buckets come and go."""
        if name not in self._changed:
            self._changed[name] = self._stats.get(name)
        return self._changed[name]

    def finish(self, counted_since: int) -> AttemptWindow:
        """Rates cover the time since counting began, if that is less than the period."""
        minutes = max((self._now - max(counted_since, self.starts.start)) / 60, 1)
        for name, stats in self._changed.items():
            self._stats.put(name, stats)
            self._percentiles[name] = percentiles(stats)
        table = []
        for name, (completed, failed, retried, estimated, *_) in sorted(self._stats.rows.items()):
            total = completed + failed + retried
            rates = (float(f"{rate:.4g}") for rate in (total / minutes, (failed + retried) / total))
            trend = " ".join(map(str, self._trends.get(name, [0] * self._bars)))
            counts = completed, failed, retried
            table.append((name, *rates, *counts, *self._percentiles[name], estimated > 0, trend))
        for index, column in enumerate(COLUMNS):
            setattr(self._row, column, dump_ascii([values[index] for values in table]))
        self._row.start, self._row.stats = self.starts.start, str(self._stats)
        return self._row

    def _bar_of(self, window_start: int) -> int:
        """The number of the newest bar of a window that starts then."""
        return (window_start + self._length) // self._bar_seconds
