"""Whole queues' attempts, retries included. For background work: no caller's scope is applied."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from queuecore.model.times import local_ms
from queuedeck.models.job_types import AttemptBucket, AttemptWindow
from queuedeck.services.charts.points import PERIODS, Period
from queuedeck.sql import storable


class Attempts(NamedTuple):
    completed: int = 0
    failed: int = 0  # For good.
    retried: int = 0

    @property
    def total(self) -> int:
        return sum(self)

    @property
    def failure_rate(self) -> float | None:
        return (self.failed + self.retried) / self.total if self.total else None


def recent_attempts(queues: Iterable[str] | None, minutes: int) -> dict[str, Attempts]:
    """In the present minute and so many before it. A queue with none is left out."""
    return {
        queue: Attempts(*map(sum, zip(*by_minute.values(), strict=True)))
        for queue, by_minute in attempts_by_minute(queues, minutes).items()
    }


def attempts_by_minute(
    queues: Iterable[str] | None, minutes: int
) -> dict[str, dict[int, Attempts]]:
    return _read(queues, Period(PERIODS["hour"].step, minutes + 1))


def attempts_by_bucket(
    queues: Iterable[str] | None, period: str = "hour"
) -> dict[str, dict[int, Attempts]]:
    """By the Unix seconds at which each bucket starts."""
    return _read(queues, PERIODS[period])


def _read(queues: Iterable[str] | None, period: Period) -> dict[str, dict[int, Attempts]]:
    first = period.starts(local_ms()).start
    rows = AttemptBucket.objects.filter(step=period.step, start__gte=first)
    names = {storable(queue): queue for queue in queues or ()}
    if queues is not None:
        rows = rows.filter(queue__in=names)
    found: dict[str, dict[int, Attempts]] = defaultdict(dict)
    for queue, start, *counts in rows.values_list("queue", "start", *Attempts._fields):
        found[names.get(queue, queue)][start] = Attempts(*counts)
    return dict(found)


def queues_with_retries(queues: Iterable[str]) -> set[str]:
    """Those that have had a retry within a week."""
    names = {storable(queue): queue for queue in queues}
    weeks = AttemptWindow.objects.filter(step=PERIODS["week"].step, queue__in=names)
    # A list of zeros holds no other digit.
    return {
        names[queue] for queue, text in weeks.values_list("queue", "retried") if text.strip("[0,]")
    }
