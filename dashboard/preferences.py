"""The operator's theme and time zone, which their browser keeps in cookies."""

from contextlib import suppress
from zoneinfo import ZoneInfo

from django.conf import settings
from django.http import HttpRequest

from queuecore.errors import InvalidInput
from queuecore.model.times import zone

THEMES = ("auto", "light", "dark")
ZONE_COOKIE = "queuedeck_zone"
BROWSER_ZONE_COOKIE = "queuedeck_browser_zone"


def theme_of(request: HttpRequest) -> str:
    theme = request.COOKIES.get("queuedeck_theme")
    return theme if theme in THEMES else "auto"


def zone_of(request: HttpRequest) -> ZoneInfo:
    """The chosen zone, else the browser's, else the project's."""
    for cookie in (ZONE_COOKIE, BROWSER_ZONE_COOKIE):
        if name := request.COOKIES.get(cookie):
            with suppress(InvalidInput):
                return zone(name)
    return zone(settings.TIME_ZONE or "UTC")
