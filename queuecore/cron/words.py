"""Says in plain words when a pattern runs.

It works from the values, not the spelling, so `*/45` reads "at minutes 0 and 45", which is
what it does.
"""

from collections.abc import Callable
from itertools import product

from queuecore.cron.fields import MONTH_NAMES, WEEKDAY_NAMES, Fields
from queuecore.cron.spelling import consecutive

ORDINALS = ("first", "second", "third", "fourth", "fifth")
MAX_TIMES_LISTED = 6


def describe(fields: Fields) -> str:
    days = _days(fields)
    if len(fields.hours) * len(fields.minutes) * len(fields.seconds) <= MAX_TIMES_LISTED:
        parts = [_clock_times(fields), days or "every day"]
    else:
        parts = [_rhythm(fields), days]
    if len(fields.months) < 12:
        parts.append("in " + _spans(fields.months, lambda month: MONTH_NAMES[month - 1]))
    text = ", ".join(filter(None, parts))
    return text[0].upper() + text[1:]


def _clock_times(fields: Fields) -> str:
    shown = 2 if fields.seconds == [0] else 3
    times = product(fields.hours, fields.minutes, fields.seconds)
    return "at " + _join([":".join(f"{part:02}" for part in time[:shown]) for time in times])


def _rhythm(fields: Fields) -> str:
    if fields.seconds == fields.minutes == [0]:
        on_the_hour = _spans(fields.hours, lambda hour: f"{hour:02}:00")
        return _every(fields.hours, 24, "hour") or f"on the hour, {on_the_hour}"
    minutes = _every(fields.minutes, 60, "minute") or _at(fields.minutes, "minute")
    if fields.seconds == [0]:
        text = minutes
    elif seconds := _every(fields.seconds, 60, "second"):
        during = _numbered(fields.minutes, "minute")
        text = seconds if len(fields.minutes) == 60 else f"{seconds} during {during}"
    else:
        text = f"{_at(fields.seconds, 'second')}, {minutes}"
    if len(fields.hours) == 24:
        names_minutes = text[-1].isdigit()
        return f"{text} of every hour" if names_minutes else text
    hours = [f"from {run[0]:02}:00 to {run[-1]:02}:59" for run in consecutive(fields.hours)]
    if len(hours) > 3:
        return f"{text}, in {_numbered(fields.hours, 'hour')}"
    return f"{text}, {_join(hours)}"


def _days(fields: Fields) -> str:
    """Empty if every day is due."""
    if fields.is_every_day:
        return ""
    monthly = [_numbered(fields.days, "day")] if fields.days else []
    if fields.last_day:
        monthly.append("the last day")
    monthly += [f"the last {WEEKDAY_NAMES[day]}" for day in fields.last_weekdays]
    if fields.week:
        ordinal = ORDINALS[fields.week - 1]
        monthly.append(f"the {ordinal} {_weekdays(fields.weekdays)}")
    rules = [f"on {_join(monthly)} of the month"] if monthly else []
    if fields.weekdays and not fields.week:
        rules.append(f"on {_weekdays(fields.weekdays)}")
    return " and also ".join(rules)


def _weekdays(days: list[int]) -> str:
    from_monday = sorted(day or 7 for day in days)
    return _spans(from_monday, lambda day: WEEKDAY_NAMES[day % 7])


def _every(values: list[int], cycle: int, unit: str) -> str:
    """Empty unless the values start at 0 and are evenly spaced around the whole cycle."""
    step = cycle // len(values)
    if len(values) == 1 or cycle % len(values) or values != list(range(0, cycle, step)):
        return ""
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _at(values: list[int], unit: str) -> str:
    return f"at {_numbered(values, unit)}"


def _numbered(values: list[int], unit: str) -> str:
    return f"{unit}{'s' if len(values) > 1 else ''} {_spans(values, str)}"


def _spans(values: list[int], name: Callable[[int], str]) -> str:
    parts: list[str] = []
    for run in consecutive(values):
        parts += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return _join(parts)


def _join(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
