"""Fetching the jobs that a search has to look at."""

from collections.abc import Iterator, Sequence

from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops import Handle, client, ref, run
from queuecore.ops.inspect.reading import read_jobs
from queuecore.transport.client import Client
from queuecore.transport.steps import Request, Steps

_BATCH_JOBS = 100
_BATCH_FIELD_BYTES = 32 * 1024


def whole_jobs(
    queue: Handle[Client, QueueRef], ids: Sequence[str], likely: str | None, ahead: bool = False
) -> Iterator[tuple[str, Job | None]]:
    """Each id with its job. Large jobs are read one at a time, so memory stays flat.

    Reading `ahead` is for a caller that will probably take them all, and changes none.
    """
    batches = [ids[first : first + _BATCH_JOBS] for first in range(0, len(ids), _BATCH_JOBS)]
    reads = (read_jobs(ref(queue), batch, _BATCH_FIELD_BYTES, likely) for batch in batches)
    found = client(queue).run_ahead(reads) if ahead else map(client(queue).run, reads)
    for batch, jobs in zip(batches, found, strict=True):
        for job_id, job in zip(batch, jobs, strict=True):
            if job and job.omitted:
                (job,) = run(queue, read_jobs, [job_id], None, likely)
            yield job_id, job


def queues_holding(queues: Sequence[QueueRef], ids: Sequence[str]) -> Steps[list[str]]:
    """The names of those queues that have one of these jobs, in one round trip."""
    if not queues:
        return []
    commands = [("EXISTS", *map(queue.key, ids)) for queue in queues]
    found = yield Request(commands, [queue.key(ids[0]) for queue in queues], keep_errors=True)
    counts = zip(queues, found, strict=True)
    return [queue.name for queue, count in counts if isinstance(count, int) and count]
