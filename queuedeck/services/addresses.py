"""Addresses of the console's pages, for where there is no request to take them from."""

from contextlib import suppress
from urllib.parse import urlencode

from django.conf import settings
from django.urls import NoReverseMatch, reverse

from queuedeck.conf import get_config
from queuedeck.urlnames import segment


def is_standalone() -> bool:
    return hasattr(settings, "QUEUEDECK_SITE")


def page_path(*segments: object, **query: str) -> str:
    """From the console's root. It needs no URLconf, which a worker's project may not have."""
    path = "/".join(segment(str(part)) for part in segments)
    return f"{path}?{urlencode(query, errors='replace')}" if query else path


def console_url() -> str:
    """With a slash at its end. Empty if the settings give no hint of it."""
    if given := get_config().console_url:
        return f"{given.rstrip('/')}/"
    if site := getattr(settings, "QUEUEDECK_SITE", None):
        with suppress(FileNotFoundError):  # It is written when the site is first served.
            return str(site.public_url or site.data.address.read_text())
        return ""
    hosts = [host for host in settings.ALLOWED_HOSTS if "." in host and host[0].isalpha()]
    if hosts and getattr(settings, "ROOT_URLCONF", None):
        with suppress(NoReverseMatch):
            return f"https://{hosts[0]}{reverse('queuedeck:overview')}"
    return ""
