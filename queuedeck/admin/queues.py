from typing import Any

from django.http import HttpRequest

from queuecore.model.states import STATES
from queuedeck.admin import cells
from queuedeck.admin.changelist import RedisAdmin, RedisFilter, column, matches
from queuedeck.admin.rows import Detail, Place, caller_of
from queuedeck.services.queries.audit import queue_history
from queuedeck.services.queries.blockers import KINDS
from queuedeck.services.queries.groups import limits_in_words
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.queues import QueueView, get_queue_view, list_queues, queue_bands
from queuedeck.services.queries.workers import count_by_state


def _statuses(view: QueueView) -> list[str]:
    return [blocker.code for blocker in view.blockers] or ["running"]


class StatusFilter(RedisFilter):
    title = parameter_name = "status"
    options = ("running", *KINDS)


class QueueAdmin(RedisAdmin):
    key_parts = ("queue",)
    list_filter = (StatusFilter,)
    search_help_text = "Part of a queue's name."

    def get_list_display(self, request: HttpRequest) -> Any:
        return [
            column("name"),
            column("status", lambda view: cells.badge(_statuses(view)[0].replace("_", " "))),
            column("ready", self._ready),
            *map(self._count_column, ("delayed", "active", "failed", "completed")),
            column("oldest_ready_age", label="oldest"),
            column("workers"),
        ]

    def _count_column(self, state: str) -> Any:
        return column(state, lambda view: self._count(view, state))

    def _ready(self, view: QueueView) -> str:
        url = self.url("job", queue=view.name, state="ready")
        return cells.link(url, view.ready) if view.ready else "0"

    def _count(self, view: QueueView, state: str) -> str:
        count = view.counts[state]
        return cells.link(self.url("job", queue=view.name, state=state), count) if count else "0"

    def place_of_view(self, view: QueueView) -> Place:
        return Place(view.name, "")

    def read(self, request: HttpRequest, query: str, cursor: str | None) -> Listing[Any]:
        found, status = list_queues(caller_of(request)), request.GET.get("status")
        rows = [view for view in found.items if matches(query, view.name)]
        return self.page_of(
            found, [v for v in rows if not status or status in _statuses(v)], cursor
        )

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        caller, name = caller_of(request), place.queue or ""
        view = get_queue_view(caller, name)
        limit = view.rate_limit
        of_use = {"lift_rate_limit": view.rate_limited_for, "recover_leases": view.expired_leases}
        of_use["resume_job_name"] = len(view.paused_job_names)
        bands = ((b.name, b.first, b.last, b.count) for b in queue_bands(caller, name))
        retention = ((state, kept.age, kept.count) for state, kept in view.retention.items())
        return Detail(
            f"Queue {name}",
            [action for action in view.actions if of_use.get(action, True)],
            {
                "Status": " ".join(blocker.message for blocker in view.blockers) or "Running",
                "Paused by": view.pause and view.pause.origin.removeprefix("by "),
                "Problem": view.problem,
                "Oldest ready job": view.oldest_ready_age,
                "Workers": cells.link(
                    self.url("worker", queue=name), count_by_state(caller, name).total()
                ),
                "Schedulers": cells.link(self.url("scheduler", queue=name), view.schedulers),
                "Expired leases": view.expired_leases,
                "Concurrency cap": view.concurrency,
                "Rate limit": limit and f"{limit.max:,} in {cells.shown(limit.duration)}",
                "Maximum size": view.max_size,
                "Groups": cells.link(self.url("group", queue=name), view.groups)
                if view.groups
                else None,
                "Limits of each group": limits_in_words(view.group_limits),
                "Default priority": view.default_priority,
                "Written by": view.version,
            },
            {
                "Jobs": cells.table(STATES, [[self._count(view, state) for state in STATES]]),
                "Paused job names": cells.table(("Name", "Since"), view.paused_job_names.items()),
                "Retention": cells.table(("State", "Age", "Count"), retention),
                "Bands": cells.table(("Name", "First priority", "Last", "Jobs"), bands),
                "History": cells.history(queue_history(caller, name)),
            },
        )
