"""Reading and changing the query of the current page."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.http import HttpRequest
from django.utils.encoding import escape_uri_path

from queuecore.errors import InvalidInput
from queuedeck.templatetags.queuedeck_links import with_query

Row = TypeVar("Row")


def given(request: HttpRequest, name: str) -> str | None:
    return request.GET.get(name) or None


def number(request: HttpRequest, name: str, default: int = 0) -> int:
    text = request.GET.get(name, "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 16):
        raise InvalidInput(f"{name} must be a whole number, 0 or more.")
    return int(text) if text else default


def here(request: HttpRequest, **changes: Any) -> str:
    """This page's address with other query values. None removes one."""
    return with_query(escape_uri_path(request.path), {**request.GET.dict(), **changes})


def pager(request: HttpRequest, following: str | int | None) -> dict[str, Any]:
    """The context of parts/pager.html."""
    return {
        "first_page": given(request, "cursor") and here(request, cursor=None),
        "next_page": following and here(request, cursor=following),
    }


def paginate(
    request: HttpRequest, rows: Sequence[Row], size: int
) -> tuple[Sequence[Row], dict[str, Any]]:
    """One page of rows that were read whole, and its pager."""
    start = number(request, "cursor")
    start = start if start < len(rows) else 0
    end = min(start + size, len(rows))
    shown = f"{start + 1:,}–{end:,} of {len(rows):,}"
    return rows[start:end], {**pager(request, end if end < len(rows) else None), "shown": shown}
