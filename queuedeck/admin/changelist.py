"""Django's own changelist, filled from Redis and paged by cursor."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.http import HttpRequest

from queuecore.errors import InvalidInput
from queuedeck.admin.action_admin import ActionAdmin
from queuedeck.admin.cells import shown
from queuedeck.admin.rows import Place, once
from queuedeck.services.queries.listing import Listing, page_by_key, page_rows
from queuedeck.services.queries.queues import QueueView, list_queues

CURSOR = "cursor"


class RedisChangeList(ChangeList):
    model_admin: RedisAdmin

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> Any:
        # Links to other filters and the search form start again at the first page.
        self.params.pop(CURSOR, None)
        self.filter_params.pop(CURSOR, None)
        self.filter_specs, self.has_filters, others, _, self.has_active_filters = self.get_filters(
            request
        )
        self.clear_all_filters_qs = self.get_query_string(others, self.get_filters_params())
        return self.root_queryset

    def get_results(self, request: HttpRequest) -> None:
        cursor = request.GET.get(CURSOR)
        try:
            self.listing = self.model_admin.read(request, self.query, cursor)
        except InvalidInput as error:
            messages.error(request, str(error))
            self.listing = Listing([])
        for alias, problem in self.listing.problems.items():
            messages.warning(request, f"{alias or 'The main connection'}: {problem}")
        if self.listing.discovering:
            messages.info(request, "Still looking for queues, so some may be missing.")

        self.result_list = [self.model_admin.as_row(view) for view in self.listing.items]
        self.total = None if self.query else self.model_admin.total(request)
        self.result_count = max(self.total or 0, len(self.result_list))
        self.full_result_count = self.result_count
        self.show_full_result_count = self.can_show_all = self.multi_page = False
        self.show_admin_actions = True
        self.first_url = cursor and self.get_query_string()
        self.next_url = self.listing.next and self.get_query_string({CURSOR: self.listing.next})

    def url_for_result(self, result: Any) -> str:
        return self.model_admin.url(place=result.place)


class RedisAdmin(ActionAdmin):
    change_list_template = "queuedeck/admin/redis_list.html"
    search_fields = ("q",)  # Only switches the search box on.
    sortable_by = ()

    def read(self, request: HttpRequest, query: str, cursor: str | None) -> Listing[Any]:
        raise NotImplementedError

    def total(self, request: HttpRequest) -> int | None:
        """How many rows match the filters, if an action can be run on them all."""
        return None

    def place_of_view(self, view: Any) -> Place:
        return Place(view.queue, view.id)

    def as_row(self, view: Any) -> Any:
        row = self.model()
        row.view, row.place = view, self.place_of_view(view)
        row.pk = row.place.key
        return row

    def page_of(self, found: Listing[Any], rows: Sequence[Any], cursor: str | None) -> Listing[Any]:
        """One page of rows that were all read."""
        size = page_rows(None, self.list_per_page)
        whole = replace(found, items=list(rows))
        return page_by_key(whole, lambda row: self.place_of_view(row).key, cursor, size)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return RedisChangeList


def column(name: str, read: Callable[[Any], Any] | None = None, label: str = "") -> Any:
    """A column of `list_display`: this attribute of a row's record, or what `read` makes of it."""

    @admin.display(description=label or name.replace("_", " "))
    def cell(row: Any) -> str:
        return shown(read(row.view) if read else getattr(row.view, name))

    cell.__name__ = name
    return cell


def matches(query: str, *texts: str | None) -> bool:
    return any(query.strip().casefold() in text.casefold() for text in texts if text)


def queue_views(request: HttpRequest) -> list[QueueView]:
    return once(request, list_queues).items


class RedisFilter(admin.SimpleListFilter):
    """Only draws its choices. `RedisAdmin.read` takes the chosen one from the request."""

    options: Iterable[str] = ()

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(option, option.replace("_", " ").capitalize()) for option in self.options]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset


class QueueFilter(RedisFilter):
    title = parameter_name = "queue"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(view.name, view.name) for view in queue_views(request)]
