"""What conditions are read from. Each part is fetched once, and only if a rule asks for it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from queuecore import ops
from queuecore.errors import QueueError
from queuedeck.auth.access import Caller
from queuedeck.connections import all_connections, by_alias, join_name, split_name
from queuedeck.services.queries.health import RedisHealth, redis_health
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.queues import QueueView, list_queues


@dataclass
class UnchangedQueue:
    """What is known of a queue in which nothing changes, and nothing gets worse with time."""

    stamp: str | None
    view: QueueView | None = None
    # The operations of `look_into` that have found nothing in it.
    clear: set[Callable[..., Any]] = field(default_factory=set)


@dataclass
class Snapshot:
    caller: Caller
    now: datetime
    # By full name. These are read once, and kept here for the next check.
    resting: Mapping[str, UnchangedQueue] = field(default_factory=dict)

    @cached_property
    def _listing(self) -> Listing[QueueView]:
        kept = {name: rest.view for name, rest in self.resting.items() if rest.view}
        try:
            listing = list_queues(self.caller, skip=kept)
        except QueueError as error:
            return Listing([], problems=dict.fromkeys(all_connections(), str(error)))
        for view in listing.items:
            # A group can be unblocked without any job moving.
            if view.name in self.resting and not view.blocked_groups:
                self.resting[view.name].view = view
        return replace(listing, items=[*listing.items, *kept.values()])

    @cached_property
    def queues(self) -> dict[str, QueueView]:
        """Those that are not paused. A pause is on purpose, so it raises no alert."""
        return {view.name: view for view in self._listing.items if not view.paused}

    @cached_property
    def paused(self) -> set[str]:
        return {view.name for view in self._listing.items if view.paused}

    @cached_property
    def servers(self) -> list[RedisHealth]:
        return redis_health(self.caller)

    def has_read(self, queue: str) -> bool:
        """Whether the lack of a reading for this queue, or with "" for Redis, means all is well."""
        if not queue:
            return all(server.up for server in self.servers)
        if queue in self.queues or queue in self.paused:
            return True
        return not self._listing.discovering and split_name(queue)[0] not in self._listing.problems

    def look_into(
        self, operation: Callable[..., Any], times: Mapping[str, int], limit: int
    ) -> Iterator[tuple[str, list[str]]]:
        """Runs one of `score_ranges` for queues that may be on several connections."""
        wanted = {
            name: ms
            for name, ms in times.items()
            if name not in self.resting or operation not in self.resting[name].clear
        }
        for alias, own_times in by_alias(wanted).items():
            found = ops.run(all_connections()[alias], operation, own_times, limit)
            for own in own_times.keys() - found.keys():
                if rest := self.resting.get(join_name(alias, own)):
                    rest.clear.add(operation)
            for own, ids in found.items():
                yield join_name(alias, own), ids
