from typing import Any

from django.http import HttpRequest

from queuedeck.admin import cells
from queuedeck.admin.changelist import QueueFilter, RedisAdmin, column, matches
from queuedeck.admin.rows import Detail, Place, caller_of
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.workers import WorkerView, get_worker, list_workers


class WorkerAdmin(RedisAdmin):
    list_display = (
        column("name"),
        column("kind"),
        column("state", lambda worker: cells.badge(worker.state)),
        column("queues", lambda worker: cells.joined(worker.queues)),
        column("running", lambda worker: worker.running if worker.controllable else None),
        column("concurrency"),
        column("started_at", label="started"),
    )
    list_filter = (QueueFilter,)
    search_help_text = "Part of a worker's name or host."

    def place_of_view(self, view: WorkerView) -> Place:
        return Place(None, view.id)

    def read(self, request: HttpRequest, query: str, cursor: str | None) -> Listing[Any]:
        found = list_workers(caller_of(request), request.GET.get("queue") or None)
        rows = [worker for worker in found.items if matches(query, worker.name, worker.host)]
        return self.page_of(found, rows, cursor)

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        worker = get_worker(caller_of(request), place.target)
        loads = (
            (
                cells.link(self.url("queue", Place(load.queue, "")), load.queue),
                *(load.running, load.concurrency, len(load.overrunning)),
                *(load.completed, load.failed),
            )
            for load in worker.loads
        )
        handlers = (
            (load.queue, one.name or "any", one.function, one.runs_in, one.attempts, one.backoff)
            for load in worker.loads
            for one in load.handlers
        )
        return Detail(
            f"Worker {worker.name}",
            worker.actions,
            {
                "Kind": worker.kind,
                "State": cells.badge(worker.state),
                "Problem": worker.problem,
                "Host": worker.host,
                "Process": worker.pid and str(worker.pid),
                "Queues": cells.joined(worker.queues),
                "Started": worker.started_at,
                "Last heard": worker.seen_at,
            },
            {
                "Load": cells.table(
                    ("Queue", "Running", "Slots", "Overrunning", "Completed", "Failed"), loads
                ),
                "Handlers": cells.table(
                    ("Queue", "Job name", "Function", "Runs in", "Attempts", "Backoff"), handlers
                ),
            },
        )
