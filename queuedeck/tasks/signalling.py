"""Sending a signal to a task that waits for one, or is going to."""

from typing import Any

from queuedeck.enqueue.producer import get_queue
from queuedeck.tasks import compat
from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.signatures import InvalidCall


def signal(result: Any, name: str, data: Any = None, idempotency_key: str | None = None) -> None:
    """Send a signal to the task of a `TaskResult`, or of a result's id on the default backend.

    Inside `atomic()` it is sent only if the transaction commits. See `Queue.signal`.
    """
    if isinstance(result, compat.base.TaskResult):
        alias, result_id = result.backend, result.id
    elif isinstance(result, str) and ":" in result:
        alias, result_id = "default", result
    else:
        raise InvalidCall(f"signal() takes a TaskResult or its id, not {result!r:.80}.")
    backend = compat.framework.task_backends[alias]
    if not isinstance(backend, RedisBackend):
        raise InvalidCall(f"The backend {alias!r} cannot send signals.")
    queue, _, job_id = result_id.partition(":")
    get_queue(backend.full_name(queue)).signal(job_id, name, data, idempotency_key)
