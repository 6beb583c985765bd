"""Reading jobs by id."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from queuecore.errors import JobNotFound, QueueError, WrongState
from queuecore.model import workflow
from queuecore.model.groups import hold_in_words
from queuecore.model.integers import whole
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.names import RESERVED_IDS, check_job_id, check_list
from queuecore.transport.pipelining import in_step
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command, pairs

T = TypeVar("T")
READ = Script("read")
SLICE_JOBS = 250
# A whole job is read in one atomic step unless a field is larger than this.
INLINE_BYTES = 256 << 10


def no_such_job(queue: str, job_id: str) -> JobNotFound:
    return JobNotFound(f"There is no job {job_id!r} in queue {queue!r}.")


def being_moved(job_id: str) -> WrongState:
    return WrongState(f"Job {job_id} is being moved to another queue. Try again there.")


def read_jobs(
    queue: QueueRef, ids: Sequence[str], field_bytes: int | None = None, likely: str | None = None
) -> Steps[list[Job | None]]:
    """The jobs with their states, None where there is none.

    With `field_bytes`, larger fields are left out and named in `job.omitted`.
    `likely` is the state in which the ids were listed.
    """
    ids = list(map(str, check_list(ids, "ids")))
    field_bytes = None if field_bytes is None else whole(field_bytes, "field_bytes")
    jobs: list[Job | None] = []
    maximum = INLINE_BYTES if field_bytes is None else min(field_bytes, INLINE_BYTES)
    while len(jobs) < len(ids):
        part = ids[len(jobs) : len(jobs) + SLICE_JOBS]
        now, rows = yield from READ(queue, maximum, likely or "", *part)
        jobs += (_job(queue, job_id, now, row) for job_id, row in zip(part, rows, strict=False))
    for job in jobs:
        if job and job.omitted:
            yield from _read_omitted(queue, job, field_bytes)
    return jobs


def read_in_siblings(
    queue: QueueRef, ids: Mapping[str, Sequence[str]], field_bytes: int
) -> Steps[dict[str, list[Job | None]]]:
    """As `read_jobs`, by the names of queues under the same prefix, which share round trips."""
    found = yield from in_step(
        [read_jobs(queue.sibling(own), ids[own], field_bytes) for own in ids]
    )
    for jobs in found:
        if isinstance(jobs, QueueError):
            raise jobs
    return dict(zip(ids, found, strict=True))


def _job(queue: QueueRef, job_id: str, now: int, row: list[Any]) -> Job | None:
    state, score, lease, fields, omitted, held = row
    if state == "unknown" and (not fields or job_id in RESERVED_IDS):
        return None
    if not fields or job_id in RESERVED_IDS:
        job = Job(queue.name, job_id, {}, state)
        cause = "is missing" if fields == [] else "holds something other than a job"
        job.observe(problem=f"This id is listed as {state}, but its key in Redis {cause}.")
        return job
    job = Job(queue.name, job_id, pairs(fields), state)
    if state == "delayed":
        job.observe(due=min(float(score), 2.0**63) // 4096)
    elif lease >= 0:
        job.observe(lease_end=now + lease)
    if held:
        job.observe(held=hold_in_words(*held))
    if omitted:
        job.observe(omitted=pairs(omitted))
    return job


def _read_omitted(queue: QueueRef, job: Job, field_bytes: int | None) -> Steps[None]:
    left = dict(job.omitted)
    for name, size in job.omitted.items():
        if field_bytes is None or size <= field_bytes:
            del left[name]
            if name == workflow.OMITTED:
                job.fields |= yield from _read_steps(queue, job.id)
            elif (
                value := (yield from command(queue, "HGET", queue.key(job.id), name))
            ) is not None:
                job.fields[name] = value
    job.observe(omitted=left)


def _read_steps(queue: QueueRef, job_id: str) -> Steps[dict[str, str]]:
    key, starts = queue.key(job_id), (workflow.STEP, workflow.SIGNAL)
    names = [name for name in (yield from command(queue, "HKEYS", key)) if name.startswith(starts)]
    texts = (yield from command(queue, "HMGET", key, *names)) if names else []
    return {name: text for name, text in zip(names, texts, strict=True) if text is not None}


def get_job(queue: QueueRef, job_id: str, field_bytes: int | None = None) -> Steps[Job | None]:
    """For an id that an outbox gave out and that was then deduplicated, it is the other job."""
    [job] = yield from read_jobs(queue, [check_job_id(job_id)], field_bytes)
    if job is None and (other := (yield from stand_in_for(queue, job_id))):
        [job] = yield from read_jobs(queue, [other], field_bytes)
    return job


def stand_in_for(queue: QueueRef, job_id: str) -> Steps[str | None]:
    noted = yield from command(queue, "HGET", queue.key("ext:stand-ins"), job_id)
    return noted.partition(" ")[2] if noted else None


def on_job_or_stand_in(queue: QueueRef, job_id: str, act: Callable[[str], Steps[T]]) -> Steps[T]:
    """Acts on the job that `get_job` finds. It costs nothing unless the id itself has no job."""
    try:
        return (yield from act(job_id))
    except JobNotFound:
        if not (other := (yield from stand_in_for(queue, job_id))):
            raise
    return (yield from act(other))


def require_job(queue: QueueRef, job_id: str) -> Steps[Job]:
    job = yield from get_job(queue, job_id)
    if job is None:
        raise no_such_job(queue.name, job_id)
    return job


def get_job_state(queue: QueueRef, job_id: str) -> Steps[str]:
    """One of the states, or "unknown"."""
    _, rows = yield from READ(queue, -1, "", check_job_id(job_id))
    if rows[0][0] == "unknown" and (other := (yield from stand_in_for(queue, job_id))):
        _, rows = yield from READ(queue, -1, "", other)
    return str(rows[0][0])
