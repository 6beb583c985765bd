"""What lives in SQL: the audit log, tokens and queue scopes."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from queuecore import RawJson
from queuecore.errors import NotFound
from queuedeck import exactjson
from queuedeck.admin import cells
from queuedeck.admin.action_admin import ActionAdmin
from queuedeck.admin.base import ModelAdmin
from queuedeck.admin.rows import Detail, Place, caller_of, once
from queuedeck.auth.access import Caller
from queuedeck.models import AuditEntry, Token
from queuedeck.services.access_log.states import limited_only_by
from queuedeck.services.actions import Result
from queuedeck.services.queries.audit import INTERFACES, linked_to, visible_entries, without_repeats
from queuedeck.services.queries.audit import view_of as entry_view
from queuedeck.services.queries.tokens import TokenView, view_of, visible_tokens

RECENT_ENTRIES = 5000


class RecordAdmin(ActionAdmin):
    def record(self, request: HttpRequest, place: Place) -> Any:
        if (found := self.get_object(request, place.target)) is None:
            raise NotFound(f"There is no such {self.opts.verbose_name}.")
        return found


def _recent_entries(caller: Caller) -> list[Any]:
    return list(visible_entries(caller).values("action", "actor", "queue")[:RECENT_ENTRIES])


class ColumnFilter(admin.AllValuesFieldListFilter):
    """Offers the values of recent entries. To find them all takes a pass over the whole log."""

    def __init__(self, field: Any, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().__init__(field, request, *args, **kwargs)
        if field.name == "interface":
            values = set(INTERFACES)
        else:
            values = {entry[field.name] for entry in once(request, _recent_entries)}
        self.lookup_choices: Any = sorted({*values, *(self.lookup_val or ())} - {""})


class AuditAdmin(RecordAdmin):
    list_display = ("when", "actor", "action", "queue", "about", "count", "result", "reason")
    list_filter = (
        "outcome",
        "at",
        *((name, ColumnFilter) for name in ("interface", "action", "actor", "queue")),
    )
    show_full_result_count = False
    search_fields = ("actor", "action", "queue", "target", "reason", "detail")

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[AuditEntry], search_term: str
    ) -> tuple[QuerySet[AuditEntry], bool]:
        """A search also finds the entries of the job or the user that it names."""
        found, _ = super().get_search_results(request, queryset, search_term)
        if search_term:
            found |= queryset.filter(linked_to(search_term.strip()))
        elif "queue" not in request.GET:
            found = without_repeats(caller_of(request), found)
        return found, False

    def get_queryset(self, request: HttpRequest) -> QuerySet[AuditEntry]:
        return once(request, visible_entries).all()

    @admin.display(ordering="id")
    def when(self, entry: AuditEntry) -> str:
        return cells.shown(entry.at)

    @admin.display(description="target", ordering="target")
    def about(self, entry: AuditEntry) -> str:
        return cells.shown(entry_view(Caller.system("admin"), entry).target_label)

    @admin.display(description="outcome", ordering="outcome")
    def result(self, entry: AuditEntry) -> str:
        return cells.badge(entry.outcome)

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        entry = entry_view(caller_of(request), self.record(request, place))
        fields = {
            "When": entry.at,
            "Who": entry.actor,
            "Through": entry.interface,
            "Action": entry.action,
            "Queue": entry.queue,
            "Target": entry.target_label,
            "Jobs": entry.count,
            "Outcome": cells.badge(entry.outcome),
            "Detail": entry.detail,
            "Reason": entry.reason,
        }
        arguments = entry.arguments and RawJson(exactjson.render(entry.arguments))
        return Detail(f"Audit entry {entry.id}", (), fields, {"Arguments": arguments})


class TokenAdmin(RecordAdmin):
    add_action = "create_token"
    list_display = ("__str__", "user", "hint", "state", "created", "expires", "last_used")
    list_filter = (("revoked_at", admin.EmptyFieldListFilter), "created_at")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return visible_tokens(caller_of(request))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Tokens go with their user. Their own pages offer only Revoke."""
        view = request.resolver_match and request.resolver_match.func
        return obj is not None and getattr(view, "model_admin", None) is not self

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        return ["name", "hint", f"user__{get_user_model().USERNAME_FIELD}"]

    def state(self, token: Token) -> str:
        return cells.badge(token.status)

    @admin.display(ordering="created_at")
    def created(self, token: Token) -> str:
        return cells.shown(token.created_at)

    @admin.display(ordering="expires_at")
    def expires(self, token: Token) -> str:
        return cells.shown(token.expires_at)

    @admin.display(ordering="last_used_at")
    def last_used(self, token: Token) -> str:
        return cells.shown(token.last_used_at)

    def show_result(self, request: HttpRequest, name: str, result: Result) -> Detail | None:
        if name != "create_token":
            return None
        secret = {"Copy it now. It is not shown again.": cells.block(result.value.secret)}
        return _token_detail(result.value.token, secret)

    def detail(self, request: HttpRequest, place: Place) -> Detail:
        return _token_detail(view_of(self.record(request, place)), {})


def _token_detail(token: TokenView, sections: dict[str, str]) -> Detail:
    fields = {
        "User": token.user,
        "State": cells.badge(token.status),
        "Starts with": token.hint,
        "Created": token.created_at,
        "Expires": token.expires_at,
        "Revoked": token.revoked_at,
        "Last used": token.last_used_at,
    }
    return Detail(f"Token {token.name or token.hint}", token.actions, fields, sections)


class QueueScopeAdmin(ModelAdmin):
    """Managed like users and groups, with Django's own permissions. No role includes them."""

    list_display = ("pattern", "user", "group")
    search_fields = ("pattern",)
    raw_id_fields = ("user",)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """The confirmation names everyone who would be left with no limit."""
        listed, *rest = super().get_deleted_objects(objs, request)
        warnings = [
            format_html("<strong>{} will then see every queue.</strong>", name)
            for name in limited_only_by({scope.pk for scope in objs})
        ]
        return [*listed, *warnings], *rest
