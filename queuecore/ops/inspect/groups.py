"""Reading a queue's groups, their limits, and its paused job names."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, get_args

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.groups import Group, GroupLimits, GroupOrder, parse_limits, parse_settings
from queuecore.model.integers import whole
from queuecore.model.keys import QueueRef
from queuecore.model.names import GroupName, check_group
from queuecore.model.times import from_ms
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command

GROUP_READ = Script("group_read")
GROUP_PLACES = Script("group_places")


def _group(defaults: dict[str, Any], row: list[Any]) -> Group:
    name, ready, running, deferred, oldest, own, paused, cause, until, head, blocked_at = row
    own_limits = jsontext.load_object(own)
    return Group(
        name,
        backlog=ready,
        running=running,
        deferred=deferred,
        oldest_ready_at=oldest and from_ms(oldest),
        limits=parse_limits(defaults | own_limits),
        own_limits=parse_limits(own_limits),
        paused=bool(paused),
        held_by=cause,
        held_until=until and from_ms(until),
        head=head,
        blocked_at=blocked_at and from_ms(blocked_at),
    )


def _read(queue: QueueRef, *arguments: str | int) -> Steps[list[Group]]:
    stored, rows = yield from GROUP_READ(queue, *arguments)
    defaults = jsontext.load_object(stored)
    return [_group(defaults, row) for row in rows]


def get_groups(
    queue: QueueRef, sort: str = "backlog", offset: int = 0, limit: int = 100
) -> Steps[list[Group]]:
    """The largest, oldest or busiest first. "blocked" lists only those, longest blocked first."""
    if sort not in (orders := get_args(GroupOrder)):
        raise InvalidInput(f"sort must be one of {', '.join(orders)}, not {sort!r:.40}.")
    limit = whole(limit, "limit", 1, min(queue.limits.page_rows, 1000))
    return (yield from _read(queue, sort, whole(offset, "offset", 0, 2**40), limit))


def get_group(queue: QueueRef, group: GroupName) -> Steps[Group]:
    """A group that has no jobs is empty, and has the default limits."""
    return (yield from _read(queue, "one", check_group(group)))[0]


def places_in_order(queue: QueueRef, ids: Sequence[str]) -> Steps[dict[str, int]]:
    """Of those jobs that have a place in an ordered group. A lower place runs sooner."""
    places = (yield from GROUP_PLACES(queue, *ids)) if ids else []
    return {job_id: int(place) for job_id, place in zip(ids, places, strict=True) if place}


def _settings(queue: QueueRef) -> Steps[tuple[GroupLimits, dict[str, datetime]]]:
    return parse_settings((yield from command(queue, "HGET", queue.meta, "ext.groups")))


def get_group_limits(queue: QueueRef, group: GroupName | None = None) -> Steps[GroupLimits]:
    """As they were set: a group's own, or the default."""
    if group is None:
        return (yield from _settings(queue))[0]
    return (yield from get_group(queue, group)).own_limits


def get_paused_job_names(queue: QueueRef) -> Steps[dict[str, datetime]]:
    """Each with the time of its pause."""
    return (yield from _settings(queue))[1]
