"""The table of jobs, and searches that fill it as they go."""

from typing import Any

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone

from queuecore.errors import InvalidInput
from queuecore.model.states import BULK_ACTIONS, READY, STATE_NAMES, check_state
from queuecore.ops.inspect.search import HELP
from queuedeck import urlnames
from queuedeck.auth.access import Caller, Permission
from queuedeck.dashboard.addresses import given, here, number, pager
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.queue_status import blocker_context, state_links
from queuedeck.dashboard.responses import (
    REFRESH_SECONDS,
    fragment,
    is_htmx,
    is_refresh,
    page,
)
from queuedeck.services.failures.groups import cause_in_words
from queuedeck.services.fields import check_request_jobs
from queuedeck.services.queries.jobs import list_jobs
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.matching import Filter, states_of
from queuedeck.services.queries.queues import QueueView, get_queue_view, list_queues, total_counts
from queuedeck.services.queries.search import recheck_hits, search_jobs
from queuedeck.services.queries.summaries import JobSummary
from queuedeck.services.queries.waits import wait_in_words
from queuedeck.services.transfer.export import export_jobs
from queuedeck.templatetags.queuedeck_links import link
from queuedeck.templatetags.queuedeck_pages import size

PAGE_SIZE = 50
SIDE_QUEUES = 18
FIRST_SCAN_SECONDS = 0.05  # The page comes quickly; its last row then asks for the rest.
LIVE_SEARCH_JOBS = 2000  # A search of more jobs than this is not repeated at each refresh.
TIME_HEADINGS = {"delayed": "Runs", "active": "Started", "completed": "Finished"}
TIME_HEADINGS |= {"failed": "Failed", "cancelled": "Cancelled", "": "When"}


@guarded("GET", "HEAD", "POST")
def jobs(request: HttpRequest, caller: Caller) -> HttpResponse:
    """A POST changes nothing: it is a refresh that names more rows than fit in an address."""
    queue, q = given(request, "queue"), request.GET.get("q", "").strip()
    state = given(request, "state") and check_state(request.GET["state"], STATE_NAMES)
    listed = states_of(state)
    verbs = {
        verb: states
        for verb, states in BULK_ACTIONS.items()
        if (not state or set(listed) <= set(states)) and caller.may(verb, queue)
    }
    table = {"queue": queue, "state": state, "q": q, "verbs": verbs}
    if q and is_htmx(request) and not is_refresh(request):
        return fragment(request, "parts/job_rows", 200, **table, **_search(request, caller, table))

    view = None if queue is None else get_queue_view(caller, queue)
    listing = list_queues(caller, workers=False)
    counts = view.counts if view else total_counts(listing.items)
    total = sum(counts[name] for name in listed)
    every = REFRESH_SECONDS
    if not q:
        known = {one.name: one.counts for one in listing.items}
        found = list_jobs(caller, queue, state, cursor=given(request, "cursor"), counts=known)
        rows = {"jobs": [_row(job) for job in found.items], **pager(request, found.next)}
    else:
        try:
            rows = _search(request, caller, table, seconds=FIRST_SCAN_SECONDS)
            rows["cause"] = cause_in_words(caller, queue, q)
        except InvalidInput as error:
            rows = {"query_error": str(error), "search_help": HELP, "searching": True}
        if rows["searching"] or request.method == "POST" or total > LIVE_SEARCH_JOBS:
            every = 0

    everything = {"label": "All", "count": sum(counts.values()), "chosen": not state}
    ready = {"name": "waiting", "label": "Ready", "count": sum(counts[name] for name in READY)}
    ready |= {"url": link("jobs", queue=queue, state="ready", q=q), "chosen": state == "ready"}
    return page(
        request,
        caller,
        "pages/jobs",
        title=f"{state or 'all'} jobs".capitalize() + (f" in {queue}" if queue else ""),
        every=every,
        problems=listing.problems,
        status=400 if "query_error" in rows else 200,
        total=total,
        time_heading=TIME_HEADINGS.get(state or "", "Added"),
        may_add=caller.may(Permission.ADD, queue),
        may_reveal=caller.may(Permission.REVEAL, queue),
        states=[
            {**everything, "url": link("jobs", queue=queue, q=q)},
            ready,
            *state_links(counts, queue, state, q),
        ],
        **_side_queues(request, listing.items, queue, state, q),
        **blocker_context(view),
        **table,
        **rows,
    )


