"""Finding waiting jobs in a list that is too long for a script to search."""

from collections.abc import Callable, Sequence
from typing import Any

from queuecore.model.keys import QueueRef
from queuecore.ops.inspect.state_keys import is_list_key, keys_of
from queuecore.transport.steps import Request, Steps, command

# How much of a list one search may cover: about 5 ms of Redis's time.
SEARCH_SPAN = 250_000
# Half of the window that change.lua reads, so that the list may shift meanwhile.
PAGE = 1000


def _waiting_lists(queue: QueueRef) -> Steps[list[str]]:
    names = yield from keys_of(queue, "waiting")
    return [name for name in names if is_list_key("waiting", name)]


def locate(queue: QueueRef, job_id: str) -> Steps[list[Any] | None]:
    """A job's list and position. Each half of a list is searched in a call of its own."""
    for name in (yield from _waiting_lists(queue)):
        key = queue.key(name)
        length = yield from command(queue, "LLEN", key)
        # The halves overlap, since workers and producers shift the list between the calls.
        span = max(length // 2 + 20_000, SEARCH_SPAN)
        for rank in (-1, 1) if length else ():
            position = yield from command(queue, "LPOS", key, job_id, "RANK", rank, "MAXLEN", span)
            if position is not None:
                return [name, position]
    return None


def visit_in_one_pass(
    queue: QueueRef, ids: Sequence[str], visit: Callable[[list[str], list[Any]], Steps[int]]
) -> Steps[list[str]]:
    """Reads the lists once, and returns the ids that it did not meet.

    `visit` gets each group of neighbours with their place, and says how many it took out.
    Going from the newest job to the oldest, neither an add nor a claim can hide a job.
    """
    left = set(ids)
    for name in (yield from _waiting_lists(queue)):
        key, start = queue.key(name), 0
        # Bounded, since every add puts a job in front of those still to be read.
        for _ in range(2 * (yield from command(queue, "LLEN", key)) // PAGE + 1 if left else 0):
            page = yield from command(queue, "LRANGE", key, start, start + PAGE - 1)
            found = [job_id for job_id in reversed(page) if job_id in left]
            left.difference_update(found)
            taken = (yield from visit(found, [name, start + len(page) // 2])) if found else 0
            start += PAGE - taken
            if len(page) < PAGE or not left:
                break
    return [job_id for job_id in ids if job_id in left]


def without_record(queue: QueueRef, ids: Sequence[str]) -> Steps[list[str]]:
    stored = yield Request([("EXISTS", queue.key(job_id)) for job_id in ids], queue.base)
    return [job_id for job_id, found in zip(ids, stored, strict=True) if not found]
