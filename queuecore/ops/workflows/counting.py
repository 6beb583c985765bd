"""Counting suspended jobs by what they wait for.

There is no index, which another client would leave stale by deleting a job. So this is a scan.
It starts at the far end of the delayed jobs, where waits with no timeout or a long one are.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from queuecore.errors import RedisUnavailable
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.transport.pipelining import call_each
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

WAITS = Script("waits")
SLICE_JOBS = 1000


class WaitCount(NamedTuple):
    jobs: int
    soonest_ms: int  # When the first of these waits ends at the latest, or 0 if none has to.


def queues_with_waits(keyspace: Keyspace, names: Sequence[str]) -> Steps[list[str]]:
    """Those in which a job has ever been suspended."""
    queues = map(keyspace.ref, names)
    marks = yield from call_each([(q, ("HEXISTS", q.key("meta"), "ext.hasWaits")) for q in queues])
    if outage := next((mark for mark in marks if isinstance(mark, RedisUnavailable)), None):
        raise outage
    return [name for name, mark in zip(names, marks, strict=True) if mark == 1]


def count_waits(
    queue: QueueRef, deadline: float
) -> Steps[tuple[dict[tuple[str, str], WaitCount], bool]]:
    """By kind and name, and whether all were counted before the `time.monotonic` deadline."""
    found: dict[tuple[str, str], WaitCount] = {}
    is_complete = True
    for state in ("waiting-children", "delayed"):
        first, seen = 0, SLICE_JOBS
        while seen == SLICE_JOBS and (not first or time.monotonic() < deadline):
            seen, rows = yield from WAITS(queue, state, first, SLICE_JOBS)
            first += seen
            for kind, name, jobs, soonest in rows:
                earlier = found.get((kind, name), WaitCount(0, 0))
                found[kind, name] = WaitCount(earlier.jobs + jobs, soonest or earlier.soonest_ms)
        is_complete &= seen < SLICE_JOBS
    return found, is_complete
