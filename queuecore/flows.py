"""Flows: trees of jobs in which a parent waits for its children."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from redis.crc import key_slot

from queuecore import jsontext
from queuecore.adding import add_entries
from queuecore.base import QueueRef
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.integers import whole
from queuecore.job import Job, JobRef
from queuecore.names import check_job_id
from queuecore.options import check_options
from queuecore.plans import Entry, make_entry, plan_for, prepared, split_item
from queuecore.steps import Command, Request, Steps, command, next_slice, pairs

# The keys after a parent's that list its children, by the children's fate.
_LISTS = {
    "pending": ("dependencies", "SCARD", "SSCAN"),
    "completed": ("processed", "HLEN", "HSCAN"),
    "ignored": ("failed", "HLEN", "HSCAN"),
    "failed": ("unsuccessful", "ZCARD", "ZSCAN"),
}
# Stands among the dependencies of a parent whose children are still being added.
_HOLD = ":adding"
_KEYS_AT_ONCE = 10_000


@dataclass(slots=True)
class FlowNode:
    job: Job
    children: list["FlowNode"] = field(default_factory=list)


@dataclass(slots=True)
class Children:
    pending: list[JobRef]
    completed: list[JobRef]
    ignored: list[JobRef]
    failed: list[JobRef]
    counts: dict[str, int]


@dataclass(slots=True)
class _Node:
    item: object
    # Its parent's queue until the item has been read.
    queue: QueueRef
    path: str = ""
    parent: "_Node | None" = None
    is_last: bool = False
    id: str = ""
    added: FlowNode | None = None


def add_flow(queue: QueueRef, tree: Mapping[str, Any]) -> Steps[FlowNode]:
    """Adds a tree, level by level. A node is as in add_bulk, with `queue` and `children`."""
    nodes, entries = [_Node(tree, queue)], []
    keys: set[str] = set()
    for node in nodes:
        try:
            entry, children = _plan_node(queue, node, keys)
        except InvalidInput as error:
            raise type(error)(f"Flow job {node.path[:200] or 'at the root'}: {error}") from None
        entries.append(entry)
        for number, child in enumerate(children):
            path = f"{node.path}.children[{number}]".lstrip(".")
            nodes.append(_Node(child, node.queue, path, node, number == len(children) - 1))

    added = [FlowNode(job) for job in (yield from add_entries(queue, entries))]
    for node, flow_node in zip(nodes, added, strict=True):
        node.added, flow_node.job.queue = flow_node, node.queue.name
        if node.parent and node.parent.added:
            node.parent.added.children.append(flow_node)
    return added[0]


def _plan_node(home: QueueRef, node: _Node, keys: set[str]) -> tuple[Entry, Sequence[object]]:
    if node.path.count(".") >= home.limits.nesting:
        raise LimitExceeded(f"The flow is deeper than the limit of {home.limits.nesting}.")
    name, data, options = split_item(node.item)
    node.queue = queue = node.queue.sibling(options.pop("queue", None) or node.queue.name)
    children = options.pop("children", None) or []
    if isinstance(children, str) or not isinstance(children, Sequence):
        raise InvalidInput("children must be a list.")
    _check_same_slot(home, queue)
    stored = check_options(options)
    if "de" in stored and (children or node.parent):
        raise InvalidInput("A job with a parent or children cannot be deduplicated.")
    node.id = stored.setdefault("jobId", str(uuid.uuid4()))
    if queue.key(node.id) in keys:
        raise InvalidInput(f"The id {node.id!r} is used twice in this flow.")
    keys.add(queue.key(node.id))

    if node.parent:
        stored["parent"] = {"id": node.parent.id, "queue": node.parent.queue.base[:-1]}
    plan = plan_for(stored, options)
    if node.parent:
        plan["parent"] |= {"in_flow": True, "last_child": node.is_last}
    if children:
        plan["has_children"] = True
    if queue.base != home.base:
        plan["queue"] = queue.base
    return make_entry(queue, name, data, prepared(stored, plan)), children


def _check_same_slot(home: QueueRef, other: QueueRef) -> None:
    if home.is_clustered and key_slot(home.base.encode()) != key_slot(other.base.encode()):
        raise InvalidInput("On a cluster the queues of a flow must share one hash tag.")


def job_ref(queue: QueueRef, key: str) -> JobRef:
    """The job behind a job key. One under another prefix keeps that prefix in its queue's name."""
    if key.startswith(f"{queue.prefix}:"):
        name, _, job_id = key[len(queue.prefix) + 1 :].partition(":")
    else:
        name, _, job_id = key.rpartition(":")
    return JobRef(name, job_id)


