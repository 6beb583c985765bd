"""Durations and instants as users give them, and as Redis stores them: in milliseconds."""

import math
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeAlias
from zoneinfo import ZoneInfo

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.integers import stored_number, whole
from queuecore.model.parsing import parse_instant, parse_zone

Duration: TypeAlias = timedelta | float
Instant: TypeAlias = datetime | str

MINUTE_MS = 60_000
MAX_DURATION_MS = 100 * 366 * 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
# Far enough from the end of datetime's range to be shown in any zone.
_LAST_MS = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) // MILLISECOND
# As milliseconds, anything less is before March 1973. As seconds, it covers 3,000 years.
_FIRST_PLAUSIBLE_MS = 10**11


def to_ms(duration: object, what: str = "A duration") -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or seconds != seconds:
        raise InvalidInput(f"{what} must be a timedelta or a number of seconds.")
    if seconds < 0:
        raise InvalidInput(f"{what} cannot be negative.")
    if seconds > MAX_DURATION_MS / 1000:
        raise LimitExceeded(f"{what} is over the limit of 100 years.")
    # Rounding a tiny duration to zero would turn it into "none".
    return max(round(seconds * 1000), math.ceil(min(seconds, 1)))


def instant_ms(instant: object, what: str = "A time") -> int:
    """An aware datetime, or text with an offset or a zone."""
    if isinstance(instant, str):
        try:
            instant = parse_instant(instant)
        except InvalidInput as error:
            raise InvalidInput(f"{what}: {error}") from None
    if not isinstance(instant, datetime):
        raise InvalidInput(f"{what} must be a datetime or ISO 8601 text.")
    if instant.utcoffset() is None:
        raise InvalidInput(f"{what} has no UTC offset or time zone, so it is ambiguous.")
    ms = (instant - _EPOCH) // MILLISECOND
    if ms > _LAST_MS:
        raise InvalidInput(f"{what} must be before the year 9999.")
    return max(ms, 0)


def timestamp_ms(value: object, what: str, long_ago: bool = False) -> int:
    """As `instant_ms`, or Unix milliseconds, which is how BullMQ's options give a time.

    With `long_ago`, a number too small even for Unix seconds passes, as a way to say just that.
    """
    if not isinstance(value, int | float):
        return instant_ms(value, what)
    if (10**9 if long_ago else 1) <= value < _FIRST_PLAUSIBLE_MS:
        raise InvalidInput(
            f"{what} is in Unix milliseconds, so {value} is in {from_ms(value).year}. "
            "If that is in seconds, multiply it by 1,000."
        )
    return whole(value, what, 0, _LAST_MS)


def from_ms(ms: float) -> datetime:
    """Other writers can store any number, so it is held within datetime's range."""
    return _EPOCH + MILLISECOND * (ms if 0 <= ms <= _LAST_MS else min(max(ms, 0), _LAST_MS))


def stored_time(value: object) -> datetime | None:
    """None if the value is absent or no number."""
    ms = stored_number(value)
    return None if ms is None else from_ms(ms)


def local_ms() -> int:
    """The present by this machine's clock, which may differ from Redis's."""
    return time.time_ns() // 1_000_000


def duration_of(ms: float) -> timedelta:
    return timedelta(milliseconds=min(max(ms, 0), MAX_DURATION_MS))


def zone(name: object) -> ZoneInfo:
    """Any IANA key, as Redis or a setting may hold it, or else what `parse_zone` reads."""
    if isinstance(name, ZoneInfo) and name.key:
        return name
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        return parse_zone(str(name))


def check_zone(given: object, stored: str | None = None) -> ZoneInfo:
    """A newly chosen zone. A misleading key such as EST passes only as a ZoneInfo, or if stored."""
    return parse_zone(given) if isinstance(given, str) and given != stored else zone(given)


def local_zone() -> ZoneInfo:
    """The zone of this process, in which BullMQ reads a cron pattern that names none."""
    name = os.environ.get("TZ") or str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    try:
        return zone(name.lstrip(":"))
    except InvalidInput:
        return ZoneInfo("UTC")
