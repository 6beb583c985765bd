"""Adding one job, or many."""

from collections.abc import Callable, Mapping
from typing import Any

from queuecore import Job, ops
from queuecore.ops.produce.adding import add_bulk
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.errors import InvalidArgument
from queuedeck.models import AuditEntry
from queuedeck.services import audit, fields
from queuedeck.services.actions.priorities import default_report, sets_default
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.job_options import JobSerializer, for_queue
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.job_detail import JobDetail, describe_job
from queuedeck.services.queries.summaries import summary_of
from queuedeck.services.serializers import StrictSerializer


class IdempotencySerializer(StrictSerializer):
    idempotency_key = fields.CharField(
        default=None,
        max_length=255,
        audited=False,
        help_text="A repeat of the request with the same key, within a day, adds nothing.",
    )


class JobListSerializer(StrictSerializer):
    jobs = fields.ListField(child=JobSerializer(label="job"))


class AddJobSerializer(JobSerializer, IdempotencySerializer):
    pass


class AddJobsSerializer(JobListSerializer, IdempotencySerializer):
    pass


OPTION_FIELDS = [name for name in JobSerializer.shared().declared if name not in ("name", "data")]


def _add(call: Call, items: list[dict[str, Any]], key: str | None) -> list[Job]:
    # Two users who think of the same key must not get each other's jobs.
    jobs = ops.run(call.queue, add_bulk, items, idempotency_key=key and f"{call.caller.name}/{key}")
    remember(call.queue_name)
    return jobs


def new_ids(jobs: list[Job]) -> list[str]:
    """Without those whose id or deduplication id was taken: they come back with no state."""
    return [job.id for job in jobs if job.state]


def added(call: Call, job: Job) -> JobDetail:
    """The job as stored: after a duplicate id, the old one. A quick worker may have removed it."""
    stored = call.queue.get_job(job.id)
    visible = stored is not None and call.caller.sees(call.queue_name, stored)
    return describe_job(call.caller, call.queue_name, stored if stored and visible else job)


@action(
    label="Add job",
    past="added a job to",
    subject="queue",
    permission=Permission.ADD,
    creates=True,
    serializer=AddJobSerializer,
    commands=["add"],
    form=Form(
        form_class="jobs.AddJob",
        shown=["queue_name", "name", "data"],
        folded=OPTION_FIELDS,
        halves=[name for name in OPTION_FIELDS if name != "opts"],
        watched=["queue_name", "priority"],
        intro="",
    ),
    icon="plus",
)
def add_job(call: Call, idempotency_key: str | None, **job: Any) -> Result:
    """Add one job. This creates the queue if need be."""
    item = for_queue(call, call.queue_name, job)
    also = default_report(call.queue_name) * sets_default(call.queue_name, job["priority"])
    if idempotency_key:
        [new] = _add(call, [item], idempotency_key)
    else:
        new = call.queue.add(**item)  # Its errors do not speak of "Item 0".
        remember(call.queue_name)
    if not new.state:
        return Result(f"Job {new.id} exists already, so nothing was added.", added(call, new), 0)
    return Result(f"Added job {new.id}.{also}", added(call, new), count=1, job_ids=[new.id])


@action(
    label="Add jobs",
    past="added jobs to",
    subject="queue",
    permission=Permission.ADD,
    creates=True,
    serializer=AddJobsSerializer,
    commands=["addBulk"],
)
def add_jobs(call: Call, jobs: list[dict[str, Any]], idempotency_key: str | None) -> Result:
    """Add many jobs. If one is not valid, none is added."""
    items = []
    for index, job in enumerate(jobs):
        try:
            items.append(for_queue(call, call.queue_name, job))
        except InvalidArgument as error:
            raise InvalidArgument("jobs", f"Item {index}: {error}") from None
    new = _add(call, items, idempotency_key)
    rows = [summary_of(call.caller, call.queue_name, job) for job in new]
    ids = new_ids(new)
    known = f" {len(new) - len(ids):,} existed already." if len(ids) < len(new) else ""
    return Result(f"Added {wording.jobs(len(ids))}.{known}", rows, len(ids), ids)


def record_queues(
    call: Call, name: str, ids: Mapping[str, list[str]], message: Callable[[list[str]], str]
) -> None:
    """After an action that added jobs, by queue, to other queues than its own."""
    for queue, job_ids in ids.items():
        remember(queue)
        if queue != call.queue_name:
            # Each queue has its own entry, since some readers of the log see only that queue.
            entry = audit.begin(call.caller, name, queue=queue, subject="queue", reason=call.reason)
            audit.link_jobs(entry, queue, job_ids)
            audit.finish(entry, AuditEntry.Outcome.DONE, message(job_ids), len(job_ids))
