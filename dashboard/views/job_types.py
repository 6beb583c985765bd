"""Every job name's figures, and one name's charts, causes, jobs and policy."""

from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse

from queuecore.model.attempt_stats import MAX_NAMES, OTHER
from queuecore.ops.inspect.attempts import UNKNOWN
from queuecore.ops.inspect.search import quote
from queuedeck.auth.access import Caller
from queuedeck.dashboard.addresses import given, here, pager
from queuedeck.dashboard.figures import job_type_figures, period_context
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.responses import is_refresh, page
from queuedeck.services.failures.groups import Group, failure_groups
from queuedeck.services.failures.retrying import retrying_groups
from queuedeck.services.queries.job_types import get_job_type, list_job_types
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.queues import get_queue_view
from queuedeck.services.queries.search import search_jobs

PAGE_SIZE = 50
SHOWN = 8  # Causes, and jobs.
SEARCH_SECONDS = 0.015  # For each of the page's three searches. A refresh goes further.
COLUMNS = {
    "name": ("Job name", ""),
    "queue": ("Queue", "wide"),
    "rate": ("Per minute", "num"),
    "failure_rate": ("Failure rate", "num"),
    "completed": ("Completed", "num wide roomy"),
    "failed": ("Failed", "num wide"),
    "retried": ("Retries", "num wide"),
    "wait_p50": ("Wait p50", "num wide roomy"),
    "wait_p95": ("Wait p95", "num wide"),
    "run_p50": ("Run p50", "num wide"),
    "run_p95": ("Run p95", "num"),
}
# These stand for many names, so no search finds their jobs.
NOTES = {
    OTHER: f"Names past the first {MAX_NAMES} of a queue are counted here. Keep ids out of names.",
    UNKNOWN: "Another program's worker ran and deleted these jobs before their names were read.",
}


@guarded()
def job_types(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue, name = given(request, "queue"), request.GET.get("name", "")
    period, sort = given(request, "period") or "hour", given(request, "sort") or "rate"
    cursor, limit = given(request, "cursor"), page_rows(None, PAGE_SIZE)
    found = list_job_types(caller, queue, period, name, sort, cursor, limit)
    rows = found.listing.items
    return page(
        request,
        caller,
        "pages/job_types",
        title="Job types",
        every=10,
        problems=found.listing.problems,
        queue=queue,
        name=name,
        sort=sort,
        found=found,
        rows=rows,
        has_samples=any(row.sampled for row in rows),
        columns=_columns(request, sort),
        shown=f"{found.first + 1:,}–{found.first + len(rows):,} of {found.total:,}",
        **period_context(request, period),
        **pager(request, found.listing.next),
    )


@guarded()
def job_type(request: HttpRequest, caller: Caller, queue: str, name: str) -> HttpResponse:
    detail = get_job_type(caller, queue, name, given(request, "period") or "hour")
    context = {} if name in NOTES else _jobs_and_causes(request, caller, queue, name)
    return page(
        request,
        caller,
        "pages/job_type",
        title=name or "(no name)",
        section="job_types",
        every=1 if context.get("is_grouping") else 10,
        queue=queue,
        detail=detail,
        row=detail.figures,
        note=NOTES.get(name),
        has_charts=True,
        figures=job_type_figures(detail),
        **period_context(request, detail.period),
        **context,
    )


def _jobs_and_causes(request: HttpRequest, caller: Caller, queue: str, name: str) -> dict[str, Any]:
    seconds = SEARCH_SECONDS * (2 if is_refresh(request) else 1)
    q = f"name:={quote(name)}" if name else ""
    failed, retrying = (
        failure_groups(caller, queue, seconds),
        retrying_groups(caller, queue, seconds),
    )
    causes = [*_causes(retrying.groups, name, q, ""), *_causes(failed.groups, name, q, "failed")]
    view = get_queue_view(caller, queue)
    switch = "resume_job_name" if name in view.paused_job_names else "pause_job_name"
    return {
        "q": q,
        "switch": switch if switch in view.actions else None,
        "is_paused": name in view.paused_job_names,
        "causes": sorted(causes, key=lambda cause: -cause["count"])[:SHOWN],
        "is_grouping": not (failed.complete and retrying.complete),
        "found": search_jobs(caller, q, queue, limit=page_rows(None, SHOWN), seconds=seconds),
    }


def _causes(groups: list[Group], name: str, q: str, state: str) -> Iterator[dict[str, Any]]:
    for group in groups:
        if count := dict(group.names).get(name):
            yield {"group": group, "count": count, "state": state, "q": f"{group.q} {q}".strip()}


def _columns(request: HttpRequest, sort: str) -> Iterator[dict[str, str]]:
    for name, (label, classes) in COLUMNS.items():
        direction = "descending" if "num" in classes else "ascending"
        url = here(request, sort=name, cursor=None)
        yield {"label": label, "classes": classes, "url": url, "order": direction * (name == sort)}
