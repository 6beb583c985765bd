"""Actions on ticked jobs, or on all that match a search. They run as operations."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.utils.text import get_text_list

from queuecore import ops
from queuecore.errors import InvalidInput, WrongState
from queuecore.model.options import check_priority
from queuecore.model.states import BULK_ACTIONS, STATE_NAMES
from queuecore.model.times import from_ms
from queuecore.ops.inspect.clock import now_ms
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.connections import get_queue
from queuedeck.errors import InvalidArgument
from queuedeck.models.operations import Confirmation, Operation, OperationChunk
from queuedeck.services import audit, fields
from queuedeck.services.actions import confirming
from queuedeck.services.actions.consequences import (
    conclude,
    descendants_in_words,
    effects_in_words,
    require_same_fates,
)
from queuedeck.services.actions.jobs import RESCHEDULE_FORM, WHEN
from queuedeck.services.bulk import runner
from queuedeck.services.bulk.operations import find_operation
from queuedeck.services.bulk.snapshot import chunks_of_ticked, match_some, store_chunks
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.matching import Scan
from queuedeck.services.queries.scope import open_queue
from queuedeck.services.queries.selection import filter_for, states_for, ticked_jobs
from queuedeck.services.serializers import StrictSerializer
from queuedeck.sql import atomic, storable

CAUSE = re.compile(r"cause:\w+")
WARNINGS = {
    "delete": f" {wording.FOR_GOOD}",
    "cancel": " A running Node handler cannot be interrupted, but its result is refused.",
    "move": " Jobs of flows and schedulers stay where they are.",
}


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
                "To spare a service that just recovered. Empty: all at once.",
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


def _ticked(call: Call, kind: str) -> dict[str, list[str]] | None:
    """The jobs that were picked one by one, by queue. None if the search decides."""
    given = call.arguments
    ticked = ticked_jobs(given["q"], call.queue_name or None, given["ids"], given["jobs"])
    states_for(kind, given["state"])
    for queue in ticked or ():
        call.caller.require(kind, queue)
        open_queue(call.caller, queue)
    return ticked


def _filter_arguments(call: Call) -> Mapping[str, Any]:
    given = {name: call.arguments[name] for name in ("q", "state", "zone")}
    return {**given, "queue": call.queue_name or None}


def question_for(call: Call, kind: str, where_to: str = "") -> str:
    asked = call.asked
    if not asked.is_complete:
        _count_on(call, kind)
    if not asked.is_complete:
        return f"Counting… {wording.jobs(asked.total)} so far."
    given, chosen = call.arguments, asked.facts["chosen"]
    states, covered = states_for(kind, given["state"]), ""
    if given["ids"] is not None or given["jobs"] is not None:
        where = asked.queues[0] if len(asked.queues) == 1 else f"{len(asked.queues)} queues"
        jobs = f"{wording.jobs(chosen, 'selected')} in {where}"
    else:
        q = given["q"].strip()
        jobs = wording.jobs(chosen, states[0] if len(states) == 1 else "")
        jobs += " of this cause" if CAUSE.fullmatch(q) else q and f" matching “{q}”"
        jobs += f" in {call.queue_name or 'all queues'}"
        if len(states) > 1:
            covered = f" That includes any that are {get_text_list(list(states), 'or')}."
    if not chosen:
        return f"There are {jobs}, so there is nothing to do."
    if below := descendants_in_words(asked):
        whose = "its" if chosen == 1 else "their"
        jobs = f"{wording.jobs(asked.total)}: {jobs}, and {whose} {below}"
    verb = "Change the priority of" if kind == "prioritize" else kind.capitalize()
    return f"{verb} {jobs}{where_to}?{covered}{effects_in_words(asked)}{WARNINGS.get(kind, '')}"


def _count_on(call: Call, kind: str) -> None:
    """Matches as an operation would, into the question's chunks."""
    asked, deadline = call.asked, time.monotonic() + call.count_seconds
    if asked.as_of:
        draft = new_operation(call, kind, asked.queues, asked.as_of)
        draft.cursor, draft.total = asked.cursor, asked.total
        if not asked.cursor:
            draft.phase = Operation.Phase.CHANGING
    else:
        draft, chunks = _select(call, kind)
        if chunks:
            _save_progress(asked, draft, chunks)
    while draft.phase == Operation.Phase.MATCHING:
        _save_progress(asked, draft, match_some(call.caller, draft))
        if draft.cursor and time.monotonic() >= deadline:
            return
    conclude(call, kind)


def _save_progress(asked: Confirmation, draft: Operation, chunks: list[OperationChunk]) -> None:
    for name in confirming.PROGRESS:
        setattr(asked, name, getattr(draft, name))
    confirming.save_chunks(asked, chunks)


def _select(call: Call, kind: str) -> tuple[Operation, list[OperationChunk]]:
    """An unsaved operation. For ticked jobs its chunks too, and else matching is still to do."""
    if ticked := _ticked(call, kind):
        queues = list(ticked)
        now = redis_now(queues[0])
    else:
        wanted = filter_for(call.caller, kind, **_filter_arguments(call))
        # Jobs that are in the destination already have nowhere to go.
        queues = [name for name in wanted.queues or () if name != call.arguments.get("to")]
        now = from_ms(Scan(call.caller, wanted, frozen=True).as_of_ms)  # It checks the search too.
    if "\0" in call.arguments["q"]:
        raise InvalidArgument("q", "q cannot hold a NUL character here.")
    as_of = max(min(call.arguments["as_of"] or now, now), from_ms(1))
    operation = new_operation(call, kind, queues, as_of)
    return operation, chunks_of_ticked(operation, ticked) if ticked else []


def redis_now(name: str) -> datetime:
    queue = get_queue(name)
    return from_ms(ops.run(queue, now_ms))


def new_operation(call: Call, kind: str, queues: list[str], as_of: datetime) -> Operation:
    caller, given = call.caller, call.arguments
    ticked = given.get("jobs") is not None
    return Operation(
        action=kind,
        queue=queues[0] if ticked and len(queues) == 1 else call.queue_name,
        queues=queues,
        state=given.get("state") or "",
        q=given.get("q", ""),
        zone=given.get("zone", "UTC"),
        as_of=as_of,
        user=caller.user,
        by_system=caller.is_system,
        actor=storable(caller.name),
        interface=caller.interface,
    )


def start_operation(call: Call, kind: str, delay_ms: int | None = None, **settings: Any) -> Result:
    if asked := call.confirmation:
        require_same_fates(call, kind)
        operation = new_operation(call, kind, asked.queues, asked.as_of)
        operation.phase, operation.total = Operation.Phase.CHANGING, asked.total
    else:
        operation, chunks = _select(call, kind)
    if delay_ms is not None and operation.queues:
        # One time for all, however long the operation takes and whenever it resumes.
        settings["run_at"] = redis_now(operation.queues[0]) + timedelta(milliseconds=delay_ms)
    for name, value in {**settings, "audit_entry_id": call.entry.pk}.items():
        setattr(operation, name, value)
    with atomic():
        operation.save()
        if asked:
            confirming.hand_over(asked, operation)
        else:
            store_chunks(operation, chunks)
        call.entry.queue, call.entry.target = storable(operation.queue), str(operation.pk)
        call.entry.save(update_fields=["queue", "target"])
    runner.start(operation.pk)
    operation.refresh_from_db()
    return Result(runner.describe(operation), operation, operation.changed, finished=False)
