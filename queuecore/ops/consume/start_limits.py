"""The limits on jobs that start together, although they were claimed at different times.

A claim applies every limit. But jobs from several windows of a rate limit would pass it if they
were gathered into one batch, and a queue can be paused or held while they are gathered.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from queuecore.model.integers import MAX_SAFE, stored_number
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops.inspect.groups import get_group
from queuecore.transport.steps import Request, Steps


class StartLimits(NamedTuple):
    is_held: bool
    per_batch: int | None
    per_group: Mapping[str, int | None]

    def fitting(self, jobs: Iterable[Job]) -> int | None:
        """How many of the first jobs make one batch, if a group's limit ends it early."""
        if not any(self.per_group.values()):
            return None
        counts: Counter[str] = Counter()
        for index, job in enumerate(jobs):
            if (group := job.group) and (maximum := self.per_group.get(group)):
                counts[group] += 1
                if counts[group] > maximum:
                    return index
        return None


NO_LIMITS = StartLimits(False, None, {})


def read_start_limits(
    queue: QueueRef, jobs: Iterable[Job], known: StartLimits
) -> Steps[StartLimits]:
    """A group's rate is read once for as long as it has several of these jobs."""
    asks = [
        ("HMGET", queue.meta, "paused", "max", "concurrency", "ext.groups"),
        ("GET", queue.key("limiter")),
    ]
    (paused, *maxima, has_groups), used = yield Request(asks, queue.base)
    is_held = paused is not None or stored_number(used) == MAX_SAFE
    rates: dict[str, int | None] = {}
    for group, count in Counter(job.group for job in jobs if has_groups and job.group).items():
        if group in known.per_group:
            rates[group] = known.per_group[group]
        elif count > 1:
            rate = (yield from get_group(queue, group)).limits.rate
            rates[group] = rate.max if rate else None
    return StartLimits(is_held, min(filter(None, map(stored_number, maxima)), default=None), rates)
