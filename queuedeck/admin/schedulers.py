from typing import Any

from django.http import HttpRequest

from queuedeck.admin import cells
from queuedeck.admin.changelist import QueueFilter, RedisAdmin, RedisFilter, column
from queuedeck.admin.rows import Detail, Place, caller_of
from queuedeck.services.actions import Result
from queuedeck.services.queries.listing import Listing, page_rows
from queuedeck.services.queries.schedulers import (
    STATUSES,
    SchedulerView,
    get_scheduler,
    list_schedulers,
)


class HealthFilter(RedisFilter):
    title = parameter_name = "health"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(STATUSES.items())


class SchedulerAdmin(RedisAdmin):
    key_parts = ("queue", "target")
    add_action = "save_scheduler"
    list_display = (
        column("scheduler", lambda view: view.id),
        column("queue"),
        column("description", label="schedule"),
        column("tz", label="time zone"),
        column("last_run", lambda view: view.last_run and view.last_run.at),
        column("outcome", lambda view: view.last_run and cells.badge(view.last_run.outcome)),
        column("next_run_at", label="next run"),
        column("health", lambda view: cells.badge(view.health)),
    )
    list_filter = (HealthFilter, QueueFilter)
    search_help_text = "Part of a scheduler's id or job name."

    def read(self, request: HttpRequest, query: str, cursor: str | None) -> Listing[Any]:
        return list_schedulers(
            caller_of(request),
            request.GET.get("queue") or None,
            cursor,
            page_rows(None, self.list_per_page),
            query,
            request.GET.get("health"),
        )

    def show_result(self, request: HttpRequest, name: str, result: Result) -> Detail | None:
        return self._describe(result.value) if name == "reveal_scheduler" else None

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        return self._describe(get_scheduler(caller_of(request), place.queue or "", place.target))

    def _describe(self, view: SchedulerView) -> Detail:
        runs = (
            (
                cells.link(self.url("job", Place(job.queue, job.id)), job.id),
                cells.badge(job.state),
                job.finished_at,
                job.error,
            )
            for job in view.recent_runs
        )
        return Detail(
            f"Scheduler {view.id}",
            [name for name in view.actions if name != "reveal_scheduler" or view.masked],
            {
                "Queue": cells.link(self.url("queue", Place(view.queue, "")), view.queue),
                "Job name": view.name,
                "Health": cells.badge(view.health),
                **({"Problem": view.problem} if view.problem else {}),
                **(
                    {"Declared in": f"{view.declared_in} ({view.declaration})"}
                    if view.declaration
                    else {}
                ),
                "Schedule": view.description,
                "Pattern": view.pattern,
                "Time zone": view.tz,
                "Start": view.start,
                "End": view.end,
                "Limit": view.limit,
            },
            {
                "Next runs": cells.table(["Time"], ([moment] for moment in view.next_runs)),
                "Recent runs": cells.table(("Job", "State", "Finished", "Error"), runs),
                "Data": view.data,
                "Options": view.opts,
            },
        )
