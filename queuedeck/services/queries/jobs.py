"""Lists of jobs, over one queue or all, and one state or all."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import attrgetter

from queuecore import Connection, ops
from queuecore.errors import InvalidInput
from queuecore.model.states import STATE_NAMES
from queuecore.ops.inspect import listing
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.inspect.status import queue_statuses
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import get_queue, join_name
from queuedeck.services.queries.interleaving import Line, Row, interleave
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

INTERLEAVED = ":"  # In a cursor, in the place of one queue's name.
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
    counts: Mapping[str, Mapping[str, int]] | None = None,
) -> Listing[JobSummary]:
    """State by state: unfinished jobs in serving order, others newest first.

    The jobs of several queues are interleaved by their times.

    A page may be short, or empty, before the last. Only `next` says whether there is more.
    Give the `counts` of the caller's queues, by name, if they have just been read.
    """
    caller.require(Permission.VIEW, queue)
    limit = page_rows(limit, 50)
    if state is not None and state not in STATE_NAMES:
        raise InvalidInput(f"state must be one of {', '.join(STATE_NAMES)}.")
    states = states_of(state)
    if q.strip():
        found = search_jobs(caller, q, queue, state, cursor, limit, seconds=search_seconds)
        return Listing(found.jobs, found.next, found.problems, found.discovering, found.percent)

    at_state, kind, inner = read_cursor(cursor, str, str, str) if cursor else ("", "", "")
    order = ["ready"] if state == "ready" else [name for name in LIST_ORDER if name in states]
    if cursor and at_state not in order:
        raise bad_cursor()
    if counts is None or queue is not None:
        found_in = _lines(caller, queue, states)
    else:
        found_in = Listing([Line(n, one) for n in counts for one in states if counts[n][one]])

    rows: list[JobSummary] = []
    following = None
    for name in order[order.index(at_state) if cursor else 0 :]:
        if not (lines := [line for line in found_in.items if line.state in states_of(name)]):
            continue
        if len(rows) >= limit:
            following = write_cursor(name, "", "")
            break
        place = (kind, inner) if name == at_state else ("", "")
        jobs, rest = _next_rows(caller, name, lines, *place, limit - len(rows))
        rows += jobs
        if rest:
            following = write_cursor(name, *rest)
            break
    if queue is not None and not rows:
        open_queue(caller, queue)
    return Listing(rows, following, found_in.problems, found_in.discovering)


def _next_rows(
    caller: Caller, state: str, lines: list[Line], kind: str, cursor: str, limit: int
) -> tuple[list[JobSummary], tuple[str, str] | None]:
    """Also the kind of cursor that goes on, and that cursor. A list keeps its first kind."""
    queues = {line.queue for line in lines}
    kind = kind or (INTERLEAVED if len(queues) > 1 else lines[0].queue)
    if kind == INTERLEAVED:
        rows, rest = interleave(lines, cursor, limit)
        jobs = _read_rows(caller, rows)
    elif kind in queues:
        page = ops.run(
            get_queue(kind), listing.list_jobs, state, cursor or None, limit, FIELD_BYTES
        )
        jobs, rest = summarize(caller, kind, page.items), page.next
    else:  # That queue has run out of such jobs, and whatever the others have is new.
        jobs, rest = [], None
    return jobs, (kind, rest) if rest else None


def _read_rows(caller: Caller, rows: list[Row]) -> list[JobSummary]:
    found: dict[tuple[Line, str], JobSummary] = {}
    for line, own in groupby(sorted(rows, key=attrgetter("line")), attrgetter("line")):
        ids = [row.id for row in own]
        jobs = ops.run(get_queue(line.queue), read_jobs, ids, FIELD_BYTES, line.state)
        still = [job for job in jobs if job and job.state == line.state]
        found |= {(line, job.id): job for job in summarize(caller, line.queue, still)}
    return [found[row.line, row.id] for row in rows if (row.line, row.id) in found]


def _lines(caller: Caller, queue: str | None, states: tuple[str, ...]) -> Listing[Line]:
    """Those that may hold jobs."""
    if queue is not None and len(states) == 1:
        return Listing([Line(queue, states[0])])

    def read(alias: str, connection: Connection, names: list[str]) -> Iterator[Line]:
        for name, status in ops.run(connection, queue_statuses, names).items():
            yield from (Line(join_name(alias, name), one) for one in states if status.counts[one])

    return gather(caller, queue, read)
