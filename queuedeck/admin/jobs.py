from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, StreamingHttpResponse

from queuecore.errors import InvalidInput
from queuecore.model.states import READY, STATE_NAMES, STATES
from queuedeck import urlnames
from queuedeck.admin import cells
from queuedeck.admin.acting import ActionPage
from queuedeck.admin.action_admin import chosen_action
from queuedeck.admin.changelist import QueueFilter, RedisAdmin, RedisFilter, column, queue_views
from queuedeck.admin.rows import Detail, Place, caller_of
from queuedeck.services.actions import Result, get_action
from queuedeck.services.queries.flows import FlowNode, flow_tree
from queuedeck.services.queries.job_detail import JSON_LABELS, JobDetail, get_job
from queuedeck.services.queries.jobs import list_jobs
from queuedeck.services.queries.listing import Listing, page_rows
from queuedeck.services.queries.queues import total_counts
from queuedeck.services.queries.summaries import JobSummary, shorten
from queuedeck.services.queries.waits import wait_in_words
from queuedeck.services.transfer.export import export_jobs
from queuedeck.templatetags.queuedeck_pages import fine_span

EXPORTS = {"export_jsonl": "Export as JSON Lines", "export_csv": "Export as CSV"}
SEARCH_SECONDS = 3  # The page cannot show hits as they come, so it looks further at once.


def _counts(request: HttpRequest) -> dict[str, int]:
    queue = request.GET.get("queue")
    counts = total_counts(view for view in queue_views(request) if not queue or view.name == queue)
    return {**counts, "ready": sum(counts[state] for state in READY)}


def _filters(request: HttpRequest) -> dict[str, Any]:
    return {name: request.GET.get(name) or None for name in ("queue", "state")}


