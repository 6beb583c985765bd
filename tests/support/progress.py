"""Giving a job some progress without running a handler."""

from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.ops.consume.claims import exchange
from queuecore.transport.steps import command
from queuecore.worker.engine.writes import WriteBatch


def update_progress(queue, job_id, progress):
    """An operation. It writes under the job's lease, which it takes if nobody holds it."""
    job, lock = Job(queue.name, job_id, {}), queue.key(f"{job_id}:lock")
    was_free = yield from command(queue, "SETNX", lock, "borrowed")
    job.token = yield from command(queue, "GET", lock)
    (batch := WriteBatch(job)).add(None, jsontext.dump_text(progress))
    yield from exchange(queue, [], 0, 1, "", writes=[batch])
    if was_free:
        yield from command(queue, "DEL", lock)
