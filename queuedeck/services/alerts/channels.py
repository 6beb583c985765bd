"""Sends through Apprise, which is imported only by a process that has something to send."""

import logging
import re
from typing import Literal, NamedTuple
from urllib.parse import parse_qs, urlencode

from queuedeck.conf import get_config
from queuedeck.services.masking import MASK

SEND_SECONDS = 20
# Chat services would call everyone for these, even in an error message that only quotes them.
MENTION = re.compile(r"@(?=everyone|here|channel|all\b)|<(?=[@!])")
URL_PART = re.compile(r"[\w%-]{6,}")


class Notification(NamedTuple):
    title: str
    body: str
    kind: Literal["failure", "success", "info"]
    incident: str = ""  # The same for an alert's two messages.


def tracks_incidents(channel: str) -> bool:
    """Whether the service closes an incident when it is told that its alert has resolved."""
    return get_config().alert_channels[channel].lower().startswith("pagerduty://")


def url_for(channel: str, notification: Notification) -> str:
    url = get_config().alert_channels[channel]
    if not (notification.incident and tracks_incidents(channel)):
        return url
    # Apprise would otherwise raise a second incident when the alert resolves.
    wanted = {"action": "map", "dedup": notification.incident}
    given = parse_qs(url.partition("?")[2])
    more = urlencode({name: value for name, value in wanted.items() if name not in given})
    return f"{url}{'&' if given else '?'}{more}" if more else url


def is_valid(url: str) -> bool:
    from apprise import Apprise

    # It logs a URL that it cannot read, secrets and all.
    log, nothing = logging.getLogger("apprise"), lambda record: False
    log.addFilter(nothing)
    try:
        return bool(Apprise().add(str(url)))
    finally:
        log.removeFilter(nothing)


def send(channel: str, notification: Notification) -> str:
    """Returns why it was not delivered, or "" if it was."""
    from apprise import Apprise

    url = url_for(channel, notification)
    if not is_valid(url):
        return "Apprise cannot read the channel's URL."
    title = " ".join(notification.title.split())
    title, body = (MENTION.sub("\\g<0>\u200b", text) for text in (title, notification.body))
    result = Apprise(str(url)).notify(
        body, title, notification.kind, body_format="text", timeout=SEND_SECONDS
    )
    if result:
        return ""
    said = [entry.message for entry in result.logs()]
    why = said[-1] if said else "The service did not take the message."
    for part in URL_PART.findall(url.partition("://")[2]):
        why = why.replace(part, MASK)
    return why[:500]
