"""Finds a pattern's next run: croniter gives the wall-clock times, and we their instants.

When the clocks change, a pattern that names all 24 hours follows the clock: it runs in both
passes of a repeated hour and not in a skipped one. Any other pattern runs once for each time
that it names: in the first pass, or later by the length of the jump.
"""

import heapq
from collections.abc import Iterator
from copy import copy
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import groupby

from croniter import croniter

from queuecore.cron.fields import Fields

EPOCH = datetime(1970, 1, 1)
MILLISECOND = timedelta(milliseconds=1)
# No zone moves its clocks by more than this.
MAX_JUMP = timedelta(hours=3)


def next_after(fields: Fields, ms: int, zone: tzinfo) -> int | None:
    try:
        # Runs fall on whole seconds.
        found = _first_run(fields, EPOCH + timedelta(seconds=ms // 1000 + 1), zone)
    except OverflowError:
        return None
    return None if found is None else (found - EPOCH) // MILLISECOND


def _first_run(fields: Fields, start: datetime, zone: tzinfo) -> datetime | None:
    """The first run at or after `start`. Both are naive UTC."""
    follows_clock = len(fields.hours) == 24
    # Near a change, wall times and instants are not in the same order: begin early enough.
    nearby = (start.replace(tzinfo=UTC) + side * MAX_JUMP for side in (-1, 1))
    least_offset = min(_offset(moment.astimezone(zone)) for moment in nearby)
    runs = []
    for wall in _wall_times(fields, start + least_offset):
        first = wall - _offset(wall.replace(tzinfo=zone))
        second = wall - _offset(wall.replace(tzinfo=zone, fold=1))
        skipped = second < first
        instants = ([] if skipped else [first, second]) if follows_clock else [first]
        runs += [instant for instant in instants if instant >= start]
        if not skipped and first >= start:
            break  # Every later wall time is a later instant.
    return min(runs, default=None)


def _offset(moment: datetime) -> timedelta:
    return moment.utcoffset() or timedelta()


def _wall_times(fields: Fields, start: datetime) -> Iterator[datetime]:
    # Seconds are added here: near a clock change, croniter would step through an hour of them.
    before = start.replace(second=0) - timedelta(minutes=1)
    rules = (_minutes_after(rule, before) for rule in _rules(fields))
    for minute, _ in groupby(heapq.merge(*rules)):
        times = (minute.replace(second=second) for second in fields.seconds)
        yield from (time for time in times if time >= start)


def _minutes_after(rule: str, minute: datetime) -> Iterator[datetime]:
    while following := _next_minute(rule, minute):
        yield (minute := following)


@lru_cache(maxsize=4096)
def _next_minute(rule: str, after: datetime) -> datetime | None:
    """Cached, since the schedulers of a list tend to share their patterns."""
    try:
        # A croniter remembers its place, so threads cannot share one.
        return copy(_parsed(rule)).get_next(datetime, start_time=after)
    except ValueError:  # The end of the calendar.
        return None


@lru_cache(maxsize=1024)
def _parsed(rule: str) -> croniter:
    # The rarest pattern, a fifth Monday in February, recurs within 40 years.
    return croniter(rule, EPOCH, max_years_between_matches=41)


def _rules(fields: Fields) -> list[str]:
    """One pattern for each kind of day, in plain lists: croniter's own dialect is not BullMQ's."""
    days = [(_listed(fields.days), "*")] if fields.days else []
    days += [("L", "*")] * fields.last_day
    days += [("*", f"L{weekday}") for weekday in fields.last_weekdays]
    if fields.week:
        days += [("*", f"{weekday}#{fields.week}") for weekday in fields.weekdays]
    elif fields.weekdays:
        days.append(("*", _listed(fields.weekdays)))
    time, months = f"{_listed(fields.minutes)} {_listed(fields.hours)}", _listed(fields.months)
    return [f"{time} {day} {months} {weekday}" for day, weekday in days]


def _listed(values: list[int]) -> str:
    return ",".join(map(str, values))
