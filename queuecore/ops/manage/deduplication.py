"""Reading and freeing the keys by which jobs are deduplicated."""

from queuecore.model.keys import QueueRef
from queuecore.model.names import check_text
from queuecore.ops.manage.limits import configure
from queuecore.transport.steps import Steps, command


def _deduplication_key(deduplication_id: str) -> str:
    return f"de:{check_text(deduplication_id, 'A deduplication id')}"


def get_deduplication_job_id(queue: QueueRef, deduplication_id: str) -> Steps[str | None]:
    key = queue.key(_deduplication_key(deduplication_id))
    owner: str | None = yield from command(queue, "GET", key)
    return owner


def remove_deduplication_key(queue: QueueRef, deduplication_id: str) -> Steps[bool]:
    """Lets the next job with this id be added. False if it was free already."""
    return bool((yield from configure(queue, "DEL", _deduplication_key(deduplication_id))))
