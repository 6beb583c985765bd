"""An admin whose menu, buttons and Add page run our actions."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse

from queuedeck.admin.acting import run_add, run_on_rows
from queuedeck.admin.base import BaseAdmin
from queuedeck.admin.rows import Place
from queuedeck.services.actions import get_action


def chosen_action(request: HttpRequest) -> str:
    """With a menu above and below the list, `index` says which was used."""
    chosen, index = request.POST.getlist("action"), request.POST.get("index", "0")
    return dict(zip("01", chosen, strict=False)).get(index, "")


class ActionAdmin(BaseAdmin):
    @cached_property
    def actions(self) -> list[Any]:  # type: ignore[override]
        """Lazy, so that starting Django does not load every action."""
        return [self._menu_entry(name) for name in self.list_actions]

    def run_on_ticked(self, request: HttpRequest, name: str, places: list[Place]) -> HttpResponse:
        return run_on_rows(self, request, name, places)

    def run_on_all(self, request: HttpRequest, name: str) -> HttpResponse:
        """The action on all rows that match the filters."""
        rows = self.get_changelist_instance(request).queryset
        return run_on_rows(self, request, name, [Place(None, str(row.pk)) for row in rows])

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        name = chosen_action(request)
        if name in (*self.list_actions, *self.page_actions):
            if not self.may(request, name):
                raise PermissionDenied
            if request.POST.getlist("_selected_action"):
                return self._run(request, name)
        title = {"title": str(self.opts.verbose_name_plural).capitalize()}
        return super().changelist_view(request, title | (extra_context or {}))

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        return run_add(self, request)

    def _run(self, request: HttpRequest, name: str) -> HttpResponse:
        if request.POST.get("select_across") in ("1", "True"):
            return self.run_on_all(request, name)
        keys = dict.fromkeys(request.POST.getlist("_selected_action"))
        return self.run_on_ticked(request, name, [self.place_of(key) for key in keys])

    def _menu_entry(self, name: str) -> Any:
        setattr(self, f"has_{name}_permission", lambda request: self.may(request, name))

        @admin.action(description=get_action(name).label, permissions=[name])
        def entry(model_admin: Any, request: HttpRequest, queryset: Any) -> HttpResponse:
            return self._run(request, name)

        entry.__name__ = name
        return entry
