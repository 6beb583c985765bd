"""Finds a pattern's next run: first the wall-clock times that match, then their instants.

When the clocks change, a pattern that names all 24 hours follows the clock: it runs in both
passes of a repeated hour and not in a skipped one. Any other pattern runs once for each time
that it names: in the first pass, or later by the length of the jump.
"""

import calendar
from bisect import bisect_left
from collections.abc import Iterator
from datetime import MAXYEAR, UTC, date, datetime, time, timedelta, tzinfo

from queuecore.cron.fields import Fields

EPOCH = datetime(1970, 1, 1)
MILLISECOND = timedelta(milliseconds=1)
# No zone moves its clocks by more than this.
LONGEST_JUMP = timedelta(hours=3)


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
    nearby = (start.replace(tzinfo=UTC) + side * LONGEST_JUMP for side in (-1, 1))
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
    for day in _dates(fields, start.date()):
        earliest = start.time() if day == start.date() else time()
        for hour in _from(fields.hours, earliest.hour):
            first_minute = earliest.minute if hour == earliest.hour else 0
            for minute in _from(fields.minutes, first_minute):
                same_minute = (hour, minute) == (earliest.hour, earliest.minute)
                for second in _from(fields.seconds, earliest.second if same_minute else 0):
                    yield datetime(day.year, day.month, day.day, hour, minute, second)


def _dates(fields: Fields, start: date) -> Iterator[date]:
    # The rarest pattern that parses, a fifth Monday in February, recurs within 40 years.
    for year in range(start.year, MAXYEAR + 1):
        for month in _from(fields.months, start.month if year == start.year else 1):
            length = calendar.monthrange(year, month)[1]
            first = start.day if (year, month) == (start.year, start.month) else 1
            dates = (date(year, month, day) for day in range(first, length + 1))
            yield from (day for day in dates if _is_due(fields, day, length))


def _is_due(fields: Fields, day: date, month_length: int) -> bool:
    weekday = day.isoweekday() % 7
    return (
        day.day in fields.days
        or (fields.last_day and day.day == month_length)
        or (weekday in fields.weekdays and fields.week in (None, (day.day + 6) // 7))
        or (weekday in fields.last_weekdays and day.day + 7 > month_length)
    )


def _from(values: list[int], least: int) -> list[int]:
    return values[bisect_left(values, least) :]
