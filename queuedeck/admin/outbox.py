from typing import Any

from django.http import HttpRequest

from queuedeck.admin import cells
from queuedeck.admin.changelist import RedisAdmin, RedisFilter, column
from queuedeck.admin.rows import Detail, Place, caller_of
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.outbox import get_outbox_entry, list_outbox, outbox_queues


class StuckQueueFilter(RedisFilter):
    """From SQL, since entries are stuck above all while Redis is away."""

    title = parameter_name = "queue"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(one.name, one.name) for one in outbox_queues(caller_of(request))]


class OutboxAdmin(RedisAdmin):
    """The entries may be in several databases, so they are listed as what Redis holds is."""

    key_parts = ("queue", "target")
    subject = "outbox"
    search_fields = ()  # type: ignore[assignment]
    list_display = (
        column("id", label="entry"),
        column("queue"),
        column("names", lambda entry: cells.joined(dict.fromkeys(j.name for j in entry.jobs))),
        column("job_count", label="jobs"),
        column("created_at", label="enqueued"),
        column("error"),
    )
    list_filter = (StuckQueueFilter,)

    def read(self, request: HttpRequest, query: str, cursor: str | None) -> Listing[Any]:
        return list_outbox(caller_of(request), request.GET.get("queue") or None, cursor)

    def as_row(self, view: Any) -> Any:
        row = super().as_row(view)
        row.queue, row.jobs = view.queue, view.job_count
        return row

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        entry = get_outbox_entry(caller_of(request), place.queue or "", place.target)
        fields = {
            "Queue": entry.queue,
            "Jobs": entry.job_count,
            "Enqueued": entry.created_at,
            "Next try": entry.retry_at,
            "Error": entry.error,
        }
        jobs = cells.table(("ID", "Name", "Data"), ((j.id, j.name, j.data) for j in entry.jobs))
        return Detail(f"Outbox entry {entry.id}", entry.actions, fields, {"Its first jobs": jobs})
