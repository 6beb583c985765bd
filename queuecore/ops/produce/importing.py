"""Adding the jobs of a file, some of which are copies of jobs that have been in a queue before."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from queuecore.errors import PartlyAdded, QueueError, QueueFull
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.stored_options import check_options
from queuecore.ops.produce.adding import add_entries
from queuecore.ops.produce.flow_adding import check_same_slot, note_incomplete
from queuecore.ops.produce.plans import Entry, make_entry, plan_for, prepared, split_item
from queuecore.ops.produce.room import require_room, stopped_midway
from queuecore.transport.steps import Steps


@dataclass(slots=True, eq=False)
class ImportedJob:
    """A copy keeps the options that once decided its place, and is not placed by them again.

    So deduplication never drops it, and `lifo` does not move it ahead of the jobs before it.
    """

    queue: str
    item: Mapping[str, Any]  # As add_bulk takes it.
    is_copy: bool = False
    has_band: bool = True  # If not, its queue has no bands, and its priority stands for its band.
    parent: "ImportedJob | None" = None

    @property
    def depth(self) -> int:
        job, depth = self, 0
        while job.parent:
            job, depth = job.parent, depth + 1
        return depth


def import_jobs(home: QueueRef, jobs: Sequence[ImportedJob]) -> Steps[list[Job]]:
    """Returns a job for each, as add_bulk does. Each queue gets its jobs in the given order.

    Parents are added before all others, since they wait for their children wherever they stand.
    """
    parents = {job.parent for job in jobs if job.parent}
    order = sorted(jobs, key=lambda j: (j not in parents, j in parents and j.depth, j.queue))
    entries = dict(zip(order, _entries(home, order, parents), strict=True))
    if len(names := {job.queue for job in order}) > 1:  # The last must not be found full midway.
        for name in sorted(names):
            yield from require_room(
                home.sibling(name), (entries[j] for j in jobs if j.queue == name)
            )
    added: dict[ImportedJob, Job] = {}
    for name, own in groupby(order, lambda job: job.queue):
        batch = list(own)
        try:
            stored = yield from add_entries(home.sibling(name), [entries[job] for job in batch])
        except QueueError as error:
            if not added and not _has_stored(error):
                raise
            raise (yield from _stopped(home, order, [*added.values()], parents, error)) from error
        added.update(zip(batch, stored, strict=True))
    return [added[job] for job in jobs]


def _has_stored(error: QueueError) -> bool:
    return isinstance(error, PartlyAdded) or (isinstance(error, QueueFull) and bool(error.stored))


def _stopped(
    home: QueueRef,
    order: list[ImportedJob],
    stored: list[Job],
    parents: set[ImportedJob],
    error: QueueError,
) -> Steps[QueueError]:
    """The error for the whole import, which is also noted on the parents that now wait in vain."""
    uncertain = 0
    if isinstance(error, PartlyAdded | QueueFull) and isinstance(error.__cause__, QueueError):
        uncertain = error.uncertain if isinstance(error, PartlyAdded) else 0
        stored, error = stored + error.stored, error.__cause__
    partly = stopped_midway(error, stored, uncertain, len(order))
    if parents:
        partly.args = (f"{partly} Delete the incomplete flows before you import them again.",)
    waiting = [
        (job.queue, new.id) for job, new in zip(order, stored, strict=False) if job in parents
    ]
    for name, own in groupby(waiting, itemgetter(0)):
        queue = home.sibling(name)
        yield from note_incomplete(queue, [queue.key(job_id) for _, job_id in own], partly)
    return partly


def _entries(
    home: QueueRef, jobs: Sequence[ImportedJob], parents: set[ImportedJob]
) -> Iterator[Entry]:
    last_children = {job.parent: job for job in jobs}
    ids: dict[ImportedJob, str] = {}
    for job in jobs:
        queue = home.sibling(job.queue)
        name, data, options = split_item(job.item)
        stored = check_options(options)
        if job.parent or job in parents:
            ids[job] = stored.setdefault("jobId", str(uuid.uuid4()))
        if job.parent:
            parents_queue = home.sibling(job.parent.queue)
            check_same_slot(parents_queue, queue)
            stored["parent"] = {"id": ids[job.parent], "queue": parents_queue.base[:-1]}
        plan = plan_for(stored, options)
        if job.parent:
            plan["parent"] |= {"in_flow": True, "last_child": last_children[job.parent] is job}
        if job in parents:
            plan["has_children"] = True
        if not job.has_band:
            plan.pop("band", None)
        if job.is_copy and plan.pop("lifo", False):
            plan.setdefault("priority", 0)  # The queue's default is not for `lifo` jobs.
        if job.is_copy and "dedup" in plan:
            plan["dedup"]["is_copy"] = True
        yield make_entry(queue, name, data, prepared(stored, plan))
