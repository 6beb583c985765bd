"""Workers, their controls, and the leases that they hold."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from queuedeck.api.paging import PAGING, QUEUE, Page, cut, page
from queuedeck.api.routing import Ask, Section
from queuedeck.api.shapes import publish
from queuedeck.auth.access import Permission
from queuedeck.services.actions import Result, get_action, perform
from queuedeck.services.arguments import Text, object_schema
from queuedeck.services.catalogue import REASON
from queuedeck.services.queries import leases, workers
from queuedeck.services.queries.leases import LeaseView
from queuedeck.services.queries.workers import WorkerView

publish(
    WorkerView,
    "Worker",
    running=(int, lambda worker, _: worker.running),
    concurrency=(int | None, lambda worker, _: worker.concurrency),
    problem=(str | None, lambda worker, _: worker.problem),
    url=(str, lambda worker, links: links.member("workers", worker.id)),
)
publish(
    LeaseView, "Lease", job_url=(str, lambda lease, links: links.job(lease.queue, lease.job_id))
)

section = Section("Workers")
ONE = "/workers/{id}"
CONCURRENCY = get_action("set_worker_concurrency")
WHICH_QUEUE = Text("queue", "Required if the worker serves several.", max_length=2000)


@dataclass(frozen=True)
class Asked:
    """A worker obeys at its next heartbeat, so there is no new state to show yet."""

    detail: str


def _asked(result: Result) -> Asked:
    return Asked(result.message)


@section.read("/workers", Page[WorkerView], QUEUE, *PAGING)
def list_workers(
    ask: Ask, queue: str | None, cursor: str | None, limit: int | None
) -> Page[WorkerView]:
    """List live workers, ours and BullMQ's."""
    return cut(ask, workers.list_workers(ask.caller, queue), attrgetter("id"), cursor, limit)


@section.read(ONE, WorkerView)
def get_worker(ask: Ask, id: str) -> WorkerView:
    """Read one worker, with its handlers, their policies and its load."""
    return workers.get_worker(ask.caller, id)


for _verb in ("pause", "resume", "stop"):
    section.action("POST", f"{ONE}/{_verb}", f"{_verb}_worker", Asked, 202, _asked)


@section.route(
    "PUT",
    f"{ONE}/concurrency",
    description=CONCURRENCY.description,
    permission=Permission.WORKERS,
    answers={202: Asked},
    body=object_schema([*CONCURRENCY.arguments, WHICH_QUEUE, REASON]),
    example={"concurrency": 20},
)
def set_worker_concurrency(ask: Ask, id: str) -> Asked:
    queue = ask.take(WHICH_QUEUE)
    return _asked(perform(ask.caller, CONCURRENCY.name, queue, id, ask.body))


@section.read("/leases", Page[LeaseView], QUEUE, *PAGING)
def list_leases(ask: Ask, **wanted: Any) -> Page[LeaseView]:
    """List running jobs with their deadlines: expired ones first, then the longest running."""
    return page(ask, leases.list_leases(ask.caller, **wanted))
