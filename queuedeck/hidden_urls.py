"""Keeps the URLs in the `QUEUEDECK` setting, which hold passwords, out of error reports."""

from django.conf import settings


class HiddenUrl(str):
    def __repr__(self) -> str:
        return "'<hidden>'"


def hide_urls() -> None:
    """Django's debug page and error mails print every setting whose name does not look secret."""
    given = getattr(settings, "QUEUEDECK", None)
    if not isinstance(given, dict):
        return
    further, channels = given.get("CONNECTIONS"), given.get("ALERT_CHANNELS")
    for entry in (given, *(further.values() if isinstance(further, dict) else ())):
        _hide(entry, "REDIS_URL")
    for name in channels if isinstance(channels, dict) else ():
        _hide(channels, name)
    _hide(given, "ALERT_WATCHDOG_URL")


def _hide(entry: object, key: str) -> None:
    if isinstance(entry, dict) and isinstance(entry.get(key), str):
        entry[key] = HiddenUrl(entry[key])
