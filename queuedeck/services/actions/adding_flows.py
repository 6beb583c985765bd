"""Adding a flow, whose jobs may go to several queues."""

from collections.abc import Iterator
from typing import Any

from queuecore import ops
from queuecore.errors import InvalidInput
from queuecore.ops.inspect import flows
from queuecore.ops.produce import flow_adding
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.connections import sibling_name, split_name
from queuedeck.services import fields
from queuedeck.services.actions.adding import record_queues
from queuedeck.services.catalogue import Call, Result, action
from queuedeck.services.fields import check_request_jobs
from queuedeck.services.job_options import FLOW_DEPTH, JobSerializer, for_queue, option_field
from queuedeck.services.queries.flows import FlowNode
from queuedeck.services.queries.summaries import summary_of
from queuedeck.services.serializers import StrictSerializer, validate


class NodeSerializer(JobSerializer):
    queue = fields.CharField(
        default=None, help_text="The queue of a child. By default its parent's."
    )
    on_failure = option_field("on_failure")
    children = fields.ListField(
        child=fields.DictField(label="child", exact=True),
        default=(),
        help_text="Objects like this one.",
    )


class AddFlowSerializer(StrictSerializer):
    flow = NodeSerializer(help_text="A job and its children.")


@action(
    label="Add flow",
    past="added a flow to",
    subject="queue",
    permission=Permission.ADD,
    creates=True,
    serializer=AddFlowSerializer,
)
def add_flow(call: Call, flow: dict[str, Any]) -> Result:
    """Add a tree of jobs in which each parent waits for its children."""
    if flow["queue"] not in (None, call.queue_name):
        raise InvalidInput(f"The flow's top job goes into {call.queue_name!r}.")
    root = _view(
        call,
        ops.run(call.queue, flow_adding.add_flow, _flow_node(call, flow, call.queue_name, [], 1)),
    )
    ids: dict[str, list[str]] = {}
    for node in _flattened(root):
        ids.setdefault(node.job.queue, []).append(node.job.id)
    record_queues(call, "add_flow", ids, _flow_message)
    own = ids[call.queue_name]
    return Result(_flow_message(own), root, len(own), own)


def _flow_message(job_ids: list[str]) -> str:
    return f"Added a flow with {wording.jobs(len(job_ids))} in this queue."


def _flow_node(
    call: Call, node: dict[str, Any], parent_queue: str, names: list[str], depth: int
) -> dict[str, Any]:
    queue = node["queue"] or parent_queue
    alias, own = split_name(queue)
    if alias != split_name(call.queue_name)[0]:
        raise InvalidInput(f"A flow stays on one connection, and {queue!r} is on another.")
    if depth > FLOW_DEPTH:
        raise InvalidInput(f"A flow is at most {FLOW_DEPTH} jobs deep.")
    call.caller.require(Permission.ADD, queue)
    names.append(node["name"])
    check_request_jobs(len(names))
    item = for_queue(call, queue, node) | {"queue": own}
    if node["on_failure"]:
        item["on_failure"] = node["on_failure"]
    item["children"] = [
        _flow_node(call, validate(NodeSerializer, child), queue, names, depth + 1)
        for child in node["children"]
    ]
    return item


def _view(call: Call, node: flows.FlowNode) -> FlowNode:
    row = summary_of(call.caller, sibling_name(call.queue_name, node.job.queue), node.job)
    return FlowNode(row, [_view(call, child) for child in node.children])


def _flattened(node: FlowNode) -> Iterator[FlowNode]:
    yield node
    for child in node.children:
        yield from _flattened(child)
