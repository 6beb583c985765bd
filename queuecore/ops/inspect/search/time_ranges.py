"""Lets a reader of a large `failed` set keep what it has learnt, and read only what changed."""

from collections.abc import Sequence
from typing import NamedTuple

from queuecore.model.keys import QueueRef
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

_SCRIPT = Script("failed_ranges")


class Entry(NamedTuple):
    id: str
    score: str  # The time of the failure, as Redis spells it.


class TimeRange(NamedTuple):
    """Failed jobs that are next to each other in time."""

    newest: Entry
    oldest: Entry
    size: int


class Survey(NamedTuple):
    """One instant of the set. Ranks count from the newest failure."""

    size: int
    ranks: list[int | None]  # Of each given range; None if it has changed.
    gaps: list[tuple[int, list[Entry]]]  # By rank, entries that no unchanged range holds.


def survey_failed(queue: QueueRef, known: Sequence[TimeRange], max_ids: int) -> Steps[Survey]:
    """`known` must be newest first."""
    ends = [item for newest, oldest, size in known for item in (*newest, *oldest, size)]
    size, ranks, gaps = yield from _SCRIPT(queue, max_ids, *ends)
    return Survey(
        size,
        [None if rank < 0 else rank for rank in ranks],
        [(rank, list(map(Entry, flat[::2], flat[1::2]))) for rank, flat in gaps],
    )
