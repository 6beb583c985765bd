"""The shape of a flow of any size and where it has failed, in a few round trips."""

from dataclasses import dataclass, field
from itertools import pairwise

from queuecore.model.job import JobRef
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_job_id
from queuecore.ops.inspect.flows import job_ref
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

OUTLINE = Script("outline")
MAX_CALLS = 20  # Enough for 100,000 unfinished children.


@dataclass(slots=True)
class Branch:
    """A parent's children. `failed` counts all that failed or were cancelled, tolerated or not."""

    completed: int
    failed: int
    pending: int
    # Some of each.
    unsuccessful: list[JobRef] = field(default_factory=list)
    running: list[JobRef] = field(default_factory=list)
    done: list[JobRef] = field(default_factory=list)


@dataclass(slots=True)
class Outline:
    line: list[JobRef]  # The job, and its ancestors upwards.
    branches: dict[JobRef, Branch]
    parents: dict[JobRef, JobRef]  # Of every job that was met.
    is_complete: bool  # Otherwise there may be more failures.


def read_outline(queue: QueueRef, job_id: str, named: int) -> Steps[Outline]:
    """`named` is how many children of each kind to name for a parent."""
    line, rows, left = yield from OUTLINE(queue, named, queue.key(check_job_id(job_id)))
    for _ in range(MAX_CALLS - 1):
        if not left:
            break
        _, more, left = yield from OUTLINE(queue, named, "", *left)
        rows += more
    branches: dict[JobRef, Branch] = {}
    refs = [job_ref(queue, key) for key in line]
    parents = dict(pairwise(refs))
    # A later call may meet a parent again, which must not count twice.
    passes = {(key, cursor): rest for key, cursor, *rest in rows}
    for (key, _), (pending, completed, ignored, failed, stuck, *lists) in passes.items():
        new = Branch(completed, ignored + failed, pending)
        branch = branches.setdefault(parent := job_ref(queue, key), new)
        stuck = min(stuck, branch.pending)
        branch.failed, branch.pending = branch.failed + stuck, branch.pending - stuck
        for kept, keys in zip(
            (branch.unsuccessful, branch.running, branch.done, []), lists, strict=True
        ):
            children = [job_ref(queue, child) for child in keys]
            kept += children
            parents |= dict.fromkeys(children, parent)
    return Outline(refs, branches, parents, not left)
