"""One job."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest, HttpResponse

from queuecore.model.states import READY, STATES
from queuedeck.auth.access import Caller
from queuedeck.dashboard.addresses import given, here, number
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.panels import job_panels
from queuedeck.dashboard.queue_status import blocker_context
from queuedeck.dashboard.responses import REFRESH_SECONDS, page
from queuedeck.dashboard.step_timeline import step_timeline
from queuedeck.services.queries.flows import draw_flow
from queuedeck.services.queries.job_detail import LOG_TAIL, JobDetail, get_job, job_logs
from queuedeck.services.queries.queues import get_queue_view, is_unsupported
from queuedeck.services.queries.waits import wait_in_words
from queuedeck.templatetags.queuedeck_pages import fine_span

FLOW_WIDTH = 5  # Children of each parent in the picture. The rest are a count and a link.
TONES = {"created": "waiting", "due": "delayed", "started": "active"}


@guarded()
def job(request: HttpRequest, caller: Caller, queue: str, job_id: str) -> HttpResponse:
    whole = bool(given(request, "whole"))
    detail = get_job(caller, queue, job_id, whole=whole)
    job_id, logs = detail.id, detail.logs
    if given(request, "line"):
        logs = job_logs(caller, queue, job_id, max(number(request, "line") - 1, 0))
    end = logs.start + len(logs.lines)
    in_a_flow = detail.parent or any(detail.children.values())
    shows_blockers = detail.state in READY or is_unsupported(caller, queue)
    return page(
        request,
        caller,
        "pages/job",
        title=f"{detail.name} #{job_id}",
        section="jobs",
        # Each refresh would fetch all of a large job from Redis again.
        every=0 if whole or detail.omitted else REFRESH_SECONDS,
        queue=queue,
        job=detail,
        listed_state=detail.state if detail.state in STATES else None,
        may_reveal=detail.masked and "reveal_job" in detail.actions,
        panels=job_panels(detail),
        timeline=list(_timeline(detail)),
        steps=step_timeline(detail, whole) if detail.steps else None,
        waits_for=detail.waiting_for and wait_in_words(detail.waiting_for),
        flow=draw_flow(caller, queue, job_id, FLOW_WIDTH) if in_a_flow else None,
        logs=logs,
        earlier_logs=logs.start and here(request, line=max(logs.start - LOG_TAIL, 0) + 1),
        later_logs=end < logs.count and here(request, line=end + 1),
        **blocker_context(get_queue_view(caller, queue) if shows_blockers else None),
    )


def _timeline(detail: JobDetail) -> Iterator[dict[str, Any]]:
    previous = None
    for moment in detail.timeline:
        note = ""
        if moment.event == "started" and detail.attempts_started > 1:
            note = f"{'run' if detail.steps else 'attempt'} {detail.attempts_started}"
        elif moment.event == "started" and previous:
            note = f"waited {fine_span(moment.at - previous.at)}"
        elif previous and previous.event == "started" and moment.event != "due":
            note = f"ran {fine_span(moment.at - previous.at)}"
        yield {
            "label": moment.event.capitalize(),
            "at": moment.at,
            "tone": TONES.get(moment.event, moment.event),
            "note": note,
            "ahead": moment.event == "due" and moment.at > datetime.now(UTC),
        }
        previous = moment
