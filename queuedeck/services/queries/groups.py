"""A queue's groups: how much each has waiting, its limits, and what holds it back."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta

from queuecore import Group, GroupLimits, ops
from queuecore.model.groups import GroupOrder
from queuecore.model.parsing import describe_duration
from queuecore.model.times import to_ms
from queuecore.ops.inspect import groups
from queuecore.ops.inspect.search.query import quote
from queuedeck import wording
from queuedeck.auth.access import Caller
from queuedeck.services.catalogue import offered
from queuedeck.services.queries.listing import (
    Listing,
    bad_cursor,
    page_rows,
    read_cursor,
    write_cursor,
)
from queuedeck.services.queries.scope import open_queue

USUAL_ROWS = 50
MAX_ROWS = 1000
STATUSES = {
    "paused": ("Paused", "warn"),
    "blocked": ("Blocked", "bad"),
    "order": ("In order", "info"),
    "rate_limited": ("Held", "info"),
    "rate": ("Rate limited", "info"),
    "concurrency": ("At its cap", "info"),
}


@dataclass(frozen=True)
class GroupView:
    queue: str
    name: str
    backlog: int
    running: int
    deferred: int
    oldest_ready_at: datetime | None
    oldest_ready_age: timedelta | None
    limits: GroupLimits
    own_limits: GroupLimits
    paused: bool
    held_by: str | None
    held_until: datetime | None
    reason: str | None
    head: str | None
    blocked_at: datetime | None
    full: bool
    q: str  # The search that finds its jobs.
    actions: tuple[str, ...]

    @property
    def status(self) -> tuple[str, str]:
        """A label and its tone."""
        if self.held_by:
            return STATUSES[self.held_by]
        if self.running:
            return "Running", "good"
        return ("Waiting" if self.backlog else "Idle"), "plain"

    @property
    def limits_text(self) -> str:
        return limits_in_words(self.limits)

    @property
    def has_own_limits(self) -> bool:
        return self.own_limits != GroupLimits()


def list_groups(
    caller: Caller,
    queue: str,
    sort: GroupOrder = "backlog",
    cursor: str | None = None,
    limit: int | None = None,
) -> Listing[GroupView]:
    """The order changes as jobs run, so a group can be on two pages or on none."""
    [offset] = read_cursor(cursor, int) if cursor else [0]
    if not 0 <= offset < 2**32:
        raise bad_cursor()
    rows = min(page_rows(limit, USUAL_ROWS), MAX_ROWS)
    opened = open_queue(caller, queue)
    found = ops.run(opened, groups.get_groups, sort, offset, rows)
    has_more = len(found) == rows and ops.run(opened, groups.get_groups, sort, offset + rows, 1)
    views = [_view(caller, queue, group) for group in found]
    return Listing(views, write_cursor(offset + rows) if has_more else None)


def get_group(caller: Caller, queue: str, name: str) -> GroupView:
    """Any name is a group's, so that it can be limited before its first job."""
    return _view(caller, queue, open_queue(caller, queue).get_group(name))


def search_for(group: str) -> str:
    return f"group:{quote(group)}"


def limits_in_words(limits: GroupLimits) -> str:
    words = []
    if limits.ordered:
        words.append("in order" + ", past failures" * (limits.on_failure == "continue"))
    elif limits.concurrency:
        words.append(f"{limits.concurrency:,} at once")
    if rate := limits.rate:
        words.append(f"{rate.max:,} in {describe_duration(to_ms(rate.duration))}")
    if limits.max_size:
        words.append(f"at most {wording.jobs(limits.max_size)}")
    return ", ".join(words)


def _view(caller: Caller, queue: str, group: Group) -> GroupView:
    actions = offered(caller, "group", queue, "paused" if group.paused else "running")
    of_use = {
        "unblock_group": group.blocked_at is not None,
        "remove_group_limits": group.own_limits != GroupLimits(),
    }
    oldest, maximum = group.oldest_ready_at, group.limits.max_size
    return GroupView(
        **{field.name: getattr(group, field.name) for field in fields(group)},
        queue=queue,
        oldest_ready_age=max(datetime.now(UTC) - oldest, timedelta()) if oldest else None,
        reason=group.reason,
        full=maximum is not None and group.backlog + group.running + group.deferred >= maximum,
        q=search_for(group.name),
        actions=tuple(name for name in actions if of_use.get(name, True)),
    )
