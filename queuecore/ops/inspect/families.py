"""Reading the trees below many jobs at once, to learn whom an action takes along."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha1
from typing import NamedTuple, TypeVar

from queuecore.model.job import JobRef
from queuecore.model.keys import QueueRef
from queuecore.ops.inspect.flows import child_keys, job_ref, list_keys, parents_among
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command

T = TypeVar("T")
RELATIVES = Script("relatives")
SLICE_JOBS = 500

UNFINISHED = {"unfinished", "running"}
_CANCELLED = {"cancelled", "cancelled with parent"}
_ANY = {*UNFINISHED, *_CANCELLED, "finished"}
_REVIVAL = (_CANCELLED, {"cancelled with parent"})
# By action: the conditions in which a parent takes descendants along, and those that it takes.
_REACH = {
    "delete": (_ANY, _ANY),
    "cancel": (UNFINISHED, UNFINISHED),
    "retry": _REVIVAL,
    "reschedule": _REVIVAL,
}
FAMILY_ACTIONS = tuple(_REACH)


class Member(NamedTuple):
    """A job that has a parent or children."""

    ref: JobRef
    condition: str
    is_parent: bool
    parent_key: str | None
    # The rest is read only for a cause, and only if the parent needs this job.
    effect: str | None
    parent_condition: str | None
    parent_needs: int
    is_incomplete: bool  # A producer is still adding its children, or has stopped midway.


def slices(items: Sequence[T], size: int = SLICE_JOBS) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def by_queue(refs: Iterable[JobRef]) -> dict[str, list[str]]:
    ids = defaultdict(list)
    for ref in refs:
        ids[ref.queue].append(ref.id)
    return ids


def read_members(queue: QueueRef, refs: Iterable[JobRef], cause: str = "") -> Steps[list[Member]]:
    """Those of the jobs that are in a flow. Jobs under another prefix are out of reach."""
    members = []
    for name, ids in by_queue(ref for ref in refs if ":" not in ref.queue).items():
        for part in slices(ids):
            rows = yield from RELATIVES(queue.sibling(name), cause, *part)
            members += [Member(JobRef(name, job_id), *rest) for job_id, *rest in rows]
    return members


class Families:
    """The descendants of some jobs, as an action on those jobs sees them."""

    def __init__(self, action: str) -> None:
        self.action = action
        self.children: dict[JobRef, list[Member]] = {}
        self.may_grow = False  # Some parent can have gained children since it was read.

    def taken_with(self, refs: Iterable[JobRef]) -> list[Member]:
        """The descendants that the action takes along with these jobs, parents first."""
        parents = [ref for ref in refs if ref in self.children]
        seen, found = set(), []
        for parent in parents:
            if parent not in seen:
                seen.add(parent)
                found += self.children[parent]
                parents += (child.ref for child in self.children[parent] if child.is_parent)
        return [member for member in found if member.condition in _REACH[self.action][1]]

    def topmost(self, refs: Sequence[JobRef]) -> list[JobRef]:
        """Those that none of the others takes along. Acting on them first keeps a parent from
        being released by its own children."""
        taken = {member.ref for member in self.taken_with(refs)}
        # Only a corrupt flow can be a cycle.
        return [ref for ref in refs if ref not in taken] or list(refs[:1])

    def is_blocked(self, ref: JobRef) -> bool:
        """A tree is not deleted while one of its jobs runs."""
        return self.action == "delete" and any(
            member.condition == "running" for member in self.taken_with([ref])
        )


def read_families(queue: QueueRef, action: str, members: Iterable[Member]) -> Steps[Families]:
    """Reads a whole level of all the trees at a time."""
    families = Families(action)
    level = [job for job in members if job.is_parent and job.condition in _REACH[action][0]]
    # A cancel must reach past a parent that has failed early, whose other children go on.
    passes_through = _ANY if action == "cancel" else _REACH[action][1]
    while level:
        parents = {queue.sibling(job.ref.queue).key(job.ref.id): job.ref for job in level}
        families.children |= {job.ref: [] for job in level}
        families.may_grow |= any(job.is_incomplete for job in level)
        listed = dict.fromkeys((yield from child_keys(queue, list(parents))))
        level = []
        for child in (yield from read_members(queue, (job_ref(queue, key) for key in listed))):
            # A listed child may be gone, and its id reused by a job of no relation.
            if child.parent_key in parents and child.condition in passes_through:
                families.children[parents[child.parent_key]].append(child)
                if child.is_parent and child.ref not in families.children:
                    level.append(child)
    return families


def note_new_parents(queue: QueueRef, families: Families, refs: Iterable[JobRef]) -> Steps[None]:
    """Any job may have been claimed, and have added its first children, since it was read."""
    for name, ids in by_queue(ref for ref in refs if ref not in families.children).items():
        for part in slices(ids):
            found = yield from parents_among(queue.sibling(name), part)
            families.children |= {JobRef(name, job_id): [] for job_id in found}


def late_children(
    queue: QueueRef, families: Families, changed: Iterable[JobRef], orphans: str
) -> Steps[list[JobRef]]:
    """The children that were added between the reading of `families` and their parent's change.

    A parent that is cancelled or deleted gains no more. A deleted one has left its lists under
    the name `orphans` (see actions.lua), and this removes them.
    """
    parents = {
        queue.sibling(ref.queue).key(ref.id): ref for ref in changed if ref in families.children
    }
    owners = list(parents)
    if orphans:
        owners = [
            queue.sibling(ref.queue).key(orphans + sha1(key.encode()).hexdigest())
            for key, ref in parents.items()
        ]
    known = {child.ref for ref in parents.values() for child in families.children[ref]}
    listed = dict.fromkeys(job_ref(queue, key) for key in (yield from child_keys(queue, owners)))
    for part in slices(owners) if orphans else ():
        yield from command(queue, "UNLINK", *list_keys(part))
    members = yield from read_members(queue, (ref for ref in listed if ref not in known))
    return [child.ref for child in members if child.parent_key in parents]


def layers(queue: QueueRef, ids: set[str]) -> Steps[list[set[str]]]:
    """Splits the jobs so that each is in a later part than its parent, if that is among them."""
    children = defaultdict(set)
    for job in (yield from read_members(queue, (JobRef(queue.name, job_id) for job_id in ids))):
        children[job.parent_key].add(job.ref.id)

    def below(parents: set[str]) -> set[str]:
        return {child for parent in parents for child in children.get(queue.key(parent), ())}

    found, rest = [], below(ids)
    layer = ids - rest
    while layer:
        found.append(layer)
        layer = below(layer)
        rest -= layer
    return [*found, rest] if rest else found  # Only a corrupt flow, a cycle, leaves a rest.


def descendants(queue: QueueRef, job_id: str, action: str = "delete") -> Steps[list[JobRef]]:
    """The jobs that an action on this one takes along, parents first."""
    ref = JobRef(queue.name, job_id)
    families = yield from read_families(queue, action, (yield from read_members(queue, [ref])))
    return [member.ref for member in families.taken_with([ref])]
