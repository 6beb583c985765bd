"""Bulk actions, which run on after their request."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

from queuecore.errors import InvalidInput
from queuecore.model.states import ACTIONS, STATE_NAMES
from queuedeck.api.paging import SHORT_PAGING, Page, page
from queuedeck.api.routing import Ask, Section
from queuedeck.api.shapes import publish
from queuedeck.auth.access import Permission
from queuedeck.models.operations import Operation
from queuedeck.services.actions import get_action, perform
from queuedeck.services.arguments import Boolean, Choice, Text, clean_arguments, object_schema
from queuedeck.services.bulk import operations
from queuedeck.services.catalogue import REASON

section = Section("Bulk operations")
KIND = Choice("action", required=True, choices=tuple(ACTIONS))
SCOPE = (
    Text("queue", "Required, unless `all_queues` or `jobs` is given.", max_length=2000),
    Boolean("all_queues", "Take the jobs of every queue that you may change."),
    Choice(
        "state", "Required, unless `q`, `ids` or `jobs` is given.", choices=(*STATE_NAMES, "all")
    ),
)
ARGUMENTS = {
    argument.name: argument for kind in ACTIONS for argument in get_action(f"bulk_{kind}").arguments
}
BODY = object_schema([*ARGUMENTS.values(), KIND, *SCOPE, REASON]) | {"required": ["action"]}


@dataclass(frozen=True)
class OperationView:
    """The public part of an Operation."""

    id: int
    action: str
    queue: str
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


def _view(operation: Operation) -> OperationView:
    return OperationView(*(getattr(operation, entry.name) for entry in fields(OperationView)))


@section.route(
    "POST",
    "/operations",
    permission=Permission.VIEW,
    further="the one that `action` names",
    answers={202: OperationView},
    body=BODY,
    example={"action": "retry", "queue": "emails", "state": "failed", "q": "error:smtp"},
)
def start_operation(ask: Ask) -> OperationView:
    """Retry, cancel, reschedule, promote, prioritize or delete many jobs.

    It touches only jobs that match as it begins, each once. Poll its `url` for progress.
    """
    given, kind = ask.body, ask.take(KIND)
    scope = {argument.name: ask.take(argument) for argument in SCOPE}
    try:
        _require_a_selection(given, **scope)
    except InvalidInput:
        ask.caller.require(kind)
        raise
    given["state"] = None if scope["state"] == "all" else scope["state"]
    return _view(perform(ask.caller, f"bulk_{kind}", scope["queue"], arguments=given).value)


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


@section.read(
    "/operations",
    Page[OperationView],
    Boolean("running", "Only those that still run."),
    *SHORT_PAGING,
)
def list_operations(ask: Ask, **wanted: Any) -> Page[OperationView]:
    """List bulk operations, newest first."""
    found = page(ask, operations.list_operations(ask.caller, **wanted))
    return Page([_view(operation) for operation in found.results], found.next)


@section.read("/operations/{id}", OperationView)
def get_operation(ask: Ask, id: str) -> OperationView:
    """Read how far an operation has come."""
    return _view(operations.get_operation(ask.caller, id))


@section.route(
    "POST",
    "/operations/{id}/stop",
    description=get_action("stop_operation").description,
    permission=Permission.VIEW,
    further="the one that the operation's action names",
    answers={200: OperationView},
    body=object_schema([REASON]),
)
def stop_operation(ask: Ask, **_: Any) -> OperationView:
    return _view(ask.perform("stop_operation", clean_arguments([REASON], ask.body)).value)
