"""Adding a flow. A large one takes several calls, and adding it again completes it."""

import secrets
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from queuecore.errors import (
    InvalidInput,
    LimitExceeded,
    PartlyAdded,
    QueueError,
    QueueFull,
    RedisUnavailable,
)
from queuecore.model import jsontext
from queuecore.model.keys import QueueRef
from queuecore.model.stored_options import check_options
from queuecore.ops.inspect.families import slices
from queuecore.ops.inspect.flows import FlowNode
from queuecore.ops.produce.adding import add_entries, takes_several_calls
from queuecore.ops.produce.outgoing import Outgoing
from queuecore.ops.produce.plans import Entry, make_entry, plan_for, prepared, split_item
from queuecore.ops.produce.room import require_room
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command
from queuecore.transport.topology import slot_of

FLOW_NOTE = Script("flow_note")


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
    progress_of: int = 0

    @property
    def key(self) -> str:
        return self.queue.key(self.id)


def add_flow(queue: QueueRef, tree: Mapping[str, Any]) -> Steps[FlowNode]:
    """Adds a tree, level by level. A node is as in add_bulk, with `queue` and `children`.

    After PartlyAdded, add the same tree with the root's `job_id` to complete the flow.
    """
    with Outgoing(queue) as outgoing:
        return (yield from _add_flow(queue, tree, outgoing))


def _add_flow(queue: QueueRef, tree: Mapping[str, Any], outgoing: Outgoing) -> Steps[FlowNode]:
    nodes, entries = _plan_flow(queue, tree, outgoing, secrets.token_hex(16))
    jobs = queue.hold_back(entries, None)
    if jobs is None:
        # The ids that we give come from a seed, which an incomplete flow's root still has.
        if takes_several_calls(entries):
            if seed := (yield from command(queue, "HGET", nodes[0].key, "ext.flowSeed")):
                nodes, entries = _plan_flow(queue, tree, outgoing, seed, resumed=True)
            # The first call knows only the queues of its own jobs.
            if any(node.queue.base != queue.base for node in nodes):
                yield from require_room(queue, entries)
        try:
            jobs = yield from add_entries(queue, entries)
        except (PartlyAdded, QueueFull) as error:
            if error.stored or isinstance(error, PartlyAdded):
                yield from _explain(queue, nodes, error)
            raise

    outgoing.added(jobs)
    added = [FlowNode(job) for job in jobs]
    for node, flow_node in zip(nodes, added, strict=True):
        node.added, flow_node.job.queue = flow_node, node.queue.name
        if node.parent and node.parent.added:
            node.parent.added.children.append(flow_node)
    return added[0]


def _explain(queue: QueueRef, nodes: list[_Node], error: PartlyAdded | QueueFull) -> Steps[None]:
    """Tells the caller, and the parents that now wait in vain, what happened and what to do."""
    root, stored = nodes[0], len(error.stored)
    advice = (
        f"Add the same flow again, with the job_id {root.id!r} at its root, to complete it. "
        "Or cancel that job, which cancels the rest."
    )
    error.args = (f"{error} {advice}",)
    waiting = dict.fromkeys([root.key, *(n.parent.key for n in nodes[stored:] if n.parent)])
    yield from note_incomplete(queue, list(waiting), error)


def note_incomplete(queue: QueueRef, parent_keys: list[str], error: QueueError) -> Steps[None]:
    # If Redis is out of reach, a flow's root still has the note that it was added with.
    with suppress(RedisUnavailable):
        for keys in slices(parent_keys):
            yield from FLOW_NOTE(queue, f"This flow is incomplete. {error}", *keys)


def _plan_flow(
    queue: QueueRef, tree: Mapping[str, Any], outgoing: Outgoing, seed: str, resumed: bool = False
) -> tuple[list[_Node], list[Entry]]:
    nodes = [_Node(tree, queue)]
    entries = outgoing.with_headers(_plan_levels(queue, nodes, seed, resumed))
    if takes_several_calls(entries):
        entries[0] = _with_plan(entries[0], seed=seed)
        entries[-1] = _with_plan(entries[-1], ends_flow=nodes[0].key)
    return nodes, entries


def plan_children(
    queue: QueueRef, job_id: str, items: Sequence[object], seed: str, total: int
) -> list[Entry]:
    """Trees to go below a job that exists. Those that it has, or has had, are not added again.

    As they end, the job's progress is the share of `total` children that have.
    """
    parent = _Node(None, queue, id=job_id, progress_of=total)
    nodes = [_Node(item, queue, f"children[{n}]", parent) for n, item in enumerate(items)]
    return _plan_levels(queue, nodes, seed, resumed=True)


def _plan_levels(queue: QueueRef, nodes: list[_Node], seed: str, resumed: bool) -> list[Entry]:
    """Appends their descendants to `nodes`."""
    entries: list[Entry] = []
    keys = {node.parent.key for node in nodes[:1] if node.parent}  # It would wait for itself.
    for node in nodes:
        try:
            entry, children = _plan_node(queue, node, keys, seed, resumed)
        except InvalidInput as error:
            raise type(error)(f"Flow job {node.path[:200] or 'at the root'}: {error}") from None
        entries.append(entry)
        for number, child in enumerate(children):
            path = f"{node.path}.children[{number}]".lstrip(".")
            nodes.append(_Node(child, node.queue, path, node, number == len(children) - 1))
    return entries


def _with_plan(entry: Entry, **more: str) -> Entry:
    return *entry[:3], jsontext.dump_text({**jsontext.load_object(entry[3]), **more})


def _derived_id(seed: str, node: _Node, name: object, data: object) -> str:
    """A UUID that is the same only for the same job, at the same place in the same flow."""
    text = "" if data is None else jsontext.dump_text(data, "The data", node.queue.limits)
    digest = sha256(f"{seed} {node.path} {name!a} {text}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))


def _plan_node(
    home: QueueRef, node: _Node, keys: set[str], seed: str, resumed: bool
) -> tuple[Entry, Sequence[object]]:
    if node.path.count(".") >= home.limits.nesting:
        raise LimitExceeded(f"The flow is deeper than the limit of {home.limits.nesting}.")
    name, data, options = split_item(node.item)
    node.queue = queue = node.queue.sibling(options.pop("queue", None) or node.queue.name)
    children = options.pop("children", None) or []
    if isinstance(children, str) or not isinstance(children, Sequence):
        raise InvalidInput("children must be a list.")
    check_same_slot(home, queue)
    stored = check_options(options)
    if "de" in stored and (children or node.parent):
        raise InvalidInput("A job with a parent or children cannot be deduplicated.")
    node.id = stored["jobId"] = stored.get("jobId") or _derived_id(seed, node, name, data)
    if node.key in keys:
        raise InvalidInput(f"The id {node.id!r} is used twice in this flow.")
    keys.add(node.key)

    if node.parent:
        stored["parent"] = {"id": node.parent.id, "queue": node.parent.queue.base[:-1]}
    plan = plan_for(stored, options)
    if node.parent:
        plan["parent"] |= {"in_flow": True, "last_child": node.is_last, "resumed": resumed}
        if total := node.parent.progress_of:
            plan["parent"]["json"] = f'{plan["parent"]["json"][:-1]},"progressOf":{total}}}'
    if children:
        plan["has_children"] = True
    if queue.base != home.base:
        plan["queue"] = queue.base
    return make_entry(queue, name, data, prepared(stored, plan)), children


def check_same_slot(home: QueueRef, other: QueueRef) -> None:
    if home.is_clustered and slot_of(home.base) != slot_of(other.base):
        raise InvalidInput("On a cluster the queues of a flow must share one hash tag.")
