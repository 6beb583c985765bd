"""A page of rows, and the cursor to the next."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from django.db.models import Model, QuerySet

from queuecore.errors import InvalidInput, LimitExceeded
from queuedeck.conf import get_config

Row = TypeVar("Row")
Record = TypeVar("Record", bound=Model)


@dataclass(frozen=True)
class Listing(Generic[Row]):
    items: list[Row]
    next: str | None = None
    # Why a connection's rows are missing, by its alias.
    problems: dict[str, str] = field(default_factory=dict)
    # True while a scan for queues is still running, so that some may be missing.
    discovering: bool = False
    searched: float | None = None  # For a search, the percentage of jobs looked at so far.


def check_limit(limit: int) -> int:
    if limit < 1:
        raise InvalidInput("limit must be at least 1.")
    if limit > (maximum := get_config().max_page_rows):
        raise LimitExceeded(f"A page has at most {maximum:,} rows (MAX_PAGE_ROWS).")
    return limit


def page_rows(limit: int | None, usual: int) -> int:
    """The limit that was asked for, or the usual one as far as the settings allow."""
    return min(usual, get_config().max_page_rows) if limit is None else check_limit(limit)


def page_by_key(
    whole: Listing[Row], key: Callable[[Row], str], cursor: str | None, limit: int
) -> Listing[Row]:
    """A page of a list that is read whole. The cursor is a row's key, so rows may come and go."""
    rows = sorted(whole.items, key=key)
    if cursor:
        [last] = read_cursor(cursor, str)
        rows = [row for row in rows if key(row) > last]
    following = write_cursor(key(rows[limit - 1])) if len(rows) > limit else None
    return replace(whole, items=rows[:limit], next=following)


def newest_first(rows: QuerySet[Record], cursor: str | None, limit: int) -> Listing[Record]:
    """A page of a table. The cursor is a row's id."""
    rows = rows.order_by("-pk")
    if cursor:
        [last] = read_cursor(cursor, int)
        if not 0 <= last < 2**63:
            raise bad_cursor()
        rows = rows.filter(pk__lt=last)
    page = list(rows[: limit + 1])
    return Listing(page[:limit], write_cursor(page[limit - 1].pk) if len(page) > limit else None)


def write_cursor(*parts: str | int) -> str:
    return base64.urlsafe_b64encode(json.dumps(parts).encode()).decode().rstrip("=")


def read_cursor(cursor: str, *kinds: type) -> list[Any]:
    try:
        parts = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, RecursionError):
        parts = None
    if not isinstance(parts, list) or tuple(map(type, parts)) != kinds:
        raise bad_cursor()
    return parts


def bad_cursor() -> InvalidInput:
    return InvalidInput("The cursor is not one that this list gave out. Start from the first page.")
