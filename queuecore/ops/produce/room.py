"""Maximum sizes, as an add meets them. The script that adds is what enforces them."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from queuecore.errors import PartlyAdded, QueueError, QueueFull
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops.produce.plans import Entry
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

ROOM = Script("room")
SLICE_PLANS = 1000


class SizeLimit(NamedTuple):
    base: str  # The key prefix of its queue.
    group: str | None
    max_size: int
    size: int
    needed: int

    def error(self) -> QueueFull:
        queue = self.base.rsplit(":", 2)[1]
        what = f"The queue {queue}"
        if self.group is not None:
            what = f"The group {self.group!r} of the queue {queue}"
        room = self.max_size - self.size
        problem = f"has room for {room:,} of {self.needed:,} new jobs" if room > 0 else "is full"
        return QueueFull(
            f"{what} {problem}: its maximum size is {self.max_size:,}, and it holds {self.size:,}.",
            queue=queue,
            group=self.group,
            max_size=self.max_size,
        )


def require_room(queue: QueueRef, entries: Iterable[Entry]) -> Steps[None]:
    """Raises QueueFull unless all of them fit now, so that a large add is refused whole."""
    plans = list(Counter(entry[3] for entry in entries).items())
    needed: Counter[tuple[str, str | None]] = Counter()
    limits = {}
    for start in range(0, len(plans), SLICE_PLANS):
        for row in (yield from ROOM(queue, *chain(*plans[start : start + SLICE_PLANS]))):
            limit = SizeLimit(*row)
            key = limit.base, limit.group
            needed[key] += limit.needed
            limits[key] = limit._replace(needed=needed[key])
    for limit in limits.values():
        if limit.needed > max(limit.max_size - limit.size, 0):
            raise limit.error()


def stopped_midway(
    cause: QueueError, stored: list[Job], uncertain: int, total: int
) -> PartlyAdded | QueueFull:
    """The error of an add that has stored some of its jobs. A full queue is no outage."""
    partly = PartlyAdded(cause, stored, uncertain, total)
    if not isinstance(cause, QueueFull):
        return partly
    return QueueFull(
        str(partly), queue=cause.queue, group=cause.group, max_size=cause.max_size, stored=stored
    )
