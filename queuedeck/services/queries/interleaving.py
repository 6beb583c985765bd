"""One state's jobs of several queues, in order of time.

Where a state is sorted by time, the cursor is the last row. Ready and running jobs stand in lines,
whose order is kept, so there the cursor has a place for each line that has been begun.
"""

import base64
import heapq
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from queuecore import ops
from queuecore.model.states import FINISHED
from queuecore.ops.inspect.listing import cursor_after, cursor_at
from queuecore.ops.inspect.timeline import SORTED_BY_TIME, Timed, Wanted, timed_pages
from queuedeck.connections import get_connection, get_queue, split_name
from queuedeck.services.queries.listing import bad_cursor, read_cursor, write_cursor

# Past this, the lines that have been begun are finished one after the other.
MAX_CURSOR = 4000


class Line(NamedTuple):
    queue: str
    state: str


class Row(NamedTuple):
    time: float
    line: Line
    id: str
    number: int  # In its line's page, from 1.


def interleave(lines: Sequence[Line], cursor: str, limit: int) -> tuple[list[Row], str | None]:
    """The next rows, and the cursor for the rest."""
    if lines[0].state in SORTED_BY_TIME:
        return _by_score(lines, cursor, limit)
    return _by_place(lines, cursor, limit)


def _by_score(lines: Sequence[Line], cursor: str, limit: int) -> tuple[list[Row], str | None]:
    """Rows are ordered by time, then id, then queue."""
    places = dict.fromkeys(lines, "")
    if cursor:
        score, job_id, queue = read_cursor(cursor, str, str, str)
        is_reversed = lines[0].state in FINISHED
        for line in lines:
            # Another queue's job of the same time and id may still be to come.
            is_ahead = line.queue != queue and (line.queue < queue) == is_reversed
            places[line] = cursor_at(line.state, score, job_id, inclusive=is_ahead)
    rows, _ = _merge(places, limit + 1)
    if len(rows) <= limit:
        return rows, None
    last = rows[limit - 1]
    return rows[:limit], write_cursor(repr(last.time), last.id, last.line.queue)


def _by_place(lines: Sequence[Line], cursor: str, limit: int) -> tuple[list[Row], str | None]:
    floor, begun = _unpack(cursor) if cursor else (Line("", ""), {})
    # Lines before the floor are done, and so are those whose place is None.
    left = [line for line in sorted(lines) if line >= floor and begun.get(line, "") is not None]
    read = left[:1] if len(cursor) > MAX_CURSOR else left
    rows, pages = _merge({line: begun.get(line) or "" for line in read}, limit)
    counts = {row.line: row.number for row in rows}
    for line, (page, _) in pages.items():
        if (count := counts.get(line, 0)) == len(page.items) and not page.next:
            begun[line] = None
        elif count:
            begun[line] = ops.run(get_queue(line.queue), cursor_after, line.state, page, count)
    left = [line for line in left if begun.get(line, "") is not None]
    return rows, _pack(left[0], begun) if left else None


def _merge(places: Mapping[Line, str], limit: int) -> tuple[list[Row], dict[Line, Timed]]:
    """First each line's next job is read, since a line can have only the rows that those leave."""
    is_reversed = any(line.state in FINISHED for line in places)
    pages = _read(places, dict.fromkeys(places, 1))
    heads = [row for line, timed in pages.items() for row in _rows(line, timed)]
    heads.sort(key=_order, reverse=is_reversed)
    # A line whose next job has just left is read whole.
    sizes = {line: limit for line, timed in pages.items() if None in timed.times}
    sizes |= {head.line: limit - rank for rank, head in enumerate(heads[:limit])}
    pages |= _read(places, {line: size for line, size in sizes.items() if pages[line].page.next})
    rows = [_rows(line, pages[line]) for line in sizes]
    return [*islice(heapq.merge(*rows, key=_order, reverse=is_reversed), limit)], pages


def _order(row: Row) -> tuple[float, str, str]:
    return row.time, row.id, row.line.queue


def _rows(line: Line, timed: Timed) -> Iterator[Row]:
    for number, (job_id, time) in enumerate(zip(timed.page.items, timed.times, strict=True), 1):
        if time is not None:
            yield Row(time, line, job_id, number)


def _read(places: Mapping[Line, str], sizes: Mapping[Line, int]) -> dict[Line, Timed]:
    def alias_of(line: Line) -> str:
        return split_name(line.queue)[0]

    pages: dict[Line, Timed] = {}
    for alias, own in groupby(sorted(sizes, key=alias_of), alias_of):
        lines = list(own)
        wanted = [Wanted(split_name(n.queue)[1], n.state, places[n], sizes[n]) for n in lines]
        pages.update(zip(lines, ops.run(get_connection(alias), timed_pages, wanted), strict=True))
    return pages


def _pack(floor: Line, begun: Mapping[Line, str | None]) -> str:
    kept = [[*line, place] for line, place in sorted(begun.items()) if line >= floor]
    return base64.urlsafe_b64encode(zlib.compress(json.dumps([floor, kept]).encode())).decode()


def _unpack(cursor: str) -> tuple[Line, dict[Line, str | None]]:
    try:
        text = zlib.decompressobj().decompress(base64.urlsafe_b64decode(cursor), 1 << 20)
        floor, kept = json.loads(text)
        begun = {Line(str(queue), str(state)): at and str(at) for queue, state, at in kept}
        return Line(*map(str, floor)), begun
    except (ValueError, TypeError, RecursionError, zlib.error):
        raise bad_cursor() from None
