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
    "@midnight": "0 0 * * *",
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

    @property
    def cycle(self) -> int:
        """How many values it has. Sunday is both 0 and 7."""
        return len(self.names) or self.high - self.low + 1

    def error(self, problem: str) -> InvalidInput:
        return InvalidInput(f"in the {self.label} field, {problem}")

    def numbered(self, text: str) -> str:
        """The text with each name, in full or cut to three letters or more, as its number."""
        for number, name in enumerate(self.names, self.low):
            spellings = "|".join(name[:length] for length in range(len(name), 2, -1))
            as_a_value = rf"(?<![\d/#])(?:{spellings})(?!\d)"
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

    @property
    def is_every_day(self) -> bool:
        longest = _longest(self.months)
        has_all_days = len({*self.days, *[longest] * self.last_day}) == longest
        return has_all_days or (len(self.weekdays) == 7 and not self.week)


def _longest(months: list[int]) -> int:
    return max(calendar.monthrange(LEAP_YEAR, month)[1] for month in months)


def split(pattern: str) -> list[str]:
    """The fields as they are written, or those that a shorthand stands for."""
    return SHORTHANDS.get(pattern.strip().lower(), pattern).split()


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
        months = self._list(MONTH, month.split(","))
        if week and (day not in ANY or len(weekdays) > 1) and not self.stored:
            # BullMQ 5 and 6 run such a pattern on different days.
            raise WEEKDAY.error(f"{weekday!r} needs one weekday, and * as the day of the month")
        longest = _longest(months)
        if weekday in ANY and not last_day and days[0] > longest:
            names = " or ".join(MONTH_NAMES[month - 1] for month in months)
            raise InvalidInput(f"it would never run, as there is no day {days[0]} in {names}")
        return Fields(
            seconds=self._list(SECOND, second.split(",")),
            minutes=self._list(MINUTE, minute.split(",")),
            hours=self._list(HOUR, hour.split(",")),
            months=months,
            days=[day for day in days if day <= longest],
            last_day=last_day,
            weekdays=weekdays,
            week=week,
            last_weekdays=last,
        )

    def _split(self, pattern: str) -> list[str]:
        if pattern.startswith("@") and pattern.lower() not in SHORTHANDS:
            raise InvalidInput(f"the shorthands are {', '.join(SHORTHANDS)}")
        parts = split(pattern)
        if self.stored:
            parts = ["*"] * (5 - len(parts)) + parts
        elif len(parts) == 6 and "?" in (parts[2], parts[4]):
            raise InvalidInput(_aws_advice(parts))
        if len(parts) not in (5, 6):
            raise InvalidInput(
                "it needs five fields (minute, hour, day of month, month, weekday), "
                f"or six with seconds first, and has {len(parts)}"
                + (" (there is no year field)" if len(parts) == 7 else "")
            )
        return parts if len(parts) == 6 else ["0", *parts]

    def _days(self, text: str) -> tuple[list[int], bool]:
        items = text.split(",")
        self._refuse_repeats(DAY, items, [item for item in items if item == "L"])
        return self._list(DAY, [item for item in items if item != "L"]), "L" in items

    def _weekdays(self, text: str) -> tuple[list[int], int | None, list[int]]:
        days, marked, week = text.partition("#")
        is_several = set(WEEKDAY.numbered(days)) & set(",-/L")
        if marked and (week not in ("1", "2", "3", "4", "5") or is_several):
            raise WEEKDAY.error(
                f"{text!r} is not one weekday, # and a number from 1 to 5, as in 1#2"
            )
        items = days.split(",")
        last = [item for item in items if re.fullmatch("[0-7]L", WEEKDAY.numbered(item))]
        plain = [item for item in items if item not in last]
        last_weekdays = self._list(WEEKDAY, [item[:-1] for item in last])
        return self._list(WEEKDAY, plain), int(week) if marked else None, last_weekdays

    def _list(self, field: Field, items: list[str]) -> list[int]:
        values = [value for item in items for value in self._item(field, item)]
        # What an H stands for is not the writer's doing, so it may meet another value.
        if not any(item.startswith("H") for item in items):
            names = dict(enumerate(field.names, field.low))
            self._refuse_repeats(field, items, [names.get(value, str(value)) for value in values])
        return sorted(set(values))

    def _refuse_repeats(self, field: Field, items: list[str], values: list[str]) -> None:
        # Harmless to us, but a BullMQ 6 worker would throw on it and so end the schedule.
        repeated = [value for value, count in Counter(values).items() if count > 1]
        if repeated and not self.stored:
            raise field.error(f"{repeated[0]} is given twice in {','.join(items)!r}")

    def _item(self, field: Field, item: str) -> set[int]:
        numbered = field.numbered(item)
        match = RANGE.fullmatch(numbered) or HASHED.fullmatch(numbered)
        if not match:
            raise field.error(f"{item!r} is not a value, a range or a step{_hint(field)}")
        low, high, step = _bounds(field, item, match)
        if step > field.cycle and not self.stored:
            raise field.error(
                f"{item!r} does not step by {step}, since the field starts again after "
                f"{field.cycle} values; use an interval (every) instead"
            )
        if match.re is HASHED:
            # Without a step, H is one value of the range; with one, it shifts the start.
            span = high - low + 1
            step = step if match["step"] else span
            pick = zlib.crc32(ascii((self.seed, field.label)).encode())
            low += pick % min(step, span)
        elif match["low"] and not match["high"] and not match["step"]:
            high = low
        values = range(low, high + 1, step)
        return {(value - field.low) % field.cycle + field.low for value in values}


def _bounds(field: Field, item: str, match: re.Match[str]) -> tuple[int, int, int]:
    low, high = int(match["low"] or field.low), int(match["high"] or field.high)
    step = int(match["step"] or 1)
    for value in (low, high):
        if not field.low <= value <= field.high:
            raise field.error(f"{value} is not between {field.low} and {field.high}")
    if low > high and not field.names:
        raise field.error(f"the range {item} runs backwards; write two ranges")
    if step == 0:
        raise field.error(f"a step must be at least 1, unlike {item!r}")
    # sat-mon and nov-feb go round the end of the week or year.
    return low, high + field.cycle * (low > high), step


def _aws_advice(parts: list[str]) -> str:
    """Read with seconds first, such a pattern would run up to 60 times too often."""
    cause = "this is AWS's form, which ends with a year, but six fields here start with seconds"
    if any(character.isdigit() for character in parts[4]):
        return f"{cause}; drop the year, and name the weekdays, since AWS's Sunday is 1"
    return f"{cause}; without the year it is {' '.join(parts[:5]).replace('?', '*')!r}"


def _hint(field: Field) -> str:
    if field is DAY:
        return " (L alone is the last day; W and L-1 are not supported)"
    if field is WEEKDAY:
        return (
            " (names are English, as mon or Monday; 5L is the last Friday, 1#2 the second Monday)"
        )
    return " (names are English, as jan or January)" if field is MONTH else ""
