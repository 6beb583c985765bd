"""An action on a whole queue must not do what the host's hook refuses for one of its jobs."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from queuecore import Job, Queue, ops
from queuecore.model.times import from_ms
from queuecore.ops.inspect.clock import now_ms
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.search.fetching import whole_jobs
from queuedeck.auth.access import Permission
from queuedeck.errors import Forbidden
from queuedeck.services.catalogue import Call

PAGE_IDS = 2000


def require_each_job(
    call: Call, permission: Permission, states: Iterable[str], grace_ms: int = 0
) -> None:
    """Asks about each job in these states, but for those younger than the grace period."""
    if not call.caller.is_hooked:
        return
    queue = call.queue
    now = from_ms(ops.run(queue, now_ms))
    for state in states:
        for job in _jobs_in(queue, state):
            latest = job.finished_at or job.started_at or job.created_at
            is_spared = grace_ms and latest and now - latest < timedelta(milliseconds=grace_ms)
            if not is_spared and not call.caller.may(permission, call.queue_name, job):
                raise Forbidden(
                    f"This site's rules protect some of the {state} jobs in {call.queue_name}, "
                    "so nothing was changed. Use a bulk action, which skips those."
                )


def _jobs_in(queue: Queue, state: str) -> Iterator[Job]:
    cursor = None
    while True:
        page = ops.run(queue, list_ids, state, cursor, PAGE_IDS)
        yield from (job for _, job in whole_jobs(queue, page.items, state) if job)
        if not (cursor := page.next):
            return
