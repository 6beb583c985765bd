"""Durations, times, zones, numbers and JSON, as people type them."""

import csv
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any, ClassVar

from django import forms
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from queuecore import RawJson
from queuecore.errors import InvalidInput, NotFound
from queuecore.model import parsing
from queuecore.model.options import PRIORITIES, parse_priority
from queuecore.model.times import check_zone, zone
from queuedeck import exactjson


class WithReading(forms.BoundField):
    """Puts how its value is read under the input. readings.js keeps that up as one types."""

    field: "ParsedField"

    def as_widget(self, *args: Any, **options: Any) -> SafeString:
        attributes = {"for": self.id_for_label, "data-kind": self.field.kind}
        zone_name = attributes["data-zone"] = timezone.get_current_timezone_name()
        if zone_field := getattr(self.form, "zone_field", ""):
            attributes["data-zone-field"] = zone_field
            zone_name = self.form[zone_field].value() or zone_name
        with suppress(NoReverseMatch):  # A project may use only the admin.
            attributes["data-url"] = reverse("queuedeck:reading")
        return format_html(
            '{}<output class="qd-reading"{}>{}</output>',
            super().as_widget(*args, **options),
            format_html_join("", ' {}="{}"', attributes.items()),
            self.field.reading(str(self.value() or ""), zone_name),
        )


class ParsedField(forms.Field):
    """Text for one of the shared parsers."""

    kind: ClassVar[str]
    attributes: ClassVar[dict[str, str]] = {}
    bound_field_class = WithReading

    def parse(self, text: str) -> Any:
        raise NotImplementedError

    def describe(self, value: Any) -> str:
        raise NotImplementedError

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"autocomplete": "off", **self.attributes}

    def to_python(self, value: Any) -> Any:
        text = "" if value is None else str(value).strip()
        try:
            return self.parse(text) if text else None
        except InvalidInput as error:
            raise forms.ValidationError(str(error)) from None

    def reading(self, text: str, zone_name: str) -> str:
        """Empty for text that is refused, or that would only be repeated."""
        with suppress(InvalidInput, NotFound), timezone.override(self._zone(zone_name)):
            if (described := self.describe(self.parse(text))) != text.strip():
                return f"Read as {described}"
        return ""

    def _zone(self, name: str) -> tzinfo:
        return zone(name) if name and self.kind == "time" else timezone.get_current_timezone()


class DurationField(ParsedField):
    """ "1h 30m" in the page, milliseconds in Python."""

    kind = "duration"
    attributes = {"placeholder": "Such as 30s, 15m, 2h or 7d"}

    def parse(self, text: str) -> int:
        return parsing.parse_duration(text)

    def describe(self, value: int) -> str:
        return parsing.describe_duration(value)

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, int):
            return value
        return "" if value == 0 == self.initial else parsing.format_duration(value)


class MomentField(ParsedField):
    """A time, by default in the current zone."""

    kind = "time"
    widget = forms.TextInput({"type": "datetime-local"})

    def parse(self, text: str) -> datetime:
        moment = parsing.parse_instant(text, timezone.get_current_timezone())
        if not 1970 <= moment.year < 9999:
            raise InvalidInput("The year must be from 1970 to 9998.")
        return moment

    def describe(self, value: datetime) -> str:
        return parsing.describe_instant(value)

    def prepare_value(self, value: Any) -> Any:
        """A datetime shows as the wall clock of its own zone."""
        if not isinstance(value, datetime):
            return value
        # A browser takes the first value's seconds as the step, so keep them only if it has some.
        return value.replace(tzinfo=None).isoformat(timespec="seconds").removesuffix(":00")


class ZoneField(ParsedField):
    kind = "zone"
    attributes = {"list": "zones", "placeholder": "Such as Europe/Berlin"}

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"label": "Time zone", **options})
        # The zone that the form opens with stays valid, even if it could not be chosen anew.
        self.stored: Callable[[], str | None] = lambda: None

    def parse(self, text: str) -> str:
        try:
            return parsing.parse_zone(text).key
        except InvalidInput:
            return check_zone(text, self.stored()).key

    def to_python(self, value: Any) -> str:
        return super().to_python(value) or ""

    def describe(self, value: str) -> str:
        return parsing.describe_zone(datetime.now(zone(value)))


class IntegerField(ParsedField):
    """Not `type="number"`, whose value each browser reads by its own locale."""

    kind = "integer"
    attributes = {"inputmode": "numeric"}

    def parse(self, text: str) -> int:
        return parsing.parse_integer(text)

    def describe(self, value: int) -> str:
        return str(value)


class PriorityField(ParsedField):
    kind = "priority"

    def parse(self, text: str) -> int | str:
        return parse_priority(text)

    def describe(self, value: int | str) -> str:
        return f"priority {PRIORITIES[value]}" if isinstance(value, str) else str(value)


PARSED_FIELDS = {field.kind: field for field in ParsedField.__subclasses__()}


class NamesField(forms.CharField):
    """Names separated by commas. One that holds a comma is quoted, as in CSV."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, **options})

    def clean(self, value: Any) -> list[str]:
        text = super().clean(self.prepare_value(value))
        try:
            rows = csv.reader(text.splitlines(), skipinitialspace=True)
            return [name.strip() for row in rows for name in row if name.strip()]
        except csv.Error:
            raise forms.ValidationError("One of the names is too long.") from None

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        quoted = ('"{}"'.format(n.replace('"', '""')) if {*n} & {*',"'} else n for n in value)
        return ", ".join(quoted)


class LargeText(forms.Textarea):
    """forms.js sends a long text as a file, since Django caps the other fields at 2.5 MB."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        if name not in files:
            return super().value_from_datadict(data, files, name)
        files[name].seek(0)
        return files[name].read().decode(errors="replace")


class JsonField(forms.CharField):
    """Hands on the typed text itself, so that nothing is respelled."""

    widget = LargeText({"rows": 9, "spellcheck": "false"})

    def clean(self, value: Any) -> RawJson:
        return RawJson(super().clean(value))

    def prepare_value(self, value: Any) -> Any:
        return exactjson.pretty(value.text) if isinstance(value, RawJson) else value


def switch(label: str, time: str, span: str) -> forms.ChoiceField:
    """Chooses between the fields whose `data-mode` is "time" and those where it is "span"."""
    choices = [("time", time), ("span", span)]
    return forms.ChoiceField(label=label, choices=choices, initial="time", widget=forms.RadioSelect)
