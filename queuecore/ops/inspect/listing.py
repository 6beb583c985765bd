"""Listing the jobs of a state, by cursor or by range."""

import base64
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.integers import MAX_SAFE, whole
from queuecore.model.job import Job
from queuecore.model.jsontext import dump_ascii
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_list
from queuecore.model.states import FINISHED, READY, STATES, check_state, is_list, states_named
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.inspect.state_keys import is_list_key, keys_of
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Request, Steps, command

T = TypeVar("T")
PAGE_LIST = Script("page_list")
PAGE_SORTED = Script("page_sorted")
MAX_IDS = 10_000
# Short enough for any proxy's limit on a URL.
CURSOR_BYTES = 2100
_PRIORITIZED = "p."  # Starts a cursor of the ready jobs that is past the waiting ones.
_LINED = "g."  # Starts a cursor among the jobs of groups and paused names, which come last.


@dataclass(slots=True)
class Page(Generic[T]):
    """Some `items` of a list. `next` is the cursor for the rest, or None at the end."""

    items: list[T]
    next: str | None
    # Where the page began, for cursor_after.
    origin: Any = field(default=None, repr=False, compare=False)


class _Parts(NamedTuple):
    """The origin of a page that reaches the lined jobs."""

    others: Page[str]
    lined: Page[str]


def _pack(place: list[Any]) -> str:
    packed = zlib.compress(dump_ascii(place).encode())
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def _unpack(cursor: str, state: str, of_list: bool) -> list[Any]:
    """The script's arguments for a cursor."""
    try:
        packed = base64.urlsafe_b64decode(cursor + "==")
        kind, *place = json.loads(zlib.decompressobj().decompress(packed, 1 << 20))
        if kind != state:
            raise ValueError(kind)
        if not of_list:
            score, job_id = place
            if float(score) != float(score):
                raise ValueError(score)
            return [repr(float(score)), str(job_id)]
        since, ids, steps = place
        depths = list(accumulate(whole(step, "A step", 0, 2**32) for step in steps))
        if not ids or len(ids) > 1000 or depths[-1] - depths[0] > MAX_IDS:
            raise ValueError(cursor)
        anchors = zip(map(str, ids), depths, strict=True)
        return [whole(since, "A time"), *(part for anchor in anchors for part in anchor)]
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError, zlib.error):
        raise InvalidInput("The cursor is not one that this list gave out.") from None


