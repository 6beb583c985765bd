"""Durations: `90s`, `1h30`, `2 hours and 5 minutes`, `PT15M` and `01:30:00`."""

import re
from collections.abc import Iterator
from decimal import Decimal

from queuecore.model.parsing.numbers import parse_decimal
from queuecore.model.parsing.text import normalize, unreadable

UNIT_MS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_WORDS = {"w": "week", "d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}
_SHORT = {"wk": "w", "hr": "h", "min": "m", "sec": "s", "msec": "ms", "milli": "ms"}
_SPELLINGS = {unit: unit for unit in UNIT_MS} | {
    word + plural: unit
    for word, unit in [*_SHORT.items(), *((word, unit) for unit, word in _WORDS.items())]
    for plural in ("", "s")
}
_CALENDAR_UNIT = re.compile(r"(?:mo|mon|mth|month|y|yr|year)s?")
# What a last number with no unit counts, as in 1h30.
_NEXT_UNIT = {"h": "m", "m": "s"}

_AMOUNT = r"(?:[0-9]+(?:[.,][0-9]+)?|\.[0-9]+)"
_PART = re.compile(rf"({_AMOUNT}|an?(?= )) ?([a-z]+|$)(?:,? and |, ?| )?", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:(?P<d>[0-9]+) ?(?:d|days?),? )?"
    r"(?P<h>[0-9]+):(?P<m>[0-5][0-9]):(?P<s>[0-5][0-9](?:[.,][0-9]+)?)"
)
_ISO = re.compile(
    rf"P(?=.)(?:(?P<w>{_AMOUNT})W)?(?:(?P<d>{_AMOUNT})D)?"
    rf"(?:T(?=.)(?:(?P<h>{_AMOUNT})H)?(?:(?P<m>{_AMOUNT})M)?(?:(?P<s>{_AMOUNT})S)?)?",
    re.IGNORECASE,
)
_NOT_A_DURATION = "is not a duration. Write it with its unit, such as 30s, 1h 30m or 7d."
_NO_FIXED_LENGTH = "has no fixed length, as months and years vary. Write it in days, such as 30d."


def parse_duration(text: str, default_unit: str | None = None) -> int:
    """Milliseconds. A number alone, other than 0, is refused unless there is a `default_unit`."""
    text = normalize(text)
    if found := _ISO.fullmatch(text) or _CLOCK.fullmatch(text):
        parts = found.groupdict("0").items()
        amounts = {unit: Decimal(digits.replace(",", ".")) for unit, digits in parts}
    elif re.fullmatch(_AMOUNT, text) and (default_unit or not parse_decimal(text)):
        amounts = {default_unit or "s": parse_decimal(text)}
    else:
        _refuse_known_mistakes(text)
        amounts = _amounts_by_unit(text)
    ms = sum(amount * UNIT_MS[unit] for unit, amount in amounts.items())
    # Rounding a tiny duration to zero would turn it into "none".
    return max(round(ms), 1) if ms else 0


def _refuse_known_mistakes(text: str) -> None:
    if re.match(r"- ?[0-9.P]", text):
        raise unreadable(text, "is negative, which a duration cannot be.")
    if re.fullmatch("[0-9]+:[0-5][0-9]", text):
        first, second = map(int, text.split(":"))
        raise unreadable(
            text, f"could mean {first}h {second}m or {first}m {second}s. Write it as one of these."
        )
    if re.match("P[0-9.,]+[YM]", text, re.IGNORECASE):
        raise unreadable(text, _NO_FIXED_LENGTH)


def _amounts_by_unit(text: str) -> dict[str, Decimal]:
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text):
        raise unreadable(text, _NOT_A_DURATION)
    amounts: dict[str, Decimal] = {}
    previous = ""
    for digits, word in parts:
        amount = Decimal(1) if digits.isalpha() else parse_decimal(digits)
        unit = _SPELLINGS.get(word.lower())
        if not word and digits.isdigit() and amount < 60:
            unit = _NEXT_UNIT.get(previous)
        if word == "M" and previous != "h":
            raise unreadable(
                text,
                f"could mean months or minutes. Write {digits}m for minutes, "
                "and months in days, such as 30d.",
            )
        if _CALENDAR_UNIT.fullmatch(word.lower()):
            raise unreadable(text, _NO_FIXED_LENGTH)
        if unit is None:
            raise unreadable(text, _NOT_A_DURATION)
        if unit in amounts:
            raise unreadable(text, f"gives the {_WORDS[unit]}s twice.")
        amounts[unit], previous = amount, unit
    return amounts


def _split(ms: int) -> Iterator[tuple[int, str]]:
    for unit in ("d", "h", "m", "s", "ms"):
        amount, ms = divmod(ms, UNIT_MS[unit])
        if amount:
            yield amount, unit


def format_duration(ms: int) -> str:
    """Exactly, for a field: `1h 30m`."""
    return " ".join(f"{amount}{unit}" for amount, unit in _split(ms)) or "0s"


def describe_duration(ms: int) -> str:
    """Exactly, in words: `1 hour 30 minutes`."""
    words = (f"{amount} {_WORDS[unit]}{'' if amount == 1 else 's'}" for amount, unit in _split(ms))
    return " ".join(words) or "0 seconds"
