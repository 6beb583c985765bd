"""Suspended jobs, by what they wait for."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from queuecore import Connection, WaitingFor, ops
from queuecore.model.times import from_ms
from queuecore.ops.inspect.search.query import quote
from queuecore.ops.inspect.status import queue_statuses
from queuecore.ops.workflows.counting import count_waits, queues_with_waits
from queuedeck.auth.access import Caller
from queuedeck.connections import join_name
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.scope import gather

COUNT_SECONDS = 3


@dataclass(frozen=True)
class WaitGroup:
    queue: str
    kind: str  # "signal", "time" or "children"
    name: str  # The signal's, or else the step's.
    count: int
    complete: bool  # If not, there are at least so many.
    next_end_at: datetime | None  # Only if the count is complete.
    state: str  # With `q`, it lists these jobs.
    q: str


def list_waits(caller: Caller, queue: str | None = None) -> Listing[WaitGroup]:
    """The largest group first. A job that waits for either of two signals is in both groups."""
    deadline, unread = time.monotonic() + COUNT_SECONDS, {}

    def read(alias: str, connection: Connection, names: list[str]) -> Iterator[WaitGroup]:
        names = ops.run(connection, queues_with_waits, names)
        for own, status in ops.run(connection, queue_statuses, names).items():
            if not (status.counts["delayed"] or status.counts["waiting-children"]):
                continue
            found, complete = ops.run(connection.queue(own), count_waits, deadline)
            if not complete and not found:  # No row would say so.
                unread[alias] = (
                    f"Queue {join_name(alias, own)!r} has too many delayed jobs to count its waits "
                    "in time. Search it for waits:* instead."
                )
            for (kind, name), (jobs, soonest) in found.items():
                yield WaitGroup(
                    join_name(alias, own),
                    kind,
                    name,
                    jobs,
                    complete,
                    from_ms(soonest) if soonest and complete else None,
                    "waiting-children" if kind == "children" else "delayed",
                    f"waits:{kind} waits:{quote(name)}",
                )

    listing = gather(caller, queue, read)
    listing.problems.update(unread)
    listing.items.sort(key=lambda group: (-group.count, group.queue, group.name))
    return listing


def wait_in_words(wait: WaitingFor) -> str:
    """What follows "It waits for"."""
    if wait.kind == "signal":
        return "the signal " + " or ".join(f"“{name}”" for name in wait.signals)
    return f"the {'children' if wait.kind == 'children' else 'end'} of “{wait.step}”"