def _list_cursor(state: str, now: int, start: int, ids: list[str]) -> str:
    """Names every job of the page if they fit, else its last ones and an even sample."""
    stride = 1 if len(ids) <= 1000 else len(ids) // 8
    while True:
        dense = max(len(ids) - 1024 // stride, 0) if stride < 32 else len(ids) - 1
        kept = [*range(0, dense, stride), *range(dense, len(ids))]
        steps = [start + kept[0], *(b - a for a, b in zip(kept, kept[1:], strict=False))]
        cursor = _pack([state, now, [ids[index] for index in kept], steps])
        if len(cursor) <= CURSOR_BYTES or stride > len(ids):
            return cursor
        stride *= 4


def list_ids(
    queue: QueueRef, state: str, cursor: str | None = None, limit: int = 1000
) -> Steps[Page[str]]:
    """Unfinished states come in serving order, finished ones newest first.

    Ready jobs that have a group or a paused name come after the others.
    A job that keeps its place is never skipped from one page to the next.
    """
    if state == "ready":
        return (yield from _list_ready_ids(queue, cursor, limit))
    state, limit = check_state(state), whole(limit, "limit", 1, MAX_IDS)
    if cursor and cursor.startswith(_LINED) and state in READY:
        page: Page[str] = Page([], None)
        cursor = cursor.removeprefix(_LINED)
    else:
        read = _list_page if is_list(state) else _sorted_page
        page, has_lined = yield from read(queue, state, cursor, limit)
        if page.next or not has_lined:
            return page
        if len(page.items) == limit:
            return Page(page.items, _LINED, page.origin)
        cursor = None
    rest, _ = yield from _sorted_page(queue, state, cursor, limit - len(page.items), lined=True)
    return Page([*page.items, *rest.items], rest.next and _LINED + rest.next, _Parts(page, rest))


def _list_page(
    queue: QueueRef, state: str, cursor: str | None, limit: int
) -> Steps[tuple[Page[str], bool]]:
    """Also says whether the state has lined jobs."""
    place = _unpack(cursor, state, of_list=True) if cursor else [0]
    now, start, listed, more, has_lined = yield from PAGE_LIST(queue, state, limit, *place)
    ids = list(json.loads(listed))  # Lua writes an empty list as {}.
    return Page(
        ids, _list_cursor(state, now, start, ids) if more else None, (now, start)
    ), has_lined


def _sorted_page(
    queue: QueueRef, state: str, cursor: str | None, limit: int, lined: bool = False
) -> Steps[tuple[Page[str], bool]]:
    place = _unpack(cursor, state, of_list=False) if cursor else None
    arguments = int(state in FINISHED), limit, *(place or ["", ""]), int(lined)
    ids, score, more, has_lined = yield from PAGE_SORTED(queue, state, *arguments)
    after = _pack([state, score, ids[-1]]) if more else None
    return Page(ids, after, (cursor, place, score)), has_lined


def _list_ready_ids(queue: QueueRef, cursor: str | None, limit: int) -> Steps[Page[str]]:
    """Waiting jobs are served before prioritized ones."""
    if cursor and cursor.startswith(_PRIORITIZED):
        ids, cursor = [], cursor.removeprefix(_PRIORITIZED)
    else:
        waiting = yield from list_ids(queue, "waiting", cursor, limit)
        if waiting.next or len(waiting.items) == limit:
            return Page(waiting.items, waiting.next or _PRIORITIZED)
        ids, cursor = waiting.items, None
    rest = yield from list_ids(queue, "prioritized", cursor, limit - len(ids))
    return Page([*ids, *rest.items], rest.next and _PRIORITIZED + rest.next)


def cursor_at(state: str, score: str, job_id: str, inclusive: bool) -> str:
    """For a sorted state, the cursor that goes on after, or from, a job that need not be there."""
    if inclusive and state in FINISHED:
        job_id += "\0"
    elif inclusive and job_id:  # Just before it in the order of bytes.
        job_id = job_id[:-1] + chr(max(ord(job_id[-1]) - 1, 0)) + "\U0010ffff"
    return _pack([state, score, job_id])


def cursor_after(
    queue: QueueRef, state: str, page: Page[str], count: int, anchors: int = MAX_IDS
) -> Steps[str]:
    """The cursor that goes on after the first `count` ids of a page. "" means from the start.

    With few `anchors` a list's cursor is short, but starts again if those jobs have all left.
    """
    if isinstance(page.origin, _Parts):
        page, lined = page.origin
        if count > len(page.items):
            after = yield from _sorted_cursor(queue, state, lined, count - len(page.items), -1)
            return _LINED + after
    if is_list(state):
        now, start = page.origin
        first = max(count - anchors, 0)
        return _list_cursor(state, now, start + first, page.items[first:count])
    return (yield from _sorted_cursor(queue, state, page, count, 0))


def _sorted_cursor(
    queue: QueueRef, state: str, page: Page[str], count: int, key_number: int
) -> Steps[str]:
    ids = page.items[:count]
    cursor, place, last_score = page.origin
    first_score = float(place[0]) if place else float("inf" if state in FINISHED else "-inf")
    low, high = sorted((first_score, float(last_score)))
    key = (yield from keys_of(queue, state))[key_number]
    scores = yield from command(queue, "ZMSCORE", queue.key(key), *ids)
    for job_id, score in reversed(list(zip(ids, scores, strict=True))):
        if score is not None and low <= float(score) <= high:
            return _pack([state, score, job_id])
    return cursor or ""


def _check_rows(queue: QueueRef, rows: int) -> None:
    if rows > queue.limits.page_rows:
        raise LimitExceeded(
            f"That is {rows:,} rows, over the limit of {queue.limits.page_rows:,} for one call. "
            "Ask for a smaller range, or page through them."
        )


def list_jobs(
    queue: QueueRef,
    state: str,
    cursor: str | None = None,
    limit: int = 50,
    field_bytes: int | None = 16384,
) -> Steps[Page[Job]]:
    """A page in the order of list_ids. Fields over `field_bytes` are left out."""
    _check_rows(queue, whole(limit, "limit", 1))
    states = states_named(state)
    page = yield from list_ids(queue, state, cursor, limit)
    jobs = yield from read_jobs(queue, page.items, field_bytes, states[0])
    return Page([job for job in jobs if job and job.state in states], page.next)


def resolve_range(queue: QueueRef, start: int, end: int, size: int) -> tuple[int, int]:
    """An inclusive Redis range as a slice of `size` items. Refused past the row limit."""
    start, end = whole(start, "start", -MAX_SAFE), whole(end, "end", -MAX_SAFE)
    first = min(max(start + size if start < 0 else start, 0), size)
    stop = max(min((end + size if end < 0 else end) + 1, size), first)
    _check_rows(queue, stop - first)
    return first, stop


def get_jobs(
    queue: QueueRef,
    states: str | Iterable[str] | None = None,
    start: int = 0,
    end: int = -1,
    ascending: bool = False,
) -> Steps[list[Job]]:
    """Whole jobs, state by state. The inclusive range applies to each, newest first by default."""
    names = [states] if isinstance(states, str) else check_list(states or STATES, "states")
    jobs: list[Job] = []
    for state in dict.fromkeys(state for name in names for state in states_named(name)):
        ids = yield from _ids_in_range(queue, state, start, end, ascending)
        found = yield from read_jobs(queue, ids, None, state)
        jobs += (job for job in found if job and job.state == state and not job.problem)
    return jobs


def get_delayed(queue: QueueRef, start: int = 0, end: int = -1) -> Steps[list[Job]]:
    """Soonest first."""
    return (yield from get_jobs(queue, "delayed", start, end, ascending=True))


def get_prioritized(queue: QueueRef, start: int = 0, end: int = -1) -> Steps[list[Job]]:
    """In serving order."""
    return (yield from get_jobs(queue, "prioritized", start, end, ascending=True))


def _ids_in_range(
    queue: QueueRef, state: str, start: int, end: int, ascending: bool
) -> Steps[list[str]]:
    names = yield from keys_of(queue, state)
    keys = [(queue.key(name), is_list_key(state, name)) for name in names]
    sizes = yield Request([("LLEN" if listed else "ZCARD", k) for k, listed in keys], queue.base)
    first, stop = resolve_range(queue, start, end, sum(sizes))
    ids: list[str] = []
    for (key, listed), size in list(zip(keys, sizes, strict=True))[:: 1 if ascending else -1]:
        low, high = max(first, 0), min(stop, size)
        first, stop = first - size, stop - size
        if low >= high:
            continue
        if not listed:
            name = "ZRANGE" if ascending else "ZREVRANGE"
            ids += yield from command(queue, name, key, low, high - 1)
        elif ascending:
            ids += reversed((yield from command(queue, "LRANGE", key, -high, -low - 1)))
        else:
            ids += yield from command(queue, "LRANGE", key, low, high - 1)
    return ids
