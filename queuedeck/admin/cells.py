"""Values as the admin shows them. Whatever is not built here is escaped as text."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.utils import dateformat, timezone
from django.utils.html import format_html, format_html_join

from queuecore import RawJson
from queuedeck import exactjson
from queuedeck.services.queries.audit import AuditView
from queuedeck.templatetags.queuedeck_pages import span


def shown(value: Any) -> str:
    if value is None or value == "":
        return "-"
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, datetime):
        return dateformat.format(timezone.localtime(value), "Y-m-d H:i:s T")
    if isinstance(value, timedelta):
        return span(value)
    if isinstance(value, RawJson):
        return block(exactjson.pretty(value.text))
    return value if isinstance(value, str) else str(value)


def block(text: str) -> str:
    return format_html('<pre class="qd-block">{}</pre>', text)


def badge(state: str) -> str:
    return format_html('<span class="qd-badge" data-state="{0}">{0}</span>', state)


def link(url: str, text: Any) -> str:
    return format_html('<a href="{}">{}</a>', url, shown(text))


def joined(parts: Iterable[Any]) -> str:
    return format_html_join(", ", "{}", ((shown(part),) for part in parts))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Empty if there are no rows."""
    cells = (format_html_join("", "<td>{}</td>", ((shown(v),) for v in row)) for row in rows)
    body = format_html_join("", "<tr>{}</tr>", ((row,) for row in cells))
    head = format_html_join("", '<th scope="col">{}</th>', ((text,) for text in headings))
    return body and format_html(
        "<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>", head, body
    )


def history(entries: Iterable[AuditView]) -> str:
    rows = ((e.at, e.actor, e.action, badge(e.outcome), e.detail, e.reason) for e in entries)
    return table(("When", "Who", "Action", "Outcome", "Detail", "Reason"), rows)
