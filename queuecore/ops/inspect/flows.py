"""Reading a flow: a tree of jobs in which a parent waits for its children."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Any, NamedTuple

from queuecore.model import jsontext
from queuecore.model.integers import whole
from queuecore.model.job import Job, JobRef
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_job_id
from queuecore.transport.pipelining import in_step
from queuecore.transport.steps import Command, Request, Steps, command, next_slice, pairs


class _List(NamedTuple):
    """A key after a parent's that lists children, and the commands for its type."""

    tail: str
    size: str
    scan: str
    read: Command


# By the children's fate.
_LISTS = {
    "pending": _List("dependencies", "SCARD", "SSCAN", ("SMEMBERS",)),
    "completed": _List("processed", "HLEN", "HSCAN", ("HKEYS",)),
    "ignored": _List("failed", "HLEN", "HSCAN", ("HKEYS",)),
    "failed": _List("unsuccessful", "ZCARD", "ZSCAN", ("ZRANGE", 0, -1)),
}
# Stands among the dependencies of a parent whose children are still being added.
_HOLD = ":adding"
_KEYS_AT_ONCE = 10_000
_PARENTS_AT_ONCE = 250


@dataclass(slots=True)
class FlowNode:
    """A job that was added in a flow, with its children."""

    job: Job
    children: list["FlowNode"] = field(default_factory=list)


@dataclass(slots=True)
class Children:
    """Some of a job's children by their fate, with the full `counts`."""

    pending: list[JobRef]
    completed: list[JobRef]
    ignored: list[JobRef]
    failed: list[JobRef]
    counts: dict[str, int]


def job_ref(queue: QueueRef, key: str) -> JobRef:
    """The job behind a job key. One under another prefix keeps that prefix in its queue's name."""
    if key.startswith(f"{queue.prefix}:"):
        name, _, job_id = key[len(queue.prefix) + 1 :].partition(":")
    else:
        name, _, job_id = key.rpartition(":")
    return JobRef(name, job_id)


def _scan(queue: QueueRef, job_key: str, kind: _List, limit: int | None) -> Steps[dict[str, str]]:
    key, scan = f"{job_key}:{kind.tail}", kind.scan
    found: dict[str, str] = {}
    cursor, count = None, 4 if scan == "HSCAN" else 200
    while cursor != "0" and (limit is None or len(found) < limit):
        cursor, items = yield from command(queue, scan, key, cursor or "0", "COUNT", count)
        count = next_slice(count, sum(map(len, items)), 200)
        found |= dict.fromkeys(items, "") if scan == "SSCAN" else pairs(items)
    found.pop(job_key + _HOLD, None)
    return found


def get_children(queue: QueueRef, job_id: str, limit: int | None = 100) -> Steps[Children]:
    """A job's children by their fate, up to `limit` of each, with the full counts."""
    job_id, limit = check_job_id(job_id), None if limit is None else whole(limit, "limit")
    sizes = [(size, queue.key(f"{job_id}:{tail}")) for tail, size, *_ in _LISTS.values()]
    key = queue.key(job_id)
    hold = ("SISMEMBER", f"{key}:dependencies", key + _HOLD)
    *replies, is_held = yield Request([*sizes, hold], queue.base, keep_errors=True)
    counts = {fate: n if isinstance(n, int) else 0 for fate, n in zip(_LISTS, replies, strict=True)}
    counts["pending"] -= is_held == 1
    listed: dict[str, list[JobRef]] = {}
    for fate, count in counts.items():
        kind = _LISTS[fate]
        # A scan of a hash would read the results too.
        if kind.scan == "HSCAN" and limit != 0 and 0 < count <= _KEYS_AT_ONCE:
            keys = yield from command(queue, "HKEYS", queue.key(f"{job_id}:{kind.tail}"))
        else:
            keys = (yield from _scan(queue, queue.key(job_id), kind, limit)) if count else {}
        listed[fate] = [job_ref(queue, key) for key in sorted(keys)[:limit]]
    return Children(**listed, counts=counts)


def children_results(queue: QueueRef, job_id: str) -> Steps[dict[str, Any]]:
    """The results of a job's completed children, by job key ("prefix:queue:id")."""
    results = yield from _scan(queue, queue.key(check_job_id(job_id)), _LISTS["completed"], None)
    return {key: jsontext.load(text, f"The result of {key}") for key, text in results.items()}


def children_failures(queue: QueueRef, job_id: str) -> Steps[dict[str, str]]:
    """The reasons of the children whose failure the job tolerates, by job key."""
    return (yield from _scan(queue, queue.key(check_job_id(job_id)), _LISTS["ignored"], None))


def list_keys(parent_keys: Sequence[str]) -> list[str]:
    """The keys in which these parents list their children."""
    return [f"{key}:{kind.tail}" for key, kind in product(parent_keys, _LISTS.values())]


def parents_among(queue: QueueRef, ids: Sequence[str]) -> Steps[list[str]]:
    """Those of the jobs that have children. If none has, one command tells."""
    keys = [*map(queue.key, ids)]
    if not ids or not (yield from command(queue, "EXISTS", *list_keys(keys))):
        return []
    found = yield Request([("EXISTS", *list_keys([key])) for key in keys], queue.base)
    return [job_id for job_id, count in zip(ids, found, strict=True) if count]


def count_children(queue: QueueRef, ids: Sequence[str]) -> Steps[dict[str, int]]:
    """How many children each of these jobs has. One with none is left out."""
    parents = yield from parents_among(queue, ids)
    found = yield from in_step([get_children(queue, job_id, 0) for job_id in parents])
    return {job_id: sum(own.counts.values()) for job_id, own in zip(parents, found, strict=True)}


def child_keys(queue: QueueRef, parent_keys: Sequence[str]) -> Steps[list[str]]:
    """The job keys that these parents list as children. Small lists share a round trip."""
    found: list[str] = []
    for start in range(0, len(parent_keys), _PARENTS_AT_ONCE):
        lists = list(product(parent_keys[start : start + _PARENTS_AT_ONCE], _LISTS.values()))
        asks = [(kind.size, f"{key}:{kind.tail}") for key, kind in lists]
        sizes = yield Request(asks, queue.base, keep_errors=True)
        reads: list[Command] = []
        budget = _KEYS_AT_ONCE
        for (key, kind), size in zip(lists, sizes, strict=True):
            if not isinstance(size, int) or size == 0:
                continue
            if size > budget:
                found += yield from _scan(queue, key, kind, None)
            else:
                reads.append((kind.read[0], f"{key}:{kind.tail}", *kind.read[1:]))
                budget -= size
        if reads:
            found += chain.from_iterable((yield Request(reads, queue.base)))
    return found
