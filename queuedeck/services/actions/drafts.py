"""Adding jobs with the defaults of a draft: a UUID, a normal priority, a timeout and retries."""

from datetime import timedelta
from typing import Any

from queuecore import RawJson, ops
from queuecore.errors import LimitExceeded
from queuecore.ops.produce.adding import add_bulk
from queuecore.ops.produce.drafts import options_of
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.conf import get_config
from queuedeck.services.arguments import (
    Integer,
    Json,
    Milliseconds,
    Priority,
    Text,
    check_request_jobs,
)
from queuedeck.services.catalogue import Call, Result, action
from queuedeck.services.job_options import check_new_job
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.summaries import summary_of


@action(
    label="Add drafts",
    past="added jobs to",
    subject="queue",
    permission=Permission.ADD,
    creates=True,
    arguments=[
        Integer("count", "How many to add.", default=1, minimum=1),
        Text("name", "Tells a worker which handler to run.", default="job"),
        Json("data", "Any JSON.", default=RawJson("{}"), takes_null=True),
        Priority("priority", "A number, or a name from highest to lowest. By default normal."),
        Text("band", "One of the queue's priority bands."),
        Milliseconds("timeout_ms", "For an attempt. By default 5 minutes.", minimum=1),
        Milliseconds("retry_delay_ms", "Before a retry. By default 10 minutes."),
        Integer("retry_max", "How often to retry. By default 3 times."),
    ],
)
def add_drafts(call: Call, count: int, data: RawJson, **given: Any) -> Result:
    """Add jobs that each have a UUID, a normal priority, a timeout and retries."""
    check_request_jobs(count)
    if count * len(data.text) > (limit := get_config().max_request_bytes):
        raise LimitExceeded(f"The copies would take over {limit:,} bytes (MAX_REQUEST_BYTES).")
    check_new_job(call, call.queue_name, given["name"], data, None)
    options: Any = {
        name.removesuffix("_ms"): timedelta(milliseconds=value) if name.endswith("_ms") else value
        for name, value in given.items()
        if value is not None
    }
    drafts = call.queue.create_job(options, count)
    jobs = ops.run(
        call.queue,
        add_bulk,
        [{"name": draft.name, "data": data, **options_of(draft)} for draft in drafts],
    )
    remember(call.queue_name)
    rows = [summary_of(call.caller, call.queue_name, job) for job in jobs]
    return Result(f"Added {wording.jobs(count)}.", rows, count, [job.id for job in jobs])
