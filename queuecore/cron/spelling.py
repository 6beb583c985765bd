"""Respells what we read but BullMQ's parsers refuse, or run at other times.

Any worker may be the one that computes the next run, so only such a spelling is stored.
"""

import re
from itertools import groupby

from queuecore.cron.fields import (
    ANY,
    DAY,
    HOUR,
    MINUTE,
    MONTH,
    SECOND,
    WEEKDAY,
    Field,
    Fields,
    split,
)

PORTABLE_SHORTHANDS = ("@yearly", "@monthly", "@weekly", "@daily", "@hourly")
FIELDS = (SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY)


def portable(pattern: str, fields: Fields) -> str:
    """The pattern, with numbers in place of each field that needs them."""
    if (shorthand := pattern.strip().lower()) in PORTABLE_SHORTHANDS:
        return shorthand
    typed, numbers = split(pattern), in_numbers(fields)
    columns = zip(FIELDS[-len(typed) :], typed, numbers[-len(typed) :], strict=True)
    parts = [text if _is_portable(field, text) else listed for field, text, listed in columns]
    # BullMQ 5 takes a day field that lists all its values for `*`, and then obeys only the other.
    if fields.is_every_day and typed[-3] not in ANY and typed[-1] not in ANY:
        parts[-3] = parts[-1] = "*"
    if not fields.days and typed[-3] not in ANY:  # It refuses the 31st of February, too.
        parts[-3] = numbers[-3]
    return " ".join(parts)


def in_numbers(fields: Fields) -> list[str]:
    """All six fields as lists and ranges of numbers."""
    days = [*_ranges(fields.days), *["L"] * fields.last_day]
    weekdays = [*_ranges(fields.weekdays), *(f"{day}L" for day in fields.last_weekdays)]
    if fields.week:
        weekdays = [",".join(weekdays) + f"#{fields.week}"]
    if fields.is_every_day:
        days = weekdays = []
    plain = (fields.seconds, fields.minutes, fields.hours, fields.months)
    second, minute, hour, month = (
        _ranges(values) if len(values) < field.cycle else []
        for field, values in zip((SECOND, MINUTE, HOUR, MONTH), plain, strict=True)
    )
    return [",".join(items) or "*" for items in (second, minute, hour, days, month, weekdays)]


def consecutive(values: list[int]) -> list[list[int]]:
    """The values, split where they stop being consecutive."""
    groups = groupby(enumerate(values), lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


def _ranges(values: list[int]) -> list[str]:
    return [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in consecutive(values)]


def _is_portable(field: Field, text: str) -> bool:
    numbered = field.numbered(text)
    has_long_name = re.search("[a-z]{4}", text, re.IGNORECASE)
    wraps = any(int(low) > int(high) for low, high in re.findall(r"(\d+)-(\d+)", numbered))
    # BullMQ 6 picks a new value for H at each run. BullMQ 5 has no H, and ? only for days.
    has_mark = "H" in numbered or ("?" in text and field not in (DAY, WEEKDAY))
    adds_sunday = field is WEEKDAY and "/7" in text  # In BullMQ 5.
    return not (has_long_name or wraps or has_mark or adds_sunday)
