"""The next jobs of many queues with their times, for a list that interleaves them."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from queuecore.errors import InvalidInput, QueueError, RedisUnavailable
from queuecore.model.integers import stored_number
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.model.states import FINISHED
from queuecore.ops.inspect.listing import Page, list_ids
from queuecore.ops.inspect.state_keys import keys_of
from queuecore.transport.pipelining import in_step
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command

READ_TIMES = Script("read_times")
# Sorted sets whose scores are times, and so compare between queues.
SORTED_BY_TIME = (*FINISHED, "delayed", "waiting-children")


class Wanted(NamedTuple):
    queue: str
    state: str
    cursor: str
    limit: int


class Timed(NamedTuple):
    page: Page[str]
    times: list[float | None]  # For each id. None if the job has just left.


def timed_pages(keyspace: Keyspace, wanted: Sequence[Wanted]) -> Steps[list[Timed]]:
    """All queues are read together. One whose keys are corrupt has an empty page."""
    queues = [keyspace.ref(one.queue) for one in wanted]
    found = yield from in_step([*map(_timed_page, queues, wanted)])
    for outcome in found:
        if isinstance(outcome, RedisUnavailable | InvalidInput):
            raise outcome
    return [Timed(Page([], None), []) if isinstance(one, QueueError) else one for one in found]


def _timed_page(queue: QueueRef, wanted: Wanted) -> Steps[Timed]:
    page = yield from list_ids(queue, wanted.state, wanted.cursor or None, wanted.limit)
    if not page.items:
        return Timed(page, [])
    if wanted.state in SORTED_BY_TIME:
        (key,) = yield from keys_of(queue, wanted.state)
        scores = yield from command(queue, "ZMSCORE", queue.key(key), *page.items)
        return Timed(page, [score and float(score) for score in scores])
    name = "processedOn" if wanted.state == "active" else "timestamp"
    times = yield from READ_TIMES(queue, name, json.dumps(page.items))
    return Timed(page, [stored_number(time) or 0 for time in json.loads(times)])
