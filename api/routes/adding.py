"""Adding jobs: one, a list, a flow, or drafts."""

from typing import Any

from queuecore.errors import InvalidInput
from queuedeck.api.bodies import as_object
from queuedeck.api.paging import Page
from queuedeck.api.routing import Ask, Section
from queuedeck.auth.access import Permission
from queuedeck.services.actions import get_action
from queuedeck.services.actions.adding import IDEMPOTENCY_KEY, NODE
from queuedeck.services.arguments import object_schema
from queuedeck.services.catalogue import REASON
from queuedeck.services.job_options import JOB
from queuedeck.services.queries.flows import FlowNode
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.summaries import JobSummary

section = Section("Adding jobs")
KEY_HEADER = "Idempotency-Key"
EXAMPLE = {"name": "welcome", "data": {"user": 7}, "attempts": 3, "backoff_ms": 10_000}


def refuse_idempotency_key(ask: Ask) -> None:
    """To ignore the key would invite the very repeat that it is sent to prevent."""
    if KEY_HEADER in ask.request.headers:
        raise InvalidInput(
            f"Only POST /queues/QUEUE/jobs takes an {KEY_HEADER}. Here, give the jobs your own ids."
        )


@section.route(
    "POST",
    "/queues/{queue}/jobs",
    permission=Permission.ADD,
    answers={201: JobDetail | Page[JobSummary]},
    query=[REASON],
    headers={KEY_HEADER: IDEMPOTENCY_KEY},
    body={
        "oneOf": [
            object_schema([*JOB, REASON]),
            {"type": "array", "items": object_schema(JOB)},
        ]
    },
    example=EXAMPLE,
)
def add_jobs(ask: Ask, reason: str | None, **_: Any) -> JobDetail | Page[JobSummary]:
    """Add one job, or a list of them. If one is not valid, none is added.

    The queue is created if need be. One job is answered whole, and a list with summaries.
    """
    shared = {"idempotency_key": ask.request.headers.get(KEY_HEADER), "reason": reason}
    if isinstance(ask.json, list):
        return Page(ask.perform("add_jobs", {"jobs": ask.json, **shared}).value)
    job: JobDetail = ask.perform("add_job", shared | as_object(ask.json, "A job")).value
    return job


@section.route(
    "POST",
    "/queues/{queue}/flows",
    permission=Permission.ADD,
    answers={201: FlowNode},
    body=object_schema([*NODE, REASON]),
    example={"name": "report", "children": [{"name": "fetch", "on_failure": "fail_parent"}]},
)
def add_flow(ask: Ask, **_: Any) -> Any:
    """Add a tree of jobs in which each parent waits for its children."""
    refuse_idempotency_key(ask)
    reason = ask.take(REASON)
    return ask.perform("add_flow", {"flow": ask.body, "reason": reason}).value


@section.route(
    "POST",
    "/queues/{queue}/drafts",
    description=get_action("add_drafts").description,
    permission=Permission.ADD,
    answers={201: Page[JobSummary]},
    body=get_action("add_drafts").schema(),
    example={"data": {"user": 7}, "priority": "high", "retry_max": 5},
)
def add_drafts(ask: Ask, **_: Any) -> Page[JobSummary]:
    refuse_idempotency_key(ask)
    return Page(ask.perform("add_drafts", ask.body).value)
