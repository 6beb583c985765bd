"""Lists of jobs, over one queue or all, and one state or all."""

from collections.abc import Iterator
from typing import Any

from queuecore import Connection, ops
from queuecore.errors import InvalidInput
from queuecore.model.states import STATE_NAMES
from queuecore.ops.inspect import listing
from queuecore.ops.inspect.status import queue_statuses
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import get_queue, join_name, split_name
from queuedeck.services.queries.listing import (
    Listing,
    bad_cursor,
    page_rows,
    read_cursor,
    write_cursor,
)
from queuedeck.services.queries.matching import states_of
from queuedeck.services.queries.scope import gather, open_queue
from queuedeck.services.queries.search import STEP_SECONDS, search_jobs
from queuedeck.services.queries.summaries import FIELD_BYTES, JobSummary, summarize

# What needs attention comes before the long tail of completed jobs.
LIST_ORDER = (
    *("active", "failed", "waiting", "prioritized", "delayed", "waiting-children"),
    *("cancelled", "completed"),
)


def list_jobs(
    caller: Caller,
    queue: str | None = None,
    state: str | None = None,
    q: str = "",
    cursor: str | None = None,
    limit: int | None = None,
    search_seconds: float = STEP_SECONDS,
) -> Listing[JobSummary]:
    """State by state, then queue by queue: unfinished jobs in serving order, others newest first.

    A page may be short, or empty, before the last. Only `next` says whether there is more.
    """
    caller.require(Permission.VIEW, queue)
    limit = page_rows(limit, 50)
    if state is not None and state not in STATE_NAMES:
        raise InvalidInput(f"state must be one of {', '.join(STATE_NAMES)}.")
    states = states_of(state)
    if q.strip():
        found = search_jobs(caller, q, queue, state, cursor, limit, seconds=search_seconds)
        return Listing(found.jobs, found.next, found.problems, found.discovering, found.percent)

    at_state, at_queue, inner = read_cursor(cursor, str, str, str) if cursor else ("", "", "")
    if cursor and at_state not in states:
        raise bad_cursor()
    found_in = _sections(caller, queue, states)
    sections = sorted(found_in.items, key=_place)
    if cursor:
        sections = [entry for entry in sections if _place(entry) >= _place((at_state, at_queue))]

    rows: list[JobSummary] = []
    room, following = limit, None
    for section in sections:
        if room <= 0:
            following = write_cursor(*section, "")
            break
        start = inner if section == (at_state, at_queue) else ""
        page = ops.run(
            get_queue(section[1]), listing.list_jobs, section[0], start or None, room, FIELD_BYTES
        )
        rows += summarize(caller, section[1], page.items)
        room -= len(page.items)
        if page.next:
            following = write_cursor(*section, page.next)
            break
    if queue is not None and not rows:
        open_queue(caller, queue)
    return Listing(rows, following, found_in.problems, found_in.discovering)


def _sections(
    caller: Caller, queue: str | None, states: tuple[str, ...]
) -> Listing[tuple[str, str]]:
    """The (state, queue) pairs that may hold jobs."""
    if queue is not None and len(states) == 1:
        return Listing([(states[0], queue)])

    def read(alias: str, connection: Connection, names: list[str]) -> Iterator[tuple[str, str]]:
        for name, status in ops.run(connection, queue_statuses, names).items():
            for candidate in states:
                if status.counts[candidate]:
                    yield candidate, join_name(alias, name)

    return gather(caller, queue, read)


def _place(section: tuple[str, str]) -> tuple[Any, ...]:
    return LIST_ORDER.index(section[0]), split_name(section[1])
