"""What all our admin pages share: rights from the Caller, their routes and their frame."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.views.decorators.csrf import csrf_exempt

from queuecore.errors import LimitExceeded, NotFound, QueueError
from queuedeck import urlnames
from queuedeck.admin.cells import shown
from queuedeck.admin.rows import Detail, Place, caller_of
from queuedeck.auth.access import Permission
from queuedeck.bodies import check_form_size, check_sender
from queuedeck.conf import get_config
from queuedeck.database_errors import reporting_database_errors
from queuedeck.error_pages import error_page
from queuedeck.errors import NotRecorded, http_status
from queuedeck.services.actions import Action, Result, all_actions, get_action
from queuedeck.services.audit import outside_transactions

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin


class BaseAdmin(ModelAdmin):
    # What a row's key is made of: "queue", "target" or both.
    key_parts: tuple[str, ...] = ("target",)
    add_action = ""
    subject = ""  # Of its actions, if that is not the name of its model.

    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50

    class Media:
        css = {"all": ["queuedeck/admin/admin.css"]}

    @cached_property
    def list_actions(self) -> list[str]:
        """For ticked rows. A row's own page has all that apply."""
        return [action.name for action in self._declared("list")]

    @cached_property
    def page_actions(self) -> list[str]:
        actions = sorted(self._declared("page"), key=lambda action: action.destructive)
        return [action.name for action in actions]

    def _declared(self, place: str) -> list[Action]:
        subject = self.subject or self.opts.model_name
        own = (one for one in all_actions().values() if one.subject == subject)
        return [action for action in own if action.admin == place]

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        raise NotImplementedError

    def show_result(self, request: HttpRequest, name: str, result: Result) -> Detail | None:
        """A page to answer with, for a result that must not be lost in a redirect."""
        return None

    def may(self, request: HttpRequest, name: str) -> bool:
        action = get_action(name)
        is_frozen = action.subject == "token" and get_config().read_only
        return not is_frozen and caller_of(request).may(action.permission)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return caller_of(request).may(Permission.VIEW)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(self.add_action) and self.may(request, self.add_action)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        views: list[tuple[str, Callable[..., HttpResponse], str]] = [
            ("", self.changelist_view, "changelist"),
            *([("add/", self.add_view, "add")] if self.add_action else []),
            ("<path:object_id>/change/", self.change_view, "change"),
        ]
        routes = [
            path(route, self._guarded(view), name=f"queuedeck_{self.opts.model_name}_{name}")
            for route, view, name in views
        ]
        outside_transactions(routes)
        return routes

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        place = self.place_of(object_id)
        return self.render_detail(request, place, self.detail(request, place))

    def render_detail(self, request: HttpRequest, place: Place, detail: Detail) -> HttpResponse:
        usable = (*self.list_actions, *self.page_actions)
        return self.render(
            request,
            "detail",
            title=detail.title,
            key=place.key,
            buttons=[get_action(name) for name in usable if name in detail.actions],
            fields=[(label, shown(v)) for label, v in detail.fields.items() if v not in (None, "")],
            sections=[(label, shown(v)) for label, v in detail.sections.items() if v],
        )

    def render(
        self, request: HttpRequest, page: str, status: int = 200, **context: Any
    ) -> HttpResponse:
        request.current_app = self.admin_site.name
        shared = {**self.admin_site.each_context(request), "opts": self.opts, "media": self.media}
        template = f"queuedeck/admin/{page}.html"
        return TemplateResponse(request, template, shared | context, status=status)

    def place_of(self, key: str) -> Place:
        try:
            parts = dict(zip(self.key_parts, map(urlnames.decode, key.split("/")), strict=True))
        except ValueError:
            raise NotFound(f"There is no such {self.opts.verbose_name}.") from None
        return Place(parts.get("queue"), parts.get("target", ""))

    def url(self, model: str = "", place: Place | None = None, **filters: str) -> str:
        """A row's page, or a list."""
        name = f"admin:queuedeck_{model or self.opts.model_name}_change"
        if place:
            return reverse(name, args=[place.key], current_app=self.admin_site.name)
        return reverse(f"{name}list", current_app=self.admin_site.name, query=filters)

    def _guarded(self, view: Callable[..., HttpResponse]) -> Callable[..., Any]:
        @wraps(view)
        def guarded(request: HttpRequest, **route: str) -> HttpResponse:
            try:
                caller_of(request).require(Permission.VIEW)
                return view(request, **route)
            except QueueError as error:
                if isinstance(error, NotRecorded):
                    raise
                status = http_status(error)
                if status in (401, 403):
                    raise PermissionDenied(str(error)) from error
                if status == 404:
                    raise Http404(str(error)) from error
                title = "Redis is not available" if status == 503 else "That did not work"
                return self.render(request, "error", status, title=title, message=str(error))

        protected = self.admin_site.admin_view(guarded)

        @csrf_exempt  # Only from the middleware, which would parse the body before we had a look.
        @wraps(protected)
        def checked(request: HttpRequest, **route: str) -> HttpResponse:
            try:
                check_sender(request, caller_of(request))
                check_form_size(request)
            except QueueError as error:
                return error_page(
                    413 if isinstance(error, LimitExceeded) else 403, "Refused", str(error)
                )
            return protected(request, **route)

        wrapped: Any = reporting_database_errors(checked)
        wrapped.model_admin = self
        return wrapped  # type: ignore[no-any-return]