def _scan(queue: QueueRef, job_id: str, fate: str, limit: int | None) -> Steps[dict[str, str]]:
    tail, _, scan = _LISTS[fate]
    found: dict[str, str] = {}
    cursor, count = None, 4 if scan == "HSCAN" else 200
    while cursor != "0" and (limit is None or len(found) < limit):
        key = queue.key(f"{job_id}:{tail}")
        cursor, items = yield from command(queue, scan, key, cursor or "0", "COUNT", count)
        count = next_slice(count, sum(map(len, items)), 200)
        found |= dict.fromkeys(items, "") if scan == "SSCAN" else pairs(items)
    found.pop(queue.key(job_id) + _HOLD, None)
    return found


def get_children(queue: QueueRef, job_id: str, limit: int | None = 100) -> Steps[Children]:
    """A job's children by their fate, up to `limit` of each, with the full counts."""
    job_id, limit = check_job_id(job_id), None if limit is None else whole(limit, "limit")
    sizes = [(size, queue.key(f"{job_id}:{tail}")) for tail, size, _ in _LISTS.values()]
    replies = yield Request(sizes, queue.base, keep_errors=True)
    counts = {fate: n if isinstance(n, int) else 0 for fate, n in zip(_LISTS, replies, strict=True)}
    listed: dict[str, list[JobRef]] = {}
    for fate, count in counts.items():
        tail, _, scan = _LISTS[fate]
        if scan == "HSCAN" and 0 < count <= _KEYS_AT_ONCE:  # A scan would read the results too.
            keys = yield from command(queue, "HKEYS", queue.key(f"{job_id}:{tail}"))
        else:
            keys = (yield from _scan(queue, job_id, fate, limit)) if count else {}
        listed[fate] = [job_ref(queue, key) for key in sorted(keys)[:limit]]
    return Children(**listed, counts=counts)


def children_results(queue: QueueRef, job_id: str) -> Steps[dict[str, Any]]:
    """The results of a job's completed children, by job key ("prefix:queue:id")."""
    results = yield from _scan(queue, check_job_id(job_id), "completed", None)
    return {key: jsontext.load(text, f"The result of {key}") for key, text in results.items()}


def children_failures(queue: QueueRef, job_id: str) -> Steps[dict[str, str]]:
    """The reasons of the children whose failure the job tolerates, by job key."""
    return (yield from _scan(queue, check_job_id(job_id), "ignored", None))


def _count_lists(job_key: str) -> Command:
    return ("EXISTS", *(f"{job_key}:{tail}" for tail, *_ in _LISTS.values()))


def parents_among(queue: QueueRef, ids: Sequence[str]) -> Steps[list[str]]:
    """Those of the jobs that have children, in one round trip."""
    found = yield Request([_count_lists(queue.key(job_id)) for job_id in ids], queue.base)
    return [job_id for job_id, count in zip(ids, found, strict=True) if count]


def descendants(queue: QueueRef, job_id: str) -> Steps[list[JobRef]]:
    """Parents come before their children."""
    found = [JobRef(queue.name, job_id)]
    seen = set(found)
    parents = list(found)
    while parents:
        parent = parents.pop()
        owner = queue.sibling(parent.queue)
        family = yield from get_children(owner, parent.id, None)
        listed = [*family.pending, *family.completed, *family.ignored, *family.failed]
        listed = [child for child in listed if ":" not in child.queue and child not in seen]
        for start in range(0, len(listed), 500):
            part = listed[start : start + 500]
            keys = [queue.sibling(child.queue).key(child.id) for child in part]
            asks: list[Any] = [("HGET", key, "parentKey") for key in keys]
            asks += map(_count_lists, keys)
            replies = yield Request(asks, queue.base, keep_errors=True)
            for child, parent_key, lists in zip(part, replies, replies[len(part) :], strict=False):
                # A listed child may be gone, and its id reused by a job of no relation.
                if parent_key == owner.key(parent.id) and child not in seen:
                    seen.add(child)
                    found.append(child)
                    if lists:
                        parents.append(child)
    return found[1:]
