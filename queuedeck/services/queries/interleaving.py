"""One state's jobs of several queues, in order of time.

Where a state is sorted by time, the cursor is the last row. Ready and running jobs stand in lines,
whose order is kept, so there the cursor has a place for each line that has been begun.
"""

import base64
import heapq
import json
import zlib
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

from queuecore import ops
from queuecore.model.states import FINISHED
from queuecore.ops.inspect.listing import Page, cursor_after, cursor_at
from queuecore.ops.inspect.timeline import SORTED_BY_TIME, Timed, Wanted, timed_pages
from queuedeck.connections import get_connection, get_queue, split_name
from queuedeck.services.queries.listing import bad_cursor, read_cursor, write_cursor

# Past this, the lines that have been begun are finished one after the other.
MAX_CURSOR = 4000
# A scan's cursor must fit in a URL: it has a short place for each of at most this many lines.
MAX_LINES, ANCHORS = 20, 4
# The ids that a scan reads from all its lines together: at first, and at most.
FIRST_READ, MAX_READ = 200, 4000
LINE_READ = 20  # However many lines there are, a call for fewer ids than this is mostly overhead.
TRIAL_READ = 3  # What a page first reads of each line that may have a part in it.


class Line(NamedTuple):
    queue: str
    state: str


class Row(NamedTuple):
    time: float
    line: Line
    id: str
    page: Page[str]  # Of its line.
    number: int  # In that page, from 1.


def interleave(lines: Sequence[Line], cursor: str, limit: int) -> tuple[list[Row], str | None]:
    """The next rows, and the cursor for the rest."""
    if lines[0].state in SORTED_BY_TIME:
        return _by_score(lines, cursor, limit)
    return _by_place(lines, cursor, limit)


@dataclass
class _Reader:
    """How far one line has been read, and the rows that have not been taken yet."""

    place: str | None  # None at the line's end.
    size: int
    rows: deque[Row] = field(default_factory=deque)
    last_taken: Row | None = None

    @property
    def is_done(self) -> bool:
        return self.place is None and not self.rows


class Timeline:
    """The same order for a scan, which takes many rows: lines are read ahead in growing pages."""

    def __init__(self, lines: Sequence[Line], cursor: str) -> None:
        self._is_sorted = lines[0].state in SORTED_BY_TIME
        self._is_reversed = lines[0].state in FINISHED
        self._cursor = cursor
        self._begun: dict[Line, str | None] = {}
        if self._is_sorted:
            places: Mapping[Line, str | None] = _places_after(lines, cursor)
        else:
            floor, self._begun = _unpack(cursor) if cursor else (Line("", ""), {})
            lines = [line for line in sorted(lines) if line >= floor]
            places = {line: self._begun.get(line, "") for line in lines[:MAX_LINES]}
        self._later = lines[len(places) :]
        size = max(FIRST_READ // max(len(places), 1), 1)
        self._readers = {line: _Reader(place, size) for line, place in places.items()}

    @property
    def is_read(self) -> bool:
        """Then it has no more rows. If it still has a cursor, a new Timeline goes on from that."""
        return all(reader.is_done for reader in self._readers.values())

    def peek(self, limit: int) -> list[Row]:
        """The next rows, up to where one line would have to be read further."""
        while any(not (one.rows or one.is_done) for one in self._readers.values()):
            self._read_ahead()
        rows = []
        lines = [reader.rows for reader in self._readers.values()]
        for row in islice(heapq.merge(*lines, key=_order, reverse=self._is_reversed), limit):
            rows.append(row)
            reader = self._readers[row.line]
            if row is reader.rows[-1] and reader.place is not None:
                break
        return rows

    def take(self, rows: Sequence[Row]) -> None:
        """Moves past the first rows of the last `peek`."""
        for row in rows:
            reader = self._readers[row.line]
            reader.last_taken = reader.rows.popleft()
        if rows and self._is_sorted:
            self._cursor = _cursor_past(rows[-1])

    def cursor(self) -> str:
        """Goes on after the rows that were taken. It is empty if there are no more."""
        left = [line for line, reader in self._readers.items() if not reader.is_done]
        if not (left := [*left, *self._later]):
            return ""
        if self._is_sorted:
            return self._cursor
        for line, reader in self._readers.items():
            if reader.is_done:
                self._begun[line] = None
            elif row := reader.last_taken:
                place = line.state, row.page, row.number, ANCHORS
                self._begun[line] = ops.run(get_queue(line.queue), cursor_after, *place)
        return _pack(left[0], self._begun)

    def _read_ahead(self) -> None:
        """Lines that are running low are read along, which saves them a round trip each."""
        low = {
            line: reader.place
            for line, reader in self._readers.items()
            if reader.place is not None and 2 * len(reader.rows) <= reader.size
        }
        share = max(MAX_READ // len(low), 2 * LINE_READ)
        sizes = {line: min(self._readers[line].size, share) for line in low}
        for line, timed in _read(low, sizes).items():
            reader = self._readers[line]
            reader.rows += _rows(line, timed)
            reader.place = timed.page.next
            reader.size = min(sizes[line] * 4, MAX_READ // 2)


def _by_score(lines: Sequence[Line], cursor: str, limit: int) -> tuple[list[Row], str | None]:
    rows, _ = _merge(_places_after(lines, cursor), limit + 1)
    return rows[:limit], _cursor_past(rows[limit - 1]) if len(rows) > limit else None


def _cursor_past(row: Row) -> str:
    return write_cursor(repr(row.time), row.id, row.line.queue)


def _places_after(lines: Sequence[Line], cursor: str) -> dict[Line, str]:
    """In a state that is sorted by time. Rows are ordered by time, then id, then queue."""
    places = dict.fromkeys(lines, "")
    if cursor:
        score, job_id, queue = read_cursor(cursor, str, str, str)
        is_reversed = lines[0].state in FINISHED
        for line in lines:
            # Another queue's job of the same time and id may still be to come.
            is_ahead = line.queue != queue and (line.queue < queue) == is_reversed
            places[line] = cursor_at(line.state, score, job_id, inclusive=is_ahead)
    return places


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

    def merged(wanted: Mapping[Line, int]) -> list[Row]:
        pages.update(_read(places, {n: size for n, size in wanted.items() if pages[n].page.next}))
        rows = [_rows(line, pages[line]) for line in sizes]
        return [*islice(heapq.merge(*rows, key=_order, reverse=is_reversed), limit)]

    # Most lines have few of the rows, so only those that gave all they had are read further.
    first = {line: min(size, TRIAL_READ) for line, size in sizes.items()}
    taken = Counter(row.line for row in merged(first))
    spent = (n for n in sizes if taken[n] == len(pages[n].times) or None in pages[n].times)
    return merged({line: sizes[line] for line in spent if sizes[line] > first[line]}), pages


def _order(row: Row) -> tuple[float, str, str]:
    return row.time, row.id, row.line.queue


def _rows(line: Line, timed: Timed) -> Iterator[Row]:
    for number, (job_id, time) in enumerate(zip(timed.page.items, timed.times, strict=True), 1):
        if time is not None:
            yield Row(time, line, job_id, timed.page, number)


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
