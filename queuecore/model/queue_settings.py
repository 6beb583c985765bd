"""A queue's settings, as its `meta` hash stores them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any
from zlib import crc32

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model import jsontext
from queuecore.model.integers import MAX_SAFE, stored_number, whole
from queuecore.model.names import check_list, check_text
from queuecore.model.options import MAX_PRIORITY
from queuecore.model.states import FINISHED
from queuecore.model.times import duration_of

MAX_BANDS = 100
RETENTION_FIELDS = {state: f"ext.retention.{state}" for state in FINISHED}
# The fields of `meta` that make up each setting.
SETTINGS = {
    "concurrency": ("concurrency",),
    "rate limit": ("max", "duration"),
    "default priority": ("ext.defaultPriority",),
    "bands": ("ext.bands",),
    **{f"retention of {state} jobs": (field,) for state, field in RETENTION_FIELDS.items()},
    "maximum size": ("ext.maxSize",),
}
NO_SETTINGS = "." * (len(SETTINGS) - 1)


@dataclass(frozen=True, slots=True)
class Band:
    """A named range of priorities from `first` to `last`, with its `count` of ready jobs."""

    name: str
    bandwidth: int
    offset: int
    first: int
    last: int
    count: int


@dataclass(frozen=True, slots=True)
class RateLimit:
    """At most `max` jobs start in each window of `duration`."""

    max: int
    duration: timedelta


def parse_rate_limit(maximum: str | None, duration: str | None) -> RateLimit | None:
    count, ms = stored_number(maximum), stored_number(duration)
    if count is None or ms is None or count == MAX_SAFE:  # The last is a hold's placeholder.
        return None
    return RateLimit(count, duration_of(ms))


@dataclass(frozen=True, slots=True)
class Retention:
    """How long, and how many, finished jobs of one state are kept. None sets no limit."""

    age: timedelta | None
    count: int | None


def parse_retention(meta: Mapping[str, str | None]) -> dict[str, Retention]:
    policies = {}
    for state, field in RETENTION_FIELDS.items():
        if rule := jsontext.load_object(meta.get(field)):
            age = stored_number(rule.get("age"))
            count = stored_number(rule.get("count"))
            policies[state] = Retention(None if age is None else duration_of(age), count)
    return policies


def check_bands(bands: Any) -> list[tuple[str, int]]:
    checked: dict[str, int] = {}
    for given in bands.items() if isinstance(bands, Mapping) else check_list(bands, "The bands"):
        band = asdict(given) if isinstance(given, Band) else given
        pair = (band.get("name"), band.get("bandwidth")) if isinstance(band, Mapping) else band
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InvalidInput("Each band is a name and a bandwidth.")
        if (name := check_text(pair[0], "A band's name")) in checked:
            raise InvalidInput(f"Two bands are called {name!r}.")
        checked[name] = whole(pair[1], f"The bandwidth of {name}", 1)
        if len(checked) > MAX_BANDS:
            raise LimitExceeded(f"That is over the limit of {MAX_BANDS} bands.")
    if (total := sum(checked.values())) > MAX_PRIORITY:
        raise InvalidInput(
            f"The bands span {total:,} priorities, but the highest priority is {MAX_PRIORITY:,}."
        )
    return list(checked.items())


def parse_bands(stored: str | None) -> list[tuple[str, int]]:
    try:
        return check_bands(jsontext.load(stored)) if stored else []
    except InvalidInput:
        return []


def settings_version(meta: Mapping[str, str | None]) -> str:
    return ".".join(version_part(meta, setting) for setting in SETTINGS)


def version_part(meta: Mapping[str, str | None], setting: str) -> str:
    values = [meta.get(name) or "" for name in SETTINGS[setting]]
    # A hold stands in a maximum for BullMQ's workers, which is no setting.
    if not values[0] or setting == "rate limit" and values[0] == str(MAX_SAFE):
        return ""
    return f"{crc32(' '.join(values).encode()):x}"
