"""Time zones, by IANA name or by city, in any letter case and with or without accents."""

import re
import unicodedata
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from queuecore.errors import InvalidInput
from queuecore.parsing.text import normalize, unreadable

# Only these hold cities. "Etc/GMT+5" is five hours behind, which nobody typing "GMT+5" means.
_CITY_ZONE = re.compile(
    r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/"
    r"(?!(?:North|South|West|.*/Center)$)"
)
# Each is also a well-known place in another zone.
_AMBIGUOUS_CITIES = {"cordoba", "la rioja", "merida", "san juan", "san luis", "victoria"}
# Files beside the zones, which mean something else on each machine.
_NOT_ZONES = {"localtime", "Factory"}
# IANA has EST and MST, but as fixed offsets: in summer they are an hour off what people mean.
_ABBREVIATIONS = {
    abbreviation: place
    for place, abbreviations in {
        "America/New_York": "est edt et",
        "America/Chicago": "cst cdt ct",
        "America/Denver or America/Phoenix": "mst mdt mt",
        "America/Los_Angeles": "pst pdt pt",
        "Europe/London": "bst",
        "Europe/Berlin": "cest",
        "Asia/Kolkata": "ist",
        "Asia/Tokyo": "jst",
        "Australia/Sydney": "aest aedt",
    }.items()
    for abbreviation in abbreviations.split()
}


def parse_zone(text: str) -> ZoneInfo:
    """The zone that `utc`, `europe/berlin` or `São Paulo` names. Its `key` is the IANA name."""
    text = normalize(text)
    key = _fold(text)
    if key in ("utc", "z"):
        return ZoneInfo("UTC")  # The usual case, which need not wait for the list of zones.
    if place := _ABBREVIATIONS.get(key):
        raise unreadable(
            text,
            "is an abbreviation, which does not say where and when the clocks change. "
            f"Name the time zone by its place, such as {place}.",
        )
    if name := _spellings().get(key):
        return ZoneInfo(name)
    if re.fullmatch(r"(?:utc|gmt)? ?[-+] ?[0-9:]+", key):
        raise unreadable(
            text, "is an offset, not a time zone. Name the place, such as Europe/Berlin."
        )
    in_us = "us/" + re.sub("(?: standard| daylight)? time$", "", key)  # "Eastern Time"
    close = [in_us] if in_us in _spellings() else get_close_matches(key, _spellings(), 1, 0.8)
    hint = f"Did you mean {_spellings()[close[0]]}?" if close else ""
    raise InvalidInput(
        f"Unknown time zone {text[:60]!r}. {hint or 'Use an IANA name such as Europe/Berlin.'}"
    )


def describe_zone(moment: datetime) -> str:
    """The moment's zone with its offset then: `Europe/Berlin (UTC+01:00)`."""
    offset = "UTC" + moment.isoformat(timespec="minutes")[len("2030-01-31T09:00") :]
    name = getattr(moment.tzinfo, "key", "UTC")
    return offset.removesuffix("+00:00") if name in ("UTC", "Etc/UTC") else f"{name} ({offset})"


def _fold(name: str) -> str:
    letters = unicodedata.normalize("NFD", name.casefold())
    # A hyphen before a digit is a sign, as in Etc/GMT-5.
    spaced = re.sub(r"_|-(?=[a-z])", " ", re.sub("[\u0300-\u036f.'’]", "", letters))
    return re.sub(" ?/ ?", "/", spaced)


@cache
def _spellings() -> dict[str, str]:
    # Where a city has two names, they are one zone. The longer wins: Europe/Istanbul.
    names = sorted(available_timezones() - _NOT_ZONES, key=lambda name: (len(name), name))
    cities = {_fold(name.rpartition("/")[2]): name for name in names if _CITY_ZONE.match(name)}
    known = {city: name for city, name in cities.items() if city not in _AMBIGUOUS_CITIES}
    return known | {_fold(name): name for name in names}
