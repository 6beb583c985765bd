"""Clearing up after holds and pauses, for queues that none of our workers serves."""

from collections.abc import Iterable

from queuecore.model.keys import Keyspace
from queuecore.ops.inspect.status import for_each_queue
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

TIDY = Script("tidy")
# BullMQ's workers sleep until a hold ends, and must then find their own limiter in force again.
MARGIN_MS = 200


def tidy_queues(keyspace: Keyspace, names: Iterable[str]) -> Steps[dict[str, float]]:
    """Returns the queues that need another call, with the seconds until then."""
    replies = yield from for_each_queue(keyspace, names, TIDY, MARGIN_MS)
    return {queue.name: ms / 1000 for queue, (ms,) in replies.items()}
