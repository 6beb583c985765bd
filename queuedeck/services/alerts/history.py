"""When a condition held in the last day, as far as that was recorded."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q

from queuecore.model.times import instant_ms
from queuedeck.models.alerts import Alert
from queuedeck.models.samples import Sample
from queuedeck.services.charts.points import PERIODS
from queuedeck.services.job_types.attempts import Attempts, attempts_by_bucket

LENGTH = timedelta(days=1)
RATE_MINUTES = 5
MIN_ATTEMPTS = 10  # One failure in two attempts is no spike.


class Span(NamedTuple):
    queue: str
    start: int  # Unix seconds.
    end: int


# Given queues, a threshold and the present: the spans in which they were above it.
Source = Callable[[Collection[str], float, datetime], Iterator[Span]]


def rate_of(attempts: Attempts) -> float:
    return (attempts.failure_rate or 0) if attempts.total >= MIN_ATTEMPTS else 0


def _minutes_from(now: datetime) -> int:
    """From here on there is a bucket for each minute. Before, they are longer."""
    step = PERIODS["day"].step
    return -(-PERIODS["hour"].starts(instant_ms(now)).start // step) * step


def backlogs(queues: Collection[str], above: float, now: datetime) -> Iterator[Span]:
    edge = _minutes_from(now)
    buckets = Q(step=PERIODS["day"].step, start__lt=edge)
    buckets |= Q(step=PERIODS["hour"].step, start__gte=edge)
    rows = Sample.objects.filter(buckets, queue__in=queues, backlog__gt=above)
    for queue, start, step in rows.values_list("queue", "start", "step"):
        yield Span(queue, start, start + step)


def failure_rates(queues: Collection[str], above: float, now: datetime) -> Iterator[Span]:
    edge, long, short = _minutes_from(now), PERIODS["day"].step, PERIODS["hour"].step
    for queue, buckets in attempts_by_bucket(queues, "day").items():
        for start, attempts in buckets.items():
            if start < edge and rate_of(attempts) > above:
                yield Span(queue, start, start + long)
    for queue, buckets in attempts_by_bucket(queues, "hour").items():
        for start in range(edge, int(now.timestamp()), short):
            window = filter(None, (buckets.get(start - n * short) for n in range(RATE_MINUTES)))
            sums = [sum(counts) for counts in zip(*window, strict=True)]
            if sums and rate_of(Attempts(*sums)) > above:
                yield Span(queue, start, start + short)


def earlier_alerts(
    when: str, queues: Collection[str], above: float | None, now: datetime
) -> Iterator[Span]:
    """For a condition whose readings are not kept: what other rules have raised for it."""
    rows = Alert.objects.filter(when=when, queue__in=queues, fired_at__isnull=False)
    rows = rows.exclude(resolved_at__lt=now - LENGTH)
    if above is not None:
        rows = rows.filter(value__gt=above)
    for queue, since, until in rows.values_list("queue", "since", "clear_since"):
        yield Span(queue, int(since.timestamp()), int((until or now).timestamp()))


def joined(spans: Iterator[Span]) -> list[Span]:
    """Spans of one queue that touch become one."""
    found: list[Span] = []
    for span in sorted(spans):
        if found and found[-1].queue == span.queue and span.start <= found[-1].end:
            found[-1] = Span(span.queue, found[-1].start, max(found[-1].end, span.end))
        else:
            found.append(span)
    return found