class StateFilter(RedisFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        counts = _counts(request)
        return [(state, f"{state.capitalize()} ({counts[state]:,})") for state in STATE_NAMES]


def _gist(job: JobSummary) -> str:
    if job.waiting_for:
        return f"Waits for {wait_in_words(job.waiting_for)}"
    return job.problem or job.error or job.preview


def _workflow_sections(job: JobDetail) -> dict[str, Any]:
    steps = (
        (
            s.name,
            s.kind,
            cells.badge(s.status),
            s.started_at,
            fine_span(s.duration),
            s.error or s.result,
        )
        for s in job.steps
    )
    signals = ((signal.name, signal.sent_at, signal.data) for signal in job.signals)
    return {
        "Steps": cells.table(("Step", "Kind", "Status", "Began", "Took", "Result or error"), steps),
        "Unread signals": cells.table(("Signal", "Sent", "Data"), signals),
    }


def _export(model_admin: Any, request: HttpRequest, queryset: Any) -> StreamingHttpResponse:
    wanted = {"q": request.GET.get("q", ""), **_filters(request)}
    if request.POST.get("select_across") not in ("1", "True"):
        wanted = {"jobs": [*map(model_admin.place_of, request.POST.getlist("_selected_action"))]}
    format = chosen_action(request).removeprefix("export_")
    return export_jobs(caller_of(request), format, **wanted).response()


class JobAdmin(RedisAdmin):
    key_parts = ("queue", "target")
    add_action = "add_job"
    list_display = (
        column("job", lambda job: shorten(job.id, 40)),
        column("name"),
        column("queue"),
        column("state", lambda job: cells.badge(job.state)),
        column("time", lambda job: job.listed_time),
        column("gist", _gist, "error or data"),
    )
    list_filter = (StateFilter, QueueFilter)
    search_help_text = "Any text, or id:, name:, error:, data.customer.id:42, attempts:>2"

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        exports = {name: (_export, name, label) for name, label in EXPORTS.items()}
        return super().get_actions(request) | exports

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        name = chosen_action(request)
        if name in EXPORTS and request.POST.getlist("_selected_action"):
            return _export(self, request, None)
        return super().changelist_view(request, extra_context)

    def read(self, request: HttpRequest, query: str, cursor: str | None) -> Listing[Any]:
        limit = page_rows(None, self.list_per_page)
        return list_jobs(
            caller_of(request),
            q=query,
            cursor=cursor,
            limit=limit,
            search_seconds=SEARCH_SECONDS,
            **_filters(request),
        )

    def total(self, request: HttpRequest) -> int:
        counts, state = _counts(request), request.GET.get("state")
        return counts.get(state, 0) if state else sum(counts[name] for name in STATES)

    def run_on_ticked(self, request: HttpRequest, name: str, places: list[Place]) -> HttpResponse:
        """Jobs may be each other's parents and children, so one question covers them all."""
        if len(places) == 1 or name not in self.list_actions or not get_action(name).confirm:
            return super().run_on_ticked(request, name, places)
        ticked = [urlnames.row_key(place.queue or "", place.target) for place in places]
        return self._run_bulk(request, name, f"{len(places):,} jobs", ticked)

    def run_on_all(self, request: HttpRequest, name: str) -> HttpResponse:
        """There may be a million, so this starts a bulk operation."""
        if name not in self.list_actions:
            raise InvalidInput("Choose one job.")
        return self._run_bulk(request, name, "all matching jobs")

    def _run_bulk(
        self, request: HttpRequest, name: str, what: str, ticked: list[str] | None = None
    ) -> HttpResponse:
        bulk, place = f"bulk_{name.removesuffix('_job')}", Place(_filters(request)["queue"], "")
        caller_of(request).require(get_action(bulk).permission, place.queue)
        page = ActionPage(self, request, bulk, [place], request.get_full_path(), ticked)
        if page.perform() is None:
            return page.render(f"{page.action.label}: {what}")
        page.report()
        return HttpResponseRedirect(page.back)

    def show_result(self, request: HttpRequest, name: str, result: Result) -> Detail | None:
        return self._describe(request, result.value) if name == "reveal_job" else None

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        job = get_job(caller_of(request), place.queue or "", place.target, whole=False)
        return self._describe(request, job)

    def _describe(self, request: HttpRequest, job: JobDetail) -> Detail:
        sections: dict[str, Any] = {}
        for name, label in JSON_LABELS.items():
            if name in job.unreadable:
                sections[f"{label} (not valid JSON)"] = cells.block(job.unreadable[name])
            elif name in job.omitted:
                sections[label] = f"{job.omitted[name]:,} bytes: too large to show here."
            else:
                sections[label] = getattr(job, name)
        sections |= _workflow_sections(job)
        sections["Headers"] = job.headers and cells.table(("Name", "Value"), job.headers.items())
        for attempt in reversed(job.failures):
            sections[f"Attempt {attempt.number}"] = cells.block(attempt.trace)
        cut = f" (the last {len(job.logs.lines):,} of {job.logs.count:,} lines)" * bool(
            job.logs.start
        )
        sections[f"Log{cut}"] = job.logs.lines and cells.block("\n".join(job.logs.lines))
        if job.parent or any(job.children.values()):
            tree = flow_tree(caller_of(request), job.queue, job.id)
            rows = self._flow_rows(tree, 0) if tree else ()
            sections["Flow"] = cells.table(("Job", "Queue", "State"), rows)
        sections["History"] = cells.history(job.history)

        scheduler = job.scheduler_id and Place(job.queue, job.scheduler_id)
        trace = job.trace
        of_limit = f" of {job.attempt_limit}" if job.attempt_limit else ""
        fields = {
            "Name": job.name,
            "Queue": cells.link(self.url("queue", Place(job.queue, "")), job.queue),
            "State": cells.badge(job.state),
            "Problem": job.problem or job.logs.problem,
            "Error": job.error,
            "Note": job.note,
            "Waits for": job.waiting_for and wait_in_words(job.waiting_for),
            "Waits until": job.waiting_for and job.waiting_for.until,
            "Held": job.held_reason,
            "Blocks its group": job.blocks_group or None,
            "Group": job.group
            and cells.link(self.url("group", Place(job.queue, job.group)), job.group),
            **{moment.event.capitalize(): moment.at for moment in job.timeline},
            "Attempts": f"{job.attempts_made}{of_limit}",
            "Priority": job.priority or None,
            "Worker": job.worker,
            "Trace": cells.link(trace.url, trace.id) if trace and trace.url else trace and trace.id,
            "Lease expires": job.lease_expires_at,
            "Scheduler": scheduler
            and cells.link(self.url("scheduler", scheduler), job.scheduler_id),
        }
        actions = [name for name in job.actions if name != "reveal_job" or job.masked]
        return Detail(f"Job {job.id}", actions, fields, sections)

    def _flow_rows(self, node: FlowNode, depth: int) -> Iterator[tuple[str, str, str]]:
        job, indent = node.job, "\N{EM SPACE}" * depth
        link = cells.link(self.url(place=Place(job.queue, job.id)), f"{indent}{job.name}")
        yield link, job.queue, cells.badge(job.state)
        for child in node.children:
            yield from self._flow_rows(child, depth + 1)
        if node.more:
            yield f"{indent}\N{EM SPACE}and {node.more:,} more", "", ""
