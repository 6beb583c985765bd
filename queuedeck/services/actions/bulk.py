"""Actions on ticked jobs, or on all that match a search. They run as operations."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from queuecore.errors import InvalidInput, WrongState
from queuecore.model.options import check_priority
from queuecore.model.states import BULK_ACTIONS, STATE_NAMES
from queuedeck.auth.access import Permission
from queuedeck.models.operations import Operation
from queuedeck.services import audit, fields
from queuedeck.services.actions.bulk_selection import question_for, start_operation
from queuedeck.services.actions.jobs import RESCHEDULE_FORM, WHEN
from queuedeck.services.bulk import runner
from queuedeck.services.bulk.operations import find_operation
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.serializers import StrictSerializer


class JobIdField(fields.UnionField, fields.CharField):
    schemas = ({"type": "string", "maxLength": 1024}, {"type": "integer"})

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=1024, **options)

    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(str(data) if type(data) is int else data)


class FilterSerializer(StrictSerializer):
    state = fields.ChoiceField(
        choices=STATE_NAMES, default=None, help_text="Only jobs in this state."
    )
    q = fields.CharField(default="", label="Search", help_text="Only jobs that match this search.")
    zone = fields.ZoneField(default="UTC", help_text="For times in the search that have no offset.")
    ids = fields.ListField(
        child=JobIdField(label="id"), default=None, help_text="Exactly these jobs of the queue."
    )
    jobs = fields.ListField(
        child=fields.ListField(child=JobIdField(label="id"), label="job"),
        default=None,
        help_text="Exactly these [queue, id] pairs.",
    )


class SelectionSerializer(FilterSerializer):
    as_of = fields.DateTimeField(
        default=None,
        help_text="Leave out jobs that arrived later, such as after they were counted.",
    )


SpreadField = partial(
    fields.MillisecondsField,
    default=None,
    help_text="Space them evenly over this long.",
    label="Spread over (ms)",
)
SELECTING = tuple(SelectionSerializer.shared().declared)
PLAIN_FORM = Form(form_class="bulk.Bulk", shown=["ids"])


def declare(
    kind: str,
    label: str,
    past: str,
    serializer: type[StrictSerializer] = SelectionSerializer,
    form: Form = PLAIN_FORM,
    **more: Any,
) -> Callable[[Any], Any]:
    usual = {"confirm": lambda call: question_for(call, kind), "icon": kind, "selects": SELECTING}
    return action(
        label=label,
        past=past,
        subject="",
        permission=Permission(kind),
        serializer=serializer,
        states=BULK_ACTIONS[kind],
        destructive=kind in ("cancel", "delete"),
        form=form,
        **usual | more,
    )


class BulkRetrySerializer(SelectionSerializer):
    spread_ms = SpreadField()


@declare(
    "retry",
    "Retry",
    "retried jobs in",
    serializer=BulkRetrySerializer,
    form=Form(
        form_class="bulk.BulkRetry",
        shown=["ids", "spread_ms"],
        watched=["spread_ms"],
        labels={
            "spread_ms": (
                "Spread over",
                "Spares a service that has just recovered. By default, all run at once.",
            )
        },
    ),
)
def bulk_retry(call: Call, spread_ms: int | None, **_: Any) -> Result:
    """Retry many jobs, each once. With no state, the failed ones. They keep their priorities."""
    return start_operation(call, "retry", spread_ms=spread_ms or 0)


@declare("cancel", "Cancel", "cancelled jobs in")
def bulk_cancel(call: Call, **_: Any) -> Result:
    """Cancel many unfinished jobs, running ones included."""
    return start_operation(call, "cancel")


class BulkRescheduleSerializer(SelectionSerializer):
    run_at = fields.DateTimeField(default=None, help_text="When they are ready.")
    delay_ms = fields.MillisecondsField(
        default=None, label="Delay (ms)", help_text="Or how long from now."
    )
    spread_ms = SpreadField()


@declare(
    "reschedule",
    "Reschedule",
    "rescheduled jobs in",
    serializer=BulkRescheduleSerializer,
    form=replace(
        RESCHEDULE_FORM,
        form_class="bulk.BulkReschedule",
        shown=["ids", *WHEN, "spread_ms"],
        watched=[*WHEN, "spread_ms"],
    ),
)
def bulk_reschedule(
    call: Call, run_at: datetime | None, delay_ms: int | None, spread_ms: int | None, **_: Any
) -> Result:
    """Move many jobs to a time. With no state, the delayed and ready ones."""
    if (run_at is None) == (delay_ms is None):
        raise InvalidInput("Give either run_at or delay_ms.")
    return start_operation(call, "reschedule", delay_ms, run_at=run_at, spread_ms=spread_ms or 0)


@declare("promote", "Promote", "promoted jobs in")
def bulk_promote(call: Call, **_: Any) -> Result:
    """Make many delayed jobs ready now. They keep their priorities."""
    return start_operation(call, "promote")


class BulkPrioritizeSerializer(SelectionSerializer):
    priority = fields.PriorityField(help_text="1 is the most urgent. 0, no priority, runs first.")


@declare(
    "prioritize",
    "Change priority",
    "changed the priority of jobs in",
    serializer=BulkPrioritizeSerializer,
    form=Form(form_class="bulk.BulkPrioritize", shown=["ids", "priority"], watched=["priority"]),
)
def bulk_prioritize(call: Call, priority: int | str, **_: Any) -> Result:
    """Give many jobs one priority."""
    check_priority(priority)
    return start_operation(call, "prioritize", priority=priority)


@declare("delete", "Delete", "deleted jobs in")
def bulk_delete(call: Call, **_: Any) -> Result:
    """Delete many jobs for good, with their logs and children. Running jobs are left alone."""
    return start_operation(call, "delete")


def _authorize_stop(call: Call) -> None:
    """Whoever could have started it may stop it."""
    if not any(map(call.caller.may, BULK_ACTIONS)) and not call.caller.is_hooked:
        call.caller.require(Permission.RETRY)
    operation = find_operation(call.caller, call.target)
    call.queue_name, call.target = operation.queue, str(operation.pk)
    for queue in operation.queues or [None]:
        call.caller.require(operation.action, queue)


@action(
    label="Stop",
    past="stopped a bulk operation in",
    subject="operation",
    permission=Permission.RETRY,
    authorize=_authorize_stop,
    form=Form(),
    icon="stop",
    at_once=True,
)
def stop_operation(call: Call) -> Result:
    """Stop a bulk operation after its present thousand jobs. What it has changed stays so."""
    running = Operation.objects.filter(pk=call.target, status=Operation.Status.RUNNING)
    if not running.update(stop_requested=True):
        raise WrongState(f"Operation {call.target} has ended already.")
    runner.take_turn(int(call.target), 0)  # If nobody holds it, this ends it.
    operation = Operation.objects.get(pk=call.target)
    message = f"Operation {call.target} is stopping."
    for queue in [] if operation.queue else operation.queues:
        audit.record_part(call.entry, queue, message)
    return Result(message, operation)
