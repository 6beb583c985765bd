"""Schedulers, and previews of a schedule."""

from typing import Any

from queuecore.errors import NotFound
from queuedeck.api.paging import CURSOR, QUEUE, Limit, Page, page
from queuedeck.api.routing import Ask, Reply, Section
from queuedeck.api.shapes import publish
from queuedeck.auth.access import Permission
from queuedeck.services.actions import get_action
from queuedeck.services.actions.schedulers import SCHEDULE
from queuedeck.services.arguments import Integer, Text
from queuedeck.services.queries import schedulers
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.schedulers import Preview, SchedulerView

publish(
    SchedulerView, "Scheduler", url=(str, lambda row, links: links.scheduler(row.queue, row.id))
)

section = Section("Schedulers")
ONE = "/queues/{queue}/schedulers/{id}"
PAGING = (Limit(usual=200), CURSOR)


@section.read("/schedulers", Page[SchedulerView], QUEUE, *PAGING)
def list_schedulers(ask: Ask, **wanted: Any) -> Page[SchedulerView]:
    """List schedulers by queue and id. `next_runs` and `recent_runs` are empty in lists."""
    return page(ask, schedulers.list_schedulers(ask.caller, **wanted))


@section.read("/queues/{queue}/schedulers", Page[SchedulerView], *PAGING)
def list_queue_schedulers(ask: Ask, **wanted: Any) -> Page[SchedulerView]:
    """List the schedulers of one queue."""
    return list_schedulers(ask, **wanted)


@section.read(
    "/schedulers/preview",
    Preview,
    *SCHEDULE,
    Text("scheduler_id", "The id that it will have, which picks each H of the pattern."),
)
def preview_schedule(ask: Ask, **schedule: Any) -> Preview:
    """Put a schedule into words and list its next runs, without saving it."""
    return schedulers.preview_schedule(**schedule)


@section.read(
    ONE,
    SchedulerView,
    Integer("runs", "How many next runs.", default=schedulers.RUNS_AHEAD, minimum=1, maximum=100),
)
def get_scheduler(ask: Ask, queue: str, id: str, runs: int) -> SchedulerView:
    """Read a scheduler, with its next runs and the outcomes of its recent ones."""
    return schedulers.get_scheduler(ask.caller, queue, id, runs=runs)


@section.route(
    "PUT",
    ONE,
    description=get_action("save_scheduler").description,
    permission=Permission.SCHEDULERS,
    answers={200: SchedulerView, 201: SchedulerView},
    body=get_action("save_scheduler").schema(),
    example={"pattern": "0 9 * * 1-5", "tz": "Europe/Warsaw", "name": "digest"},
)
def save_scheduler(ask: Ask, queue: str, id: str) -> Reply:
    try:
        schedulers.open_scheduler(ask.caller, queue, id)
        status = 200
    except NotFound:
        status = 201
    return Reply(status, ask.perform("save_scheduler", ask.body).value)


section.action("DELETE", ONE, "delete_scheduler", None)
section.action("POST", f"{ONE}/pause", "pause_scheduler", SchedulerView)
section.action("POST", f"{ONE}/resume", "resume_scheduler", SchedulerView)
section.action("POST", f"{ONE}/run", "run_scheduler", JobDetail, 201)
section.action("POST", f"{ONE}/repair", "repair_scheduler", SchedulerView)
section.action("POST", f"{ONE}/reveal", "reveal_scheduler", SchedulerView)
