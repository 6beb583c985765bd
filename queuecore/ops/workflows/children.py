"""The children that a running job adds.

Their ids come from a seed that their step has stored, so adding them again adds only the missing.
The step also stores where they are, and a replay needs nothing else to find their results.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model import jsontext, workflow
from queuecore.model.job import JobRef
from queuecore.model.keys import QueueRef
from queuecore.model.workflow import Step
from queuecore.ops.inspect.families import by_queue, slices
from queuecore.ops.inspect.flows import list_keys
from queuecore.ops.manage.jobs import change_jobs
from queuecore.ops.produce.adding import add_entries
from queuecore.ops.produce.flow_adding import plan_children
from queuecore.ops.produce.outgoing import Outgoing
from queuecore.ops.produce.plans import Entry
from queuecore.transport.steps import Request, Steps, command, next_slice

MAX_READ = 1000


class Child(NamedTuple):
    ref: JobRef
    may_fail: bool


class Ending(NamedTuple):
    """A child has one of the two, or neither if it was deleted or has not ended."""

    result_text: str | None
    error: str | None


def list_items(items: object) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidInput("The children must be a list of jobs.")
    listed = list(islice(items, workflow.MAX_CHILDREN + 1))
    if len(listed) > workflow.MAX_CHILDREN:
        raise LimitExceeded(f"One step can add at most {workflow.MAX_CHILDREN:,} children.")
    return listed


def plan(
    queue: QueueRef, job_id: str, items: list[Any], seed: str, earlier: int
) -> tuple[list[Entry], str]:
    """The entries, and the step's payload: runs of [queue, own id or null, may fail, how many].

    `earlier` counts the children of the job's other steps, for its progress.
    """
    rows, named = [], []
    for index, item in enumerate(items):
        if not isinstance(item, Mapping):
            raise InvalidInput(f"Child {index} must be an object with a name.")
        on_failure = item.get("on_failure")
        if on_failure not in (None, "ignore", "fail_parent"):
            raise InvalidInput(f"Child {index}: on_failure must be ignore or fail_parent here.")
        rows.append((item.get("queue") or queue.name, item.get("job_id"), on_failure == "ignore"))
        # The job hears of every ending, and it is the step that then raises for a failure.
        own = {"job_id": rows[-1][1] or f"{seed}-{index}", "on_failure": on_failure or "ignore"}
        named.append({**item, **own})
    entries = plan_children(queue, job_id, named, seed, earlier + len(items))
    return entries, jsontext.dump_text([[*row, len(list(same))] for row, same in groupby(rows)])


def children_of(step: Step) -> list[Child]:
    children: list[Child] = []
    seed = step.details.get("seed")
    for name, own_id, may_fail, count in workflow.load_payload(step.payload, f"step {step.name!r}"):
        numbers = range(len(children), len(children) + count)
        children += [Child(JobRef(name, own_id or f"{seed}-{n}"), may_fail) for n in numbers]
    return children


def add_children(queue: QueueRef, entries: list[Entry]) -> Steps[None]:
    # Jobs with counted ids are parents only this way, which spares other queues some lookups.
    yield from command(queue, "HSET", queue.meta, "ext.countedParents", "1")
    # A queue with a maximum size takes those that fit, and a later run adds the rest.
    with Outgoing(queue) as outgoing:
        jobs = yield from add_entries(queue, outgoing.with_headers(entries), fill=True)
        outgoing.added(jobs)


def needs_children(queue: QueueRef, job_id: str) -> Steps[bool]:
    key = queue.key(job_id)
    return bool((yield from command(queue, "EXISTS", f"{key}:dependencies", f"{key}:unsuccessful")))


def _keys(queue: QueueRef, refs: Sequence[JobRef]) -> list[str]:
    return [f"{queue.prefix}:{ref.queue}:{ref.id}" for ref in refs]


def read_endings(queue: QueueRef, job_id: str, refs: Sequence[JobRef]) -> Steps[list[Ending]]:
    """From the parent's own lists, which outlast the children."""
    parent, keys, count = queue.key(job_id), _keys(queue, refs), 4
    endings: list[Ending] = []
    while part := keys[len(endings) : len(endings) + count]:
        reads = [("HMGET", f"{parent}:{tail}", *part) for tail in ("processed", "failed")]
        results, errors = yield Request(reads, queue.base)
        endings += map(Ending, results, errors)
        count = next_slice(count, sum(map(len, filter(None, results + errors))), MAX_READ)
    return endings


def retry_children(queue: QueueRef, job_id: str, refs: Sequence[JobRef]) -> Steps[None]:
    """Those that have been deleted are struck off, so that adding the children adds them anew."""
    for name, ids in by_queue(refs).items():
        yield from change_jobs(queue.sibling(name), "retry", ids)
    for keys in slices(_keys(queue, refs)):
        yield from command(queue, "HDEL", queue.key(f"{job_id}:failed"), *keys)


def delete_children(queue: QueueRef, job_id: str, refs: Sequence[JobRef]) -> Steps[None]:
    """With what their parent knows of them."""
    for name, ids in by_queue(refs).items():
        yield from change_jobs(queue.sibling(name), "delete", ids)
    lists = list(zip(("SREM", "HDEL", "HDEL", "ZREM"), list_keys([queue.key(job_id)]), strict=True))
    for keys in slices(_keys(queue, refs)):
        yield Request([(*remove, *keys) for remove in lists], queue.base)
