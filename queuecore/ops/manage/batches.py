"""Which jobs a named batch of changes has changed, for a caller that may die before it knows."""

from queuecore.model import jsontext
from queuecore.model.keys import QueueRef
from queuecore.transport.steps import Steps, command


def changed_in_batch(queue: QueueRef, batch: str) -> Steps[list[str]]:
    """The ids that `change_jobs(batch=)` has changed. They are kept for a week."""
    lines = yield from command(queue, "HGET", queue.key("ext:batches"), batch)
    return [job_id for line in (lines or "").split("\n")[1:] for job_id in jsontext.load(line)]


def forget_batch(queue: QueueRef, batch: str) -> Steps[None]:
    yield from command(queue, "HDEL", queue.key("ext:batches"), batch)
