"""Lists as `{"results", "next"}`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from queuecore.model.integers import MAX_SAFE
from queuedeck.api.routing import Ask
from queuedeck.conf import get_config
from queuedeck.services.arguments import Integer, Text
from queuedeck.services.queries.listing import Listing, page_by_key, page_rows

Row = TypeVar("Row")

QUEUE = Text("queue", "Only this queue.", max_length=2000)
CURSOR = Text("cursor", "Where to go on. Follow `next`, which has it.", max_length=16_000)


@dataclass(frozen=True, kw_only=True)
class Limit(Integer):
    """The length of a page. Its bounds follow MAX_PAGE_ROWS, which the reads enforce."""

    name: str = "limit"
    help: str = "The most rows in a page."
    minimum: int = 1
    usual: int = MAX_SAFE  # What the route's read takes when no limit is given.

    def schema(self) -> dict[str, Any]:
        bounds = {"default": page_rows(None, self.usual), "maximum": get_config().max_page_rows}
        return {**super().schema(), **bounds}


PAGING = (Limit(), CURSOR)
SHORT_PAGING = (Limit(usual=50), CURSOR)


@dataclass(frozen=True)
class Page(Generic[Row]):
    results: list[Row]
    next: str | None = None
    # Why the rows of a connection are missing, by its alias.
    problems: dict[str, str] = field(default_factory=dict)
    discovering: bool = False


def page(ask: Ask, listing: Listing[Row]) -> Page[Row]:
    following = ask.links.again(cursor=listing.next) if listing.next else None
    return Page(listing.items, following, listing.problems, listing.discovering)


def cut(
    ask: Ask, whole: Listing[Row], key: Callable[[Row], str], cursor: str | None, limit: int | None
) -> Page[Row]:
    limit = page_rows(limit, get_config().max_page_rows)
    return page(ask, page_by_key(whole, key, cursor, limit))
