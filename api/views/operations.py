"""Bulk actions, which run on after their request."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.errors import InvalidInput
from queuecore.model.states import BULK_ACTIONS, STATE_NAMES
from queuedeck.api.actions import (
    action_path,
)
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import (
    CursorField,
    LimitField,
    Page,
    page,
)
from queuedeck.api.shapes import publish
from queuedeck.auth.access import Permission
from queuedeck.models.operations import Operation
from queuedeck.services import fields
from queuedeck.services.actions import get_action, perform
from queuedeck.services.bulk import operations
from queuedeck.services.serializers import StrictSerializer


class ScopeSerializer(StrictSerializer):
    action = fields.ChoiceField(choices=tuple(BULK_ACTIONS))
    queue = fields.CharField(
        default=None, max_length=2000, help_text="Required, unless `all_queues` or `jobs` is given."
    )
    all_queues = fields.BooleanField(help_text="Take the jobs of every queue that you may change.")
    state = fields.ChoiceField(
        choices=(*STATE_NAMES, "all"),
        default=None,
        help_text="Required, unless `q`, `ids` or `jobs` is given.",
    )


class StartOperationSerializer(ScopeSerializer):
    """Also has the arguments of every bulk action. Which it requires depends on the action."""

    def get_fields(self) -> dict[str, Any]:
        found = super().get_fields()
        for kind in BULK_ACTIONS:
            for name, argument in get_action(f"bulk_{kind}").serializer().get_fields().items():
                argument.required = False
                found.setdefault(name, argument)
        return found


class OperationQuery(StrictSerializer):
    running = fields.BooleanField(help_text="Only those that still run.")
    limit = LimitField(usual=50)
    cursor = CursorField()


@dataclass(frozen=True)
class OperationView:
    """The public part of an Operation."""

    id: int
    action: str
    queue: str
    destination: str  # Of a move.
    state: str
    q: str
    actor: str
    status: Literal["running", "done", "stopped", "failed"]
    phase: Literal["matching", "changing"]
    percent: int
    total: int
    changed: int
    skipped: int
    reasons: dict[str, int]
    descendants: dict[str, int]
    error: str
    created_at: datetime
    finished_at: datetime | None


publish(
    OperationView, "Operation", url=(str, lambda row, links: links.member("operations", row.id))
)


def _view(row: Operation) -> OperationView:
    return OperationView(*(getattr(row, entry.name) for entry in dataclasses.fields(OperationView)))


def _require_a_selection(
    given: dict[str, Any], queue: str | None, all_queues: bool, state: str | None
) -> None:
    """A field that was forgotten must not widen the action to every job."""
    if queue and all_queues:
        raise InvalidInput("Give either queue or all_queues, not both.")
    if not queue and not all_queues and given.get("jobs") is None:
        raise InvalidInput('queue is required. For every queue, send "all_queues": true.')
    is_narrowed = str(given.get("q") or "").strip() or any(
        given.get(name) is not None for name in ("ids", "jobs")
    )
    if not state and not is_narrowed:
        raise InvalidInput('state is required. For every state, send "state": "all".')


class OperationListView(ApiView):
    @operation("list_operations", Page[OperationView], query=OperationQuery)
    def get(self, request: Request) -> Response:
        """List bulk operations, newest first."""
        found = page(self.links, operations.list_operations(self.caller, **self.query))
        return self.respond(Page([*map(_view, found.results)], found.next))

    @operation(
        "start_operation",
        {202: OperationView},
        further="the one that `action` names",
        body=[StartOperationSerializer],
        actions=[f"bulk_{kind}" for kind in BULK_ACTIONS],
        present=lambda result: _view(result.value),
        example={"action": "retry", "queue": "emails", "state": "failed", "q": "error:smtp"},
    )
    def post(self, request: Request) -> Response:
        """Retry, cancel, reschedule, promote, prioritize, move or delete many jobs.

        It touches only jobs that match as it begins, each once. Poll its `url` for progress.
        """
        given, scope = self.body, self.take(ScopeSerializer)
        kind = scope.pop("action")
        try:
            _require_a_selection(given, **scope)
        except InvalidInput:
            self.caller.require(kind)
            raise
        given["state"] = None if scope["state"] == "all" else scope["state"]
        return self.answer(perform(self.caller, f"bulk_{kind}", scope["queue"], arguments=given))


class OperationDetailView(ApiView):
    @operation("get_operation", OperationView)
    def get(self, request: Request, id: str) -> Response:
        """Read how far an operation has come."""
        return self.respond(_view(operations.get_operation(self.caller, id)))


urlpatterns = [
    path("operations", OperationListView.as_view(), name="start_operation"),
    path("operations/<qname:id>", OperationDetailView.as_view(), name="operation"),
    action_path(
        "operations/<qname:id>/stop",
        "stop_operation",
        OperationView,
        present=lambda result: _view(result.value),
        permission=Permission.VIEW,
        further="the one that the operation's action names",
    ),
]
