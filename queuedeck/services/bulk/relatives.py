"""The descendants and parents of the jobs in some chunks, as they stood when those were chosen."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from queuecore import ops
from queuecore.model.job import JobRef
from queuecore.model.jsontext import dump_ascii
from queuecore.model.states import states_named
from queuecore.ops.inspect.families import (
    FAMILY_ACTIONS,
    by_queue,
    descendants,
    read_families,
    read_members,
)
from queuecore.ops.inspect.forecast import forecast
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import get_queue, join_name, sibling_name, split_name
from queuedeck.errors import Forbidden
from queuedeck.models.operations import OperationChunk

# For each topmost job, the descendants that go with it. Queues have their full names.
Trees = dict[str, list[JobRef]]


class ParentEffects(NamedTuple):
    parents: dict[JobRef, str]  # Each one "runs", "fails" or "waits".
    refused: int  # Jobs that cannot be deleted, since they or their descendants are running.


def takes_descendants(action: str, state: str = "") -> bool:
    if action in ("retry", "reschedule"):
        return not state or "cancelled" in states_named(state)
    return action in FAMILY_ACTIONS


def read_trees(name: str, action: str, ids: Iterable[str]) -> tuple[list[str], Trees]:
    """Those of the jobs that are in flows, and what the action would take with them now."""
    queue = get_queue(name)
    members = ops.run(queue, read_members, [JobRef(queue.name, job_id) for job_id in ids])
    trees: Trees = {}
    if action in FAMILY_ACTIONS:
        families = ops.run(queue, read_families, action, members)
        parents = [job.ref for job in members if job.is_parent and not families.is_blocked(job.ref)]
        for top in families.topmost(parents):
            below = [job.ref for job in families.taken_with([top]) if job.ref != top]
            trees[top.id] = [JobRef(sibling_name(name, ref.queue), ref.id) for ref in below]
    return [job.ref.id for job in members], trees


def note_relatives(chunk: OperationChunk, action: str) -> None:
    members, trees = read_trees(chunk.queue, action, json.loads(chunk.ids))
    if members:
        chunk.members, chunk.trees = dump_ascii(members), dump_ascii(trees)


def trees_of(chunk: OperationChunk) -> Trees:
    stored = json.loads(chunk.trees or "{}")
    return {top: [JobRef(*ref) for ref in below] for top, below in stored.items()}


def merge_trees(chunks: QuerySet[OperationChunk]) -> tuple[int, Counter[str]]:
    """Leaves a chosen job that is a descendant of another to go with that one.

    Were a child taken first, its parent could be released to run. Returns by how many the number
    of jobs grows, and the descendants that had not been chosen themselves, by queue.
    """
    related = [(chunk, trees_of(chunk)) for chunk in chunks.exclude(members="")]
    covered = {ref for _, trees in related for below in trees.values() for ref in below}
    growth, chosen = 0, set()
    for chunk, trees in related if covered else ():
        ids = json.loads(chunk.ids)
        inside = {job_id for job_id in ids if (chunk.queue, job_id) in covered}
        trees = {top: below for top, below in trees.items() if top not in inside}
        growth += sum(map(len, trees.values())) - len(inside)
        if inside:
            chosen |= {JobRef(chunk.queue, job_id) for job_id in inside}
            kept = [job_id for job_id in ids if job_id not in inside]
            chunks.filter(pk=chunk.pk).update(ids=dump_ascii(kept), trees=dump_ascii(trees))
    return growth, Counter(ref.queue for ref in covered - chosen)


def outgrown(chunk: OperationChunk, now: Trees) -> list[str]:
    """The jobs that would now take along a descendant that was not counted."""
    counted = {ref for below in trees_of(chunk).values() for ref in below}
    return [top for top, below in now.items() if not counted.issuperset(below)]


def parent_effects(chunks: Iterable[OperationChunk], action: str) -> ParentEffects:
    """What the action would mean now for the parents of these jobs."""
    by_alias: dict[str, list[JobRef]] = defaultdict(list)
    for chunk in chunks:
        alias, own = split_name(chunk.queue)
        by_alias[alias] += (JobRef(own, job_id) for job_id in json.loads(chunk.members or "[]"))
    parents: dict[JobRef, str] = {}
    refused = 0
    for alias, refs in by_alias.items():
        if refs:
            found = ops.run(get_queue(join_name(alias, refs[0].queue)), forecast, action, refs)
            refused += len(found.refused)
            for ref, fate in found.parents.items():
                parents[JobRef(join_name(alias, ref.queue), ref.id)] = fate
    return ParentEffects(parents, refused)


def ids_by_queue(trees: Trees, tops: Sequence[str]) -> dict[str, list[str]]:
    return by_queue(ref for top in tops for ref in trees.get(top, ()))


def require_descendants(caller: Caller, queue: str, job_id: str, action: str = "delete") -> None:
    """An action takes descendants along, which may be in queues that are not the caller's."""
    if not caller.is_limited:
        return
    opened = get_queue(queue)
    for child in ops.run(opened, descendants, job_id, action):
        name = sibling_name(queue, child.queue)
        job = get_queue(name).get_job(child.id) if caller.is_hooked else None
        if not caller.may(Permission(action), name, job):
            raise Forbidden(f"That would also {action} other jobs that you may not {action}.")
