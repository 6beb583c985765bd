"""Figures for each job name, from what the duty has stored."""

import heapq
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import Any

from django.db.models import QuerySet

from queuecore.errors import InvalidInput
from queuecore.model.attempt_stats import OTHER, ByName, cap_names
from queuecore.model.names import escape_surrogates
from queuecore.model.times import local_ms
from queuecore.ops.consume.workers import HandlerInfo
from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.models.job_types import AttemptBucket, AttemptMark, AttemptWindow
from queuedeck.services.charts.points import Period
from queuedeck.services.job_types.window import (
    COLUMNS,
    FIGURES,
    StoredStats,
    bar_seconds,
    percentiles,
)
from queuedeck.services.queries.charts import period_named
from queuedeck.services.queries.listing import Listing, bad_cursor, read_cursor, write_cursor
from queuedeck.services.queries.scope import open_queue, queues_in_view
from queuedeck.services.queries.workers import handlers_of
from queuedeck.sql import storable

# By name or queue, a list starts at A. By a figure, it starts with the largest.
SORTS = ("name", "queue", *FIGURES)
MAX_METRIC_NAMES_IN_ALL = 3000  # Each makes 27 series.


@dataclass(frozen=True)
class JobType:
    """The attempts of one name that ended within the period. Times are in ms."""

    queue: str
    name: str
    rate: float  # Attempts a minute.
    failure_rate: float  # From 0 to 1: the attempts that failed, whether retried or not.
    completed: int
    failed: int  # For good.
    retried: int
    wait_p50: int | None
    wait_p95: int | None
    run_p50: int | None
    run_p95: int | None
    sampled: bool  # Some of it is an estimate.
    trend: list[int]  # Attempts, oldest first. The last holds the present.


@dataclass(frozen=True)
class JobTypes:
    listing: Listing[JobType]
    first: int  # The number of rows before this page.
    total: int
    trend_step: timedelta


@dataclass(frozen=True)
class JobTypePoint:
    """One bucket, with attempts a minute and times in ms. None is a gap."""

    time: datetime
    completed: float | None = None
    failed: float | None = None
    retried: float | None = None
    wait_p50: int | None = None
    wait_p95: int | None = None
    run_p50: int | None = None
    run_p95: int | None = None
    partial: bool = False  # It is still open, or an estimate.


@dataclass(frozen=True)
class HandlerInUse(HandlerInfo):
    workers: list[str]  # The ids of those that have it.


@dataclass(frozen=True)
class JobTypeDetail:
    queue: str
    name: str
    period: str
    figures: JobType | None  # None if no attempt ended within the period.
    step: timedelta
    points: list[JobTypePoint]
    handlers: list[HandlerInUse]  # More than one while workers differ, as during a deploy.


def list_job_types(
    caller: Caller,
    queue: str | None = None,
    period: str = "hour",
    name: str = "",
    sort: str = "rate",
    cursor: str | None = None,
    limit: int = 50,
) -> JobTypes:
    """`name` is any part of the name, in any case."""
    visible, span = queues_in_view(caller, queue), period_named(period)
    if sort not in SORTS:
        raise InvalidInput(f"sort must be one of {', '.join(SORTS)}.")
    (first,) = read_cursor(cursor, int) if cursor else (0,)
    if first < 0:
        raise bad_cursor()
    queues = {storable(full): full for full in visible.items}
    total, ranked = _rank(_windows(span, queues), sort, name.casefold(), first + limit)
    rows = _rows(span, queues, ranked[first:])
    following = write_cursor(first + limit) if first + limit < total else None
    listing = Listing(rows, following, visible.problems, visible.discovering)
    return JobTypes(listing, first, total, timedelta(seconds=bar_seconds(span)))


def get_job_type(caller: Caller, queue: str, name: str, period: str = "hour") -> JobTypeDetail:
    open_queue(caller, queue)
    span, stored = period_named(period), storable(queue)
    # A name that is not valid text is shown escaped, and so it is asked for that way.
    texts = AttemptWindow.objects.filter(queue=stored).values_list("name", flat=True)
    known = {escape_surrogates(one): one for text in texts for one in json.loads(text)}
    own = known.get(name, name)
    rows = _rows(span, {stored: queue}, [(stored, own)])
    return JobTypeDetail(
        queue,
        name,
        period,
        rows[0] if rows else None,
        timedelta(seconds=span.step),
        list(_points(span, stored, own)),
        _handlers(caller, queue, own),
    )


