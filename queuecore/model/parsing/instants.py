"""Dates and times: ISO 8601, and its usual looser spellings that can mean only one thing."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from queuecore.errors import InvalidInput
from queuecore.model.parsing.text import normalize, unreadable
from queuecore.model.parsing.zones import describe_zone, parse_zone

# Written out, since the standard library's names follow the process's locale.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATES = [
    re.compile(pattern + r"(?![0-9])", re.IGNORECASE)
    for pattern in (
        r"(?P<year>[0-9]{4})([-/])(?P<month>[0-9]{1,2})\2(?P<day>[0-9]{1,2})",
        r"(?P<iso>[0-9]{8}|[0-9]{4}-?W[0-9]{2}(?:-?[1-7])?)",
        _WEEKDAY + r"(?P<day>[0-9]{1,2}) (?P<month>[a-z]{3,9})\.?,? (?P<year>[0-9]{4})",
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>[0-9]{1,2}),? (?P<year>[0-9]{4})",
    )
]
# As the `date` command prints it: Thu Jan 31 09:00:00 UTC 2030.
_YEAR_LAST = re.compile(r"^([A-Za-z]{3} [A-Za-z]{3} [0-9]{1,2}) ([0-9]+:.+) ([0-9]{4})$")
_TIME = re.compile(
    r"(?:[T_]|,? (?:at )?)(?P<hour>[0-9]{2}|[0-9](?![0-9]))"
    r"(?:(:?)(?P<minute>[0-9]{2})(?:\2(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?(?![0-9.:]|,[0-9])",
    re.IGNORECASE,
)
# A name after the offset only repeats it: `+0000 UTC`, `+01:00[Europe/Berlin]`.
_OFFSET = re.compile(
    r"(?:UTC|GMT)? ?(?P<sign>[-+])(?P<hours>[01]?[0-9]|2[0-3])"
    r"(?::?(?P<minutes>[0-5][0-9])(?::?(?P<seconds>[0-5][0-9]))?)?"
    r"(?: (?![AP]M)[A-Z]{3,4}| \([\w ]+\)|\[[\w/+-]+\])?",
    re.IGNORECASE,
)
_NOT_A_TIME = "is not a date and time. Write it in ISO 8601, such as 2030-01-31T09:00:00Z."


def parse_instant(text: str, zone: tzinfo | None = None) -> datetime:
    """An aware datetime. Text with no offset or zone is read in `zone`, or refused without one.

    A date alone is the start of that day. A time that its zone skips or repeats is refused.
    """
    text = normalize(text)
    try:
        day, rest = _read_date(_YEAR_LAST.sub(r"\1 \3 \2", text))
        clock, rest = _read_time(text, rest)
    except InvalidInput:
        raise
    except ValueError as error:
        raise unreadable(text, f"is not a date and time: {error}.") from None
    if zone and clock is not None:
        # Pages write a time with the abbreviation that the reader's own zone has then.
        for fold in (0, 1):
            moment = datetime.combine(day, clock.replace(fold=fold), zone)
            if rest and moment.tzname() == rest.upper():
                return moment
    if rest:
        zone = _read_zone(text, rest, has_time=clock is not None)
    if zone is None:
        raise unreadable(text, "has no UTC offset or time zone, so it is ambiguous.")
    moment = datetime.combine(day, clock or time(), zone)
    if clock is not None and moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise unreadable(
            text,
            f"is skipped or repeated in {zone}, as its clocks change. "
            "Choose another time, or give it in UTC.",
        )
    return moment


def _read_date(text: str) -> tuple[date, str]:
    for pattern in _DATES:
        if not (found := pattern.match(text)):
            continue
        rest = text[found.end() :]
        if iso := found.groupdict().get("iso"):
            return date.fromisoformat(iso.upper()), rest
        month = found["month"].lower()
        named = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(month))
        number = int(month) if month.isdigit() else next(named, 0)
        return date(int(found["year"]), number, int(found["day"])), rest
    if re.match(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}", text):
        raise unreadable(
            text, "could have the day or the month first. Start with the year, as in 2030-01-31."
        )
    raise unreadable(text, _NOT_A_TIME)


def _read_time(text: str, rest: str) -> tuple[time | None, str]:
    if not (found := _TIME.match(rest)):
        if re.match(r".[0-9]{1,2}[.,][0-9]", rest):
            raise unreadable(text, "needs a colon between the hour and the minutes, as in 09:30.")
        return None, rest.strip()
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if half := found["half"]:
        if not 1 <= hour <= 12:
            raise unreadable(text, "has AM or PM, so its hour must be from 1 to 12.")
        hour = hour % 12 + (12 if half in "pP" else 0)
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    return time(hour, minute, second, microsecond), rest[found.end() :].strip(", ")


def _read_zone(text: str, name: str, has_time: bool) -> tzinfo:
    if name.upper() in ("Z", "UTC", "GMT"):
        return UTC
    # Straight after a date, -09:00 may as well be the time.
    if has_time and (found := _OFFSET.fullmatch(name)):
        parts = {part: int(found[part] or 0) for part in ("hours", "minutes", "seconds")}
        return timezone(timedelta(**parts) * (-1 if found["sign"] == "-" else 1))
    if re.search("[0-9]", name) and not name.lower().startswith("etc/"):
        raise unreadable(text, _NOT_A_TIME)
    return parse_zone(name.strip("[]"))


def describe_instant(moment: datetime) -> str:
    """In words, with its zone: `Thursday 31 January 2030, 09:00 Europe/Berlin (UTC+01:00)`."""
    clock = moment.time().isoformat("seconds").removesuffix(":00")
    return f"{moment:%A} {moment.day} {moment:%B %Y}, {clock} {describe_zone(moment)}"
