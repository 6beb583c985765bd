"""The descendants that an action has yet to reach, so that another process can finish it.

A parent and its descendants change in many calls. They are listed in Redis first, and the script
that changes a parent marks it there. The list is forgotten when the action is done.
"""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from queuecore.model import jsontext
from queuecore.model.job import JobRef
from queuecore.model.keys import QueueRef
from queuecore.ops.inspect.clock import now_ms
from queuecore.ops.inspect.families import Families, by_queue, read_members, slices
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command

PENDING_ACTION = Script("pending_action")
INDEX = "ext:pending-actions"
# For the process that began an action to finish it. If both work on it, no harm is done.
MAX_WAIT_MS = 20_000
SLICE_JOBS = 2000


class PendingAction(NamedTuple):
    name: str
    action: str  # For the descendants.
    options: dict[str, Any]
    parents: set[str]  # Those that it has changed, and that are still as it left them.
    slices: int


def _key(queue: QueueRef, name: str) -> str:
    return queue.key(f"ext:pending-{name}")


def record(
    queue: QueueRef, families: Families, tops: Sequence[JobRef], action: str, options: object
) -> Steps[str]:
    """Returns the name to give change.lua as `pending`, which is empty if there is no need."""
    rows = [(top.id, *one.ref) for top in tops for one in families.taken_with([top])]
    if not rows:
        return ""
    name, parts = secrets.token_hex(8), list(slices(rows, SLICE_JOBS))
    head = jsontext.dump_text({"action": action, "options": options, "slices": len(parts)})
    for number, part in enumerate(parts):
        fields = "head", head, number, jsontext.dump_text(part)
        yield from PENDING_ACTION(queue, name, MAX_WAIT_MS, *fields)
    return name


def put_off(queue: QueueRef, name: str) -> Steps[None]:
    yield from PENDING_ACTION(queue, name, MAX_WAIT_MS)


def forget(queue: QueueRef, name: str) -> Steps[None]:
    yield from PENDING_ACTION(queue, name)


def names(queue: QueueRef, only_due: bool) -> Steps[list[str]]:
    key = queue.key(INDEX)
    found: list[str] = yield from command(queue, "ZRANGE", key, 0, -1)
    if found and only_due:
        found = yield from command(queue, "ZRANGEBYSCORE", key, "-inf", (yield from now_ms(queue)))
    return found


def read(queue: QueueRef, name: str) -> Steps[PendingAction]:
    """One that is gone has no parents."""
    head, at, changed = yield from command(
        queue, "HMGET", _key(queue, name), "head", "at", "changed"
    )
    if not (head and changed):
        return PendingAction(name, "", {}, set(), 0)
    stored = jsontext.load_object(head)
    parents = {job_id for line in changed.split("\n")[1:] for job_id in jsontext.load(line, "Ids")}
    if (action := stored["action"]) != "delete":
        members = yield from read_members(queue, (JobRef(queue.name, one) for one in parents))
        # A cancelled parent may have been retried since, and a retried one cancelled.
        parents -= {
            one.ref.id
            for one in members
            if one.condition.startswith("cancelled") != (action == "cancel")
        }
    # A job that was added later has only the id in common with a descendant.
    options = {**stored["options"], "added": int(at)}
    return PendingAction(name, action, options, parents, stored["slices"])


def read_slice(queue: QueueRef, pending: PendingAction, number: int) -> Steps[dict[str, list[str]]]:
    """Ids by queue."""
    text = yield from command(queue, "HGET", _key(queue, pending.name), number)
    rows = jsontext.load(text or "[]", "The descendants")
    return by_queue(JobRef(*ref) for top, *ref in rows if top in pending.parents)
