"""Reads a pattern into the values that each field allows."""

import calendar
import re
import zlib
from collections import Counter
from dataclasses import dataclass

from queuecore.errors import InvalidInput, LimitExceeded

MAX_LENGTH = 1000

SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@hourly": "0 * * * *",
    "@minutely": "* * * * *",
    "@secondly": "* * * * * *",
    "@weekdays": "0 0 * * 1-5",
    "@weekends": "0 0 * * 0,6",
}
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
ANY = ("*", "?")
LEAP_YEAR = 2000

RANGE = re.compile(r"(?:[*?]|(?P<low>\d+)(?:-(?P<high>\d+))?)(?:/(?P<step>\d+))?", re.ASCII)
HASHED = re.compile(r"H(?:\((?P<low>\d+)-(?P<high>\d+)\))?(?:/(?P<step>\d+))?", re.ASCII)


@dataclass(frozen=True)
class Field:
    label: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    def error(self, problem: str) -> InvalidInput:
        return InvalidInput(f"in the {self.label} field, {problem}")

    def numbered(self, text: str) -> str:
        """The text with each three-letter name replaced by its number."""
        for number, name in enumerate(self.names, self.low):
            as_a_value = rf"(?<![\d/#]){name[:3]}(?!\d)"
            text = re.sub(as_a_value, str(number), text, flags=re.IGNORECASE | re.ASCII)
        return text


SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day-of-month", 1, 31)
MONTH = Field("month", 1, 12, MONTH_NAMES)
WEEKDAY = Field("weekday", 0, 7, WEEKDAY_NAMES)


@dataclass(frozen=True)
class Fields:
    """Sorted values. Sunday is 0. A day is due if any one of the last five rules names it."""

    seconds: list[int]
    minutes: list[int]
    hours: list[int]
    months: list[int]
    days: list[int]
    last_day: bool
    weekdays: list[int]
    week: int | None  # With `#`, `weekdays` count only in this seven-day part of the month.
    last_weekdays: list[int]


def parse(pattern: str, seed: str, stored: bool) -> Fields:
    if not isinstance(pattern, str):
        raise InvalidInput(f"A cron pattern is text, not {type(pattern).__name__}.")
    if len(pattern) > MAX_LENGTH:
        raise LimitExceeded(f"A cron pattern may have at most {MAX_LENGTH} characters.")
    try:
        return _Reader(seed, stored).read(pattern)
    except InvalidInput as error:
        raise InvalidInput(f"Invalid cron pattern {pattern!r}: {error}.") from None


@dataclass(frozen=True)
class _Reader:
    seed: str
    stored: bool

    def read(self, pattern: str) -> Fields:
        second, minute, hour, day, month, weekday = self._split(pattern.strip())
        # `*` in one day field leaves the choice to the other.
        days, last_day = ([], False) if day in ANY and weekday not in ANY else self._days(day)
        weekdays, week, last = ([], None, []) if weekday in ANY else self._weekdays(weekday)
        months = self._list(MONTH, MONTH.numbered(month).split(","))
        longest = max(calendar.monthrange(LEAP_YEAR, month)[1] for month in months)
        if weekday in ANY and not last_day and days[0] > longest:
            names = " or ".join(MONTH_NAMES[month - 1] for month in months)
            raise InvalidInput(f"it would never run, as there is no day {days[0]} in {names}")
        return Fields(
            seconds=self._list(SECOND, second.split(",")),
            minutes=self._list(MINUTE, minute.split(",")),
            hours=self._list(HOUR, hour.split(",")),
            months=months,
            days=days,
            last_day=last_day,
            weekdays=weekdays,
            week=week,
            last_weekdays=last,
        )

    def _split(self, pattern: str) -> list[str]:
        if pattern.startswith("@") and pattern not in SHORTHANDS:
            raise InvalidInput(f"the shorthands are {', '.join(SHORTHANDS)}")
        parts = SHORTHANDS.get(pattern, pattern).split()
        if self.stored:
            parts = ["*"] * (5 - len(parts)) + parts
        if len(parts) not in (5, 6):
            raise InvalidInput(
                "it needs five fields (minute, hour, day of month, month, weekday), "
                f"or six with seconds first, and has {len(parts)}"
            )
        return parts if len(parts) == 6 else ["0", *parts]

    def _days(self, text: str) -> tuple[list[int], bool]:
        items = text.split(",")
        self._refuse_repeats(DAY, [item for item in items if item == "L"])
        return self._list(DAY, [item for item in items if item != "L"]), "L" in items

    def _weekdays(self, text: str) -> tuple[list[int], int | None, list[int]]:
        text, marked, week = WEEKDAY.numbered(text).partition("#")
        if marked and (week not in ("1", "2", "3", "4", "5") or set(text) & set(",-/L")):
            raise WEEKDAY.error("# takes one weekday and a number from 1 to 5, as in 1#2")
        items = text.split(",")
        last = [item for item in items if re.fullmatch("[0-7]L", item)]
        plain = [item for item in items if item not in last]
        last_weekdays = self._list(WEEKDAY, [item[0] for item in last])
        return self._list(WEEKDAY, plain), int(week) if marked else None, last_weekdays

    def _list(self, field: Field, items: list[str]) -> list[int]:
        values = [value for item in items for value in self._item(field, item)]
        # What an H stands for is not the writer's doing, so it may meet another value.
        if not any(item.startswith("H") for item in items):
            self._refuse_repeats(field, [str(value) for value in values])
        return sorted(set(values))

    def _refuse_repeats(self, field: Field, values: list[str]) -> None:
        # Harmless to us, but a BullMQ 6 worker would throw on it and so end the schedule.
        repeated = [value for value, count in Counter(values).items() if count > 1]
        if repeated and not self.stored:
            raise field.error(f"{repeated[0]} is given twice")

    def _item(self, field: Field, item: str) -> set[int]:
        match = RANGE.fullmatch(item) or HASHED.fullmatch(item)
        if not match:
            raise field.error(f"{item!r} is not a value, a range or a step{_hint(field)}")
        low, high, step = _bounds(field, match)
        if match.re is HASHED:
            # Without a step, H is one value of the range; with one, it shifts the start.
            span = high - low + 1
            step = step if match["step"] else span
            pick = zlib.crc32(ascii((self.seed, field.label)).encode())
            low += pick % min(step, span)
        elif match["low"] and not match["high"] and not match["step"]:
            high = low
        return {value % 7 if field is WEEKDAY else value for value in range(low, high + 1, step)}


def _bounds(field: Field, match: re.Match[str]) -> tuple[int, int, int]:
    low, high = int(match["low"] or field.low), int(match["high"] or field.high)
    step = int(match["step"] or 1)
    for value in (low, high):
        if not field.low <= value <= field.high:
            raise field.error(f"{value} is not between {field.low} and {field.high}")
    if low > high:
        advice = "write two ranges" + (", or 7 for Sunday" if field is WEEKDAY else "")
        raise field.error(f"the range {low}-{high} runs backwards; {advice}")
    if step == 0:
        raise field.error("a step must be at least 1")
    return low, high, step


def _hint(field: Field) -> str:
    if field is DAY:
        return " (L alone is the last day; W and L-1 are not supported)"
    if field is WEEKDAY:
        return " (names have three letters; 5L is the last Friday and 1#2 the second Monday)"
    return " (names have three letters)" if field is MONTH else ""
