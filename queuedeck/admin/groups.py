from itertools import islice
from typing import Any, get_args

from django.http import HttpRequest

from queuecore.model.groups import GroupOrder
from queuedeck.admin import cells
from queuedeck.admin.changelist import QueueFilter, RedisAdmin, RedisFilter, column, queue_views
from queuedeck.admin.rows import Detail, Place, caller_of
from queuedeck.services.queries.groups import GroupView, get_group, limits_in_words, list_groups
from queuedeck.services.queries.listing import Listing, page_rows

# With no queue chosen, the list has the first groups of each.
MAX_QUEUES, GROUPS_OF_EACH = 20, 10


class OrderFilter(RedisFilter):
    title, parameter_name = "order", "sort"
    options = get_args(GroupOrder)


class GroupAdmin(RedisAdmin):
    key_parts = ("queue", "target")
    list_display = (
        column("group", lambda view: view.name),
        column("queue"),
        column("status", lambda view: cells.badge(view.status[0].lower())),
        column("backlog", label="ready"),
        column("running"),
        column("oldest_ready_age", label="oldest"),
        column("limits_text", label="limits"),
    )
    list_filter = (OrderFilter, QueueFilter)
    search_help_text = (
        f"A group's exact name. Choose a queue to see more than its first {GROUPS_OF_EACH} groups."
    )

    def place_of_view(self, view: GroupView) -> Place:
        return Place(view.queue, view.name)

    def read(self, request: HttpRequest, query: str, cursor: str | None) -> Listing[Any]:
        caller, queue = caller_of(request), request.GET.get("queue")
        sort: Any = request.GET.get("sort") or "backlog"
        if queue and not query:
            return list_groups(caller, queue, sort, cursor, page_rows(None, self.list_per_page))
        grouped = (view.name for view in queue_views(request) if view.groups)
        queues = [queue] if queue else list(islice(grouped, MAX_QUEUES))
        if query:
            return Listing([get_group(caller, name, query) for name in queues])
        rows = page_rows(None, GROUPS_OF_EACH)
        pages = (list_groups(caller, name, sort, limit=rows) for name in queues)
        return Listing([view for page in pages for view in page.items])

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        view = get_group(caller_of(request), place.queue or "", place.target)
        head = view.head and cells.link(self.url("job", Place(view.queue, view.head)), view.head)
        ready = self.url("job", queue=view.queue, state="ready", q=view.q)
        return Detail(
            f"Group {view.name}",
            view.actions,
            {
                "Queue": cells.link(self.url("queue", Place(view.queue, "")), view.queue),
                "Status": view.reason or view.status[0],
                "Full": "New jobs are refused." if view.full else None,
                "Held until": view.held_until,
                "At job": head,
                "Ready": cells.link(ready, view.backlog),
                "Running": view.running,
                "Later": view.deferred,
                "Oldest ready job": view.oldest_ready_age,
                "Limits": view.limits_text or "None",
                "Its own limits": limits_in_words(view.own_limits),
            },
            {},
        )
