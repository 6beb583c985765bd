"""Retrying a job from one of its steps."""

from queuecore.errors import InvalidInput, WrongState
from queuecore.model import jsontext, workflow
from queuecore.model.integers import MAX_SAFE, stored_number
from queuecore.model.job import Job, JobRef
from queuecore.model.keys import QueueRef
from queuecore.model.states import FINISHED
from queuecore.model.workflow import Step
from queuecore.ops.inspect.families import read_families, read_members
from queuecore.ops.inspect.reading import get_job, require_job
from queuecore.ops.manage.deduplication import get_deduplication_job_id
from queuecore.ops.manage.jobs import change_one
from queuecore.ops.workflows.children import children_of, delete_children
from queuecore.transport.steps import Steps


def steps_to_repeat(job: Job, name: str | None) -> tuple[list[Step], Step | None]:
    """The steps to forget, and a first one that stays since only its failed children run again."""
    steps = job.steps
    if name is None:
        return steps, None
    first = next((step for step in steps if step.name == name), None)
    if first is None:
        raise InvalidInput(f"Job {job.id} has no step {name!r:.210}.")
    later = [step for step in steps if step.number > first.number]
    if first.kind == "children" and first.status != "completed":
        return later, first
    return [first, *later], None


def retry_from_step(
    queue: QueueRef, job_id: str, name: str | None, reset_attempts: bool = False
) -> Steps[Job]:
    """Forgets that step and the later ones, or with None all, in one call with the retry."""
    job = yield from require_job(queue, job_id)
    if job.state not in FINISHED:
        raise WrongState(f"Job {job.id} is {job.state}. Only a finished job can be retried.")
    forgotten, resumed = steps_to_repeat(job, name)
    children = [c.ref for step in forgotten if step.kind == "children" for c in children_of(step)]
    if children:
        yield from _check_before_deleting(queue, job, children)
        yield from delete_children(queue, job.id, children)

    # By what stays, so that a record that cannot be read goes too.
    kept = {step.name for step in job.steps} - {step.name for step in forgotten}
    size = sum(jsontext.byte_size(job.fields[workflow.STEP + one]) for one in kept)
    names = {
        key[len(workflow.STEP) :] for key in job.fields if key.startswith(workflow.STEP)
    } - kept
    fields = [
        workflow.STEP_BYTES,
        str(size),
        *((workflow.REDO + resumed.name, "1") if resumed else ()),
    ]
    yield from change_one(
        queue,
        "retry",
        job.id,
        reset=bool(reset_attempts),
        before=stored_number(job.fields.get("finishedOn")) or MAX_SAFE,
        forget=[start + one for one in names for start in (workflow.STEP, workflow.REDO)],
        fields=fields,
    )
    return (yield from get_job(queue, job.id)) or Job(queue.name, job.id, {}, "unknown")


def _check_before_deleting(queue: QueueRef, job: Job, children: list[JobRef]) -> Steps[None]:
    """What would refuse the retry must be found while the children are still there."""
    if job.deduplication_id:
        owner_id = yield from get_deduplication_job_id(queue, job.deduplication_id)
        owner = (yield from get_job(queue, owner_id)) if owner_id else None
        if owner and owner.state not in FINISHED:
            raise WrongState(f"Job {job.id} has the deduplication id of unfinished job {owner.id}.")
    members = yield from read_members(queue, children)
    families = yield from read_families(queue, "delete", members)
    if any(one.condition == "running" or families.is_blocked(one.ref) for one in members):
        raise WrongState(f"A child of job {job.id} is running. Cancel it first.")
