"""Lists as `{"results", "next"}`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from queuecore.model.integers import MAX_SAFE
from queuedeck.api.links import Links
from queuedeck.conf import get_config
from queuedeck.services import fields
from queuedeck.services.queries.listing import Listing, page_by_key, page_rows
from queuedeck.services.serializers import StrictSerializer

Row = TypeVar("Row")


class LimitField(fields.IntegerField):
    """The length of a page. Its bounds follow MAX_PAGE_ROWS, which the reads enforce."""

    def __init__(self, usual: int = MAX_SAFE) -> None:
        super().__init__(default=None, min_value=1, help_text="The most rows in a page.")
        self.usual = usual  # What the view's read takes when no limit is given.


class QueueQuery(StrictSerializer):
    queue = fields.CharField(default=None, max_length=2000, help_text="Only this queue.")


class CursorField(fields.CharField):
    def __init__(self) -> None:
        help_text = "Where to go on. Follow `next`, which has it."
        super().__init__(default=None, max_length=16_000, help_text=help_text)


class PageQuery(StrictSerializer):
    limit = LimitField()
    cursor = CursorField()


class ShortPageQuery(StrictSerializer):
    limit = LimitField(usual=50)
    cursor = CursorField()


@dataclass(frozen=True)
class Page(Generic[Row]):
    results: list[Row]
    next: str | None = None
    # Why the rows of a connection are missing, by its alias.
    problems: dict[str, str] = field(default_factory=dict)
    discovering: bool = False


def page(links: Links, listing: Listing[Row]) -> Page[Row]:
    following = links.again(cursor=listing.next) if listing.next else None
    return Page(listing.items, following, listing.problems, listing.discovering)


def cut(
    links: Links,
    whole: Listing[Row],
    key: Callable[[Row], str],
    cursor: str | None,
    limit: int | None,
) -> Page[Row]:
    limit = page_rows(limit, get_config().max_page_rows)
    return page(links, page_by_key(whole, key, cursor, limit))
