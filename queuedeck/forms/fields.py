"""Durations, times, zones and JSON, as people type them."""

import re
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.utils import timezone

from queuecore.errors import InvalidInput
from queuecore.times import zone
from queuedeck.actions.arguments import JsonTextField

UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
SPELLINGS = {
    **{unit: unit for unit in UNIT_MS},
    **dict.fromkeys(("day", "days"), "d"),
    **dict.fromkeys(("hr", "hour", "hours"), "h"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "m"),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
}
# Only these hold cities. "Etc/GMT+5" is five hours behind, which nobody typing "GMT+5" means.
CITY_ZONE = re.compile(
    r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/(?!(?:North|South|West)$)"
)
AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?) *([a-z]+) *")


class DurationField(forms.Field):
    """ "1h 30m" in the page, milliseconds in Python."""

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"placeholder": "Such as 30s, 15m, 2h or 7d", "autocomplete": "off"}

    def to_python(self, value: Any) -> int | None:
        text = str(value or "").strip().lower()
        if text in ("", "0"):
            return 0 if text else None
        parts = AMOUNT.findall(text)
        if AMOUNT.sub("", text) or any(unit not in SPELLINGS for _, unit in parts):
            raise forms.ValidationError(
                "Write a duration with its unit, such as 30s, 1h 30m or 7d."
            )
        return round(sum(Decimal(amount) * UNIT_MS[SPELLINGS[unit]] for amount, unit in parts))

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, int):
            return value
        parts = []
        for unit, size in UNIT_MS.items():
            amount, value = divmod(value, size)
            parts += [f"{amount}{unit}"] if amount else []
        return " ".join(parts)


class MomentField(forms.Field):
    """A wall-clock time in the current zone. One that the zone skips or repeats is refused."""

    widget = forms.TextInput({"type": "datetime-local"})

    def to_python(self, value: Any) -> datetime | None:
        if not value:
            return None
        try:
            moment = datetime.fromisoformat(value.strip())
        except ValueError:
            raise forms.ValidationError(
                "Enter a date and time, such as 2030-01-31 09:00."
            ) from None
        if not 1970 <= moment.year < 9999:
            raise forms.ValidationError("The year must be from 1970 to 9998.")
        if moment.tzinfo:
            return moment
        moment = moment.replace(tzinfo=timezone.get_current_timezone())
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise forms.ValidationError(
                f"{moment:%H:%M} on that day is skipped or repeated in {moment.tzinfo}, as its "
                "clocks change. Choose another time, or give it in UTC."
            )
        return moment

    def prepare_value(self, value: Any) -> Any:
        """A datetime shows as the wall clock of its own zone."""
        if not isinstance(value, datetime):
            return value
        # A browser takes the first value's seconds as the step, so keep them only if it has some.
        return value.replace(tzinfo=None).isoformat(timespec="seconds").removesuffix(":00")


def zone_name(typed: str) -> str:
    """The zone's own name for "new york" or "asia/tokyo". Any other text is left as it is."""
    return _zone_spellings().get("_".join(typed.lower().split()), typed.strip())


@cache
def _zone_spellings() -> dict[str, str]:
    names, cities = available_timezones(), defaultdict(list)
    for name in filter(CITY_ZONE.match, names):
        cities[name.rpartition("/")[2].lower()].append(name)
    unambiguous = {city: found[0] for city, found in cities.items() if len(found) == 1}
    return unambiguous | {name.lower(): name for name in names}


class ZoneField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"label": "Time zone", **options})

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"list": "zones", "autocomplete": "off", "placeholder": "Such as Europe/Berlin"}

    def to_python(self, value: Any) -> str:
        return zone_name(super().to_python(value) or "")

    def validate(self, value: Any) -> None:
        super().validate(value)
        try:
            if value:
                zone(value)
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None


class LargeText(forms.Textarea):
    """forms.js sends a long text as a file, since Django caps the other fields at 2.5 MB."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        if name not in files:
            return super().value_from_datadict(data, files, name)
        files[name].seek(0)
        return files[name].read().decode(errors="replace")


class JsonField(JsonTextField):
    widget = LargeText({"rows": 9, "spellcheck": "false"})


def switch(label: str, time: str, span: str) -> forms.ChoiceField:
    """Chooses between the fields whose `data-mode` is "time" and those where it is "span"."""
    choices = [("time", time), ("span", span)]
    return forms.ChoiceField(label=label, choices=choices, initial="time", widget=forms.RadioSelect)
