"""Adding jobs with the defaults of a draft: a UUID, a normal priority, a timeout and retries."""

from typing import Any

from queuecore import RawJson, ops
from queuecore.errors import LimitExceeded
from queuecore.ops.produce.adding import add_bulk
from queuecore.ops.produce.drafts import options_of
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.conf import get_config
from queuedeck.services import fields
from queuedeck.services.catalogue import Call, Result, action
from queuedeck.services.fields import check_request_jobs
from queuedeck.services.job_options import check_new_job, in_python, option_field
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.summaries import summary_of
from queuedeck.services.serializers import StrictSerializer


class AddDraftsSerializer(StrictSerializer):
    count = fields.IntegerField(default=1, min_value=1, help_text="How many to add.")
    name = fields.CharField(default="job", help_text="Tells a worker which handler to run.")
    data = fields.JSONField(default=RawJson("{}"), takes_null=True, help_text="Any JSON.")  # type: ignore[assignment]
    priority = option_field(
        "priority", "A number, or a name from highest to lowest. By default normal."
    )
    band = option_field("band")
    timeout_ms = option_field("timeout", "For an attempt. By default 5 minutes.")
    retry_delay_ms = fields.MillisecondsField(
        default=None, help_text="Before a retry. By default 10 minutes."
    )
    retry_max = fields.IntegerField(
        default=None, help_text="How often to retry. By default 3 times."
    )


@action(
    label="Add drafts",
    past="added jobs to",
    subject="queue",
    permission=Permission.ADD,
    creates=True,
    serializer=AddDraftsSerializer,
)
def add_drafts(call: Call, count: int, data: RawJson, **given: Any) -> Result:
    """Add jobs that each have a UUID, a normal priority, a timeout and retries."""
    check_request_jobs(count)
    if count * len(data.text) > (limit := get_config().max_request_bytes):
        raise LimitExceeded(f"The copies would take over {limit:,} bytes (MAX_REQUEST_BYTES).")
    check_new_job(call, call.queue_name, given["name"], data, None)
    options: Any = in_python(given)
    drafts = call.queue.create_job(options, count)
    jobs = ops.run(
        call.queue,
        add_bulk,
        [{"name": draft.name, "data": data, **options_of(draft)} for draft in drafts],
    )
    remember(call.queue_name)
    rows = [summary_of(call.caller, call.queue_name, job) for job in jobs]
    return Result(f"Added {wording.jobs(count)}.", rows, count, [job.id for job in jobs])
