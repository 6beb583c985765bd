"""What an action on some jobs would do to other jobs of their flows. It changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from queuecore.errors import InvalidInput
from queuecore.model.job import JobRef
from queuecore.model.keys import QueueRef
from queuecore.ops.inspect.families import UNFINISHED, Member, read_families, read_members
from queuecore.ops.inspect.flows import job_ref
from queuecore.transport.steps import Steps

Fate: TypeAlias = Literal["runs", "fails", "waits"]

# Each action's cause, as child_effect.lua names it.
_CAUSES = {
    "delete": "remove",
    "cancel": "failure",
    "clean": "clean",
    "drain": "drain",
    "obliterate": "obliterate",
    "retention": "policy",
}


@dataclass(slots=True)
class Forecast:
    """What an action would do to the relatives of its jobs."""

    # The descendants that go along with the given jobs, and are not among them.
    taken: list[JobRef] = field(default_factory=list)
    # Each parent that loses a child that it needs, and each ancestor that its failure reaches.
    parents: dict[JobRef, Fate] = field(default_factory=dict)
    # Jobs of flows that cannot be deleted now, because they or their descendants are running.
    refused: list[JobRef] = field(default_factory=list)

    @property
    def descendants(self) -> dict[str, int]:
        """How many are taken along, by queue."""
        return dict(Counter(ref.queue for ref in self.taken))


def forecast(queue: QueueRef, action: str, ids: Iterable[str | JobRef]) -> Steps[Forecast]:
    """What deleting or cancelling these jobs would mean for their relatives.

    `action` is delete, cancel, clean, drain, obliterate or retention, and `ids` are all the jobs
    that it would take. Jobs in no flow cost one lookup each.
    """
    if action not in _CAUSES:
        raise InvalidInput(f"The action must be one of {', '.join(_CAUSES)}, not {action!r:.40}.")
    refs = dict.fromkeys(i if isinstance(i, JobRef) else JobRef(queue.name, str(i)) for i in ids)
    members = {job.ref: job for job in (yield from read_members(queue, refs, _CAUSES[action]))}
    result, along = Forecast(), set()
    if action == "cancel":
        members = {r: job for r, job in members.items() if job.condition in UNFINISHED}
    if action in ("delete", "cancel"):
        families = yield from read_families(queue, action, members.values())
        if action == "delete":
            result.refused = [
                ref
                for ref, job in members.items()
                if job.condition == "running" or families.is_blocked(ref)
            ]
            for ref in result.refused:
                del members[ref]
        along = {job.ref for job in families.taken_with(members)}
        result.taken = sorted(along - refs.keys())
    leaving = [job for ref, job in members.items() if ref not in along]
    result.parents = yield from _fates(queue, leaving, along | members.keys())
    return result


def _fates(queue: QueueRef, leaving: list[Member], taken: set[JobRef]) -> Steps[dict[JobRef, Fate]]:
    """A parent that fails is a failed child in its turn, so this climbs a level at a time."""
    lost: dict[JobRef, list[Member]] = defaultdict(list)
    fates: dict[JobRef, Fate] = {}
    while leaving:
        touched = set()
        for job in leaving:
            if job.effect and job.parent_key and job.parent_condition != "ended":
                parent = job_ref(queue, job.parent_key)
                lost[parent].append(job)
                touched.add(parent)
        changed = {
            parent: fate
            for parent in touched - taken
            if fates.get(parent) != "fails" and (fate := _fate(lost[parent]))
        }
        fates |= changed
        failing = (parent for parent, fate in changed.items() if fate == "fails")
        leaving = yield from read_members(queue, failing, "child")
    return fates


def _fate(children: list[Member]) -> Fate | None:
    """Of the parent that loses these children. None if that makes no difference to it."""
    effects = Counter(child.effect for child in children)
    condition, needs = children[0].parent_condition, children[0].parent_needs
    if effects["fails"]:
        return "fails"
    if condition == "released":
        return None
    if effects["continues"] or effects["ignored"] + effects["dropped"] >= needs:
        return "fails" if condition == "doomed" else "runs"
    return "waits"