@guarded("GET", "HEAD", "POST")
def export(request: HttpRequest, caller: Caller) -> StreamingHttpResponse:
    """A POST names the ticked rows."""
    if request.method == "POST":
        ticked = _rows_named(request.POST.getlist("ids"))
        return export_jobs(caller, request.POST.get("format", "jsonl"), jobs=ticked).response()
    return export_jobs(
        caller,
        format=request.GET.get("format", "jsonl"),
        q=request.GET.get("q", ""),
        queue=given(request, "queue"),
        state=given(request, "state"),
        zone=timezone.get_current_timezone_name(),
    ).response()


def _search(
    request: HttpRequest, caller: Caller, table: dict[str, Any], seconds: float = 0.25
) -> dict[str, Any]:
    """One slice of the scan. It goes on by itself until a page's worth has been found."""
    q, queue, state = table["q"], table["queue"], table["state"]
    zone = timezone.get_current_timezone_name()
    if request.method == "POST":
        # After an action the rows that took several slices to find stay, and are read again.
        wanted, cursor = Filter(q, queue, states_of(state), zone), request.POST.get("cursor")
        shown = _rows_named(request.POST.get("shown", "").split())
        found = recheck_hits(caller, wanted, shown, cursor or None)
        hits, goes_on = len(found.jobs), bool(request.POST.get("goes_on"))
    else:
        earlier, limit = number(request, "hits"), page_rows(None, PAGE_SIZE)
        room = limit - earlier % limit
        found = search_jobs(caller, q, queue, state, given(request, "cursor"), room, zone, seconds)
        hits, goes_on = earlier + len(found.jobs), len(found.jobs) < room
    return {
        "jobs": [_row(job) for job in found.jobs],
        "searching": not found.complete,
        "found": found,
        "hits": hits,
        "goes_on": found.next and goes_on,
        "scan_url": found.next and here(request, cursor=found.next, hits=hits),
        "is_continued": request.method == "POST" or given(request, "cursor"),
    }


def _rows_named(row_keys: list[str]) -> list[tuple[str, str]]:
    check_request_jobs(len(row_keys))
    try:
        return list(map(urlnames.read_row_key, row_keys))
    except ValueError:
        raise InvalidInput("The rows cannot be read. Load the list again.") from None


def _row(job: JobSummary) -> dict[str, Any]:
    # A completed job may still carry the error of an earlier attempt.
    error = job.problem or (job.state != "completed" and job.error)
    if job.waiting_for:
        detail, look = f"Waits for {wait_in_words(job.waiting_for)}", "toned warn"
    elif error:
        detail, look = error, "toned bad" if job.problem else ""
    elif job.note:
        detail, look = job.note, "toned warn"
    elif job.held_reason:
        detail, look = f"{job.held_reason} {job.preview}", "muted"
    elif job.preview or not job.data_bytes:
        detail, look = job.preview, "mono muted"
    else:
        detail, look = f"{size(job.data_bytes)} of data", "muted"
    begun, limit = job.attempts_begun, job.attempt_limit
    return {
        "job": job,
        "key": urlnames.row_key(job.queue, job.id),
        "url": link("job", job.queue, job.id),
        "detail": detail,
        "look": look,
        "attempts": f"{begun}/{limit}" if limit else begun,
        "time": job.listed_time,
    }


def _side_queues(
    request: HttpRequest, views: list[QueueView], queue: str | None, state: str | None, q: str
) -> dict[str, Any]:
    def count(view: QueueView) -> int:
        return sum(view.counts[name] for name in states_of(state))

    name = request.GET.get("name", "")
    matching = [view for view in views if name.casefold() in view.name.casefold()]
    fullest = sorted(matching, key=lambda view: (view.name != queue, -count(view)))[:SIDE_QUEUES]
    everything = {"label": "All queues", "count": sum(map(count, views)), "chosen": not queue}
    items = [
        {
            "label": view.name,
            "count": count(view),
            "paused": view.paused,
            "chosen": view.name == queue,
            "url": link("jobs", queue=view.name, state=state, q=q),
        }
        for view in sorted(fullest, key=lambda view: view.name)
    ]
    return {
        "name": name,
        "queues": [{**everything, "url": link("jobs", state=state, q=q)}, *items],
        "hidden_queues": len(matching) - len(items),
    }