def attempt_totals(caller: Caller) -> Iterator[tuple[str, ByName]]:
    """For each queue, all attempts since counting began. Its later names may count as OTHER."""
    queues = {storable(name): name for name in queues_in_view(caller).items}
    marks = AttemptMark.objects.filter(queue__in=queues).values_list("queue", "totals")
    totals = {queues[queue]: StoredStats(text) for queue, text in marks}
    names = {queue: [n for n in own.rows if n != OTHER] for queue, own in totals.items()}
    # By halves, so that the limit seldom moves: each move makes the counters of OTHER jump.
    limit = get_config().max_metric_names
    while sum(min(len(own), limit) for own in names.values()) > MAX_METRIC_NAMES_IN_ALL:
        limit //= 2
    for queue, own in totals.items():
        yield queue, cap_names(own.all(), set(names[queue][:limit]), limit)


def _windows(period: Period, queues: dict[str, str]) -> QuerySet[AttemptWindow]:
    # While no duty runs, a window stays as it was, until all of it is past.
    oldest = period.starts(local_ms()).start - period.buckets * period.step
    return AttemptWindow.objects.filter(step=period.step, queue__in=queues, start__gt=oldest)


def _rank(
    windows: QuerySet[AttemptWindow], sort: str, part: str, wanted: int
) -> tuple[int, list[tuple[str, str]]]:
    """How many names there are, and the first so many with their queues."""
    column = sort if sort in FIGURES else "name"
    stored = sorted(windows.values_list("queue", "name", column))
    # One flat list of keys, and no object for each name: there may be 100,000.
    keys: list[Any] = []
    owners: list[int] = []
    places: list[int] = []
    for number, (_, names, text) in enumerate(stored):
        values = json.loads(text.replace("null", "-1") if sort in FIGURES else text)
        kept: Any = range(len(values))
        if part:
            kept = [at for at, name in enumerate(json.loads(names)) if part in name.casefold()]
            values = [values[at] for at in kept]
        keys += values
        owners += repeat(number, len(values))
        places += kept
    order: Any = range(len(keys))
    if sort != "queue":
        pick = heapq.nlargest if sort in FIGURES else heapq.nsmallest
        order = pick(wanted, order, keys.__getitem__)
    order = order[:wanted]
    names_of = {number: json.loads(stored[number][1]) for number in {owners[at] for at in order}}
    return len(keys), [(stored[owners[at]][0], names_of[owners[at]][places[at]]) for at in order]


def _rows(period: Period, queues: dict[str, str], wanted: list[tuple[str, str]]) -> list[JobType]:
    windows = _windows(period, {queue: queues[queue] for queue, _ in wanted})
    tables = {
        queue: json.loads(f"[{','.join(texts)}]")
        for queue, *texts in windows.values_list("queue", *COLUMNS)
    }
    rows = []
    for queue, name in wanted:
        if queue in tables and name in tables[queue][0]:  # The duty may have run since.
            at = tables[queue][0].index(name)
            _, *figures, trend = (column[at] for column in tables[queue])
            bars = [*map(int, trend.split())]
            rows.append(JobType(queues[queue], escape_surrogates(name), *figures, bars))  # type: ignore[call-arg]
    return rows


def _points(period: Period, queue: str, name: str) -> Iterator[JobTypePoint]:
    now_ms = local_ms()
    starts = period.starts(now_ms)
    since = AttemptMark.objects.filter(queue=queue).values_list("since", flat=True).first()
    buckets = AttemptBucket.objects.filter(queue=queue, step=period.step, start__gte=starts.start)
    texts = dict(buckets.values_list("start", "stats"))
    for start in starts:
        at, end = datetime.fromtimestamp(start, UTC), start + period.step
        is_open = start == starts[-1]
        if since is None or end <= since:
            yield JobTypePoint(at)
            continue
        stats = StoredStats(texts.get(start, "")).get(name)
        # A part of a minute counts as a whole one, as in the queue's charts.
        minutes = max(-((max(start, since) - min(end, now_ms // 1000)) // 60), 1)
        counts = stats.completed, stats.failed, stats.retried
        rates = (round(count / minutes, 3) for count in counts)
        yield JobTypePoint(at, *rates, *percentiles(stats), is_open or stats.estimated > 0)  # type: ignore[call-arg,arg-type]


def _handlers(caller: Caller, queue: str, name: str) -> list[HandlerInUse]:
    found: dict[HandlerInfo, list[str]] = {}
    for worker_id, handlers in handlers_of(caller, queue).items():
        by_name = {handler.name: handler for handler in handlers}
        if handler := by_name.get(name) or by_name.get(None):
            found.setdefault(handler, []).append(worker_id)
    return [HandlerInUse(**vars(handler), workers=ids) for handler, ids in found.items()]
