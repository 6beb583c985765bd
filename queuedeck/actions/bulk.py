"""Actions on ticked jobs, or on all that match a search. They run as operations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from queuecore.clock import now_ms
from queuecore.errors import InvalidInput, WrongState
from queuecore.options import check_priority
from queuecore.states import ACTIONS, STATE_NAMES
from queuecore.times import from_ms
from queuedeck import audit, wording
from queuedeck.access import Permission
from queuedeck.actions.arguments import Choice, Instant, Items, Milliseconds, Priority, Text, Zone
from queuedeck.actions.registry import Call, Result, action
from queuedeck.bulk import runner
from queuedeck.bulk.selection import filter_for, states_for
from queuedeck.bulk.snapshot import chunks_of_ticked
from queuedeck.connections import get_queue
from queuedeck.errors import InvalidArgument
from queuedeck.models.operations import Operation, OperationChunk
from queuedeck.reads.matching import Scan
from queuedeck.reads.operations import find_operation
from queuedeck.reads.scope import open_queue
from queuedeck.reads.search import count_jobs
from queuedeck.sql import atomic, storable

COUNT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class JobId(Text):
    max_length: int = 1024

    def clean(self, value: Any) -> str:
        return super().clean(str(value) if type(value) is int else value)

    def schema(self) -> dict[str, Any]:
        return {"anyOf": [super().schema(), {"type": "integer"}]}


FILTER = (
    Choice("state", "Only jobs in this state.", choices=STATE_NAMES),
    Text("q", "Only jobs that match this search.", default="", label="Search"),
    Zone("zone", "For times in the search that have no offset.", default="UTC"),
    Items("ids", "Exactly these jobs of the queue.", item=JobId("id")),
)
SELECTION = (
    *FILTER,
    Items("jobs", "Exactly these [queue, id] pairs.", item=Items("job", item=JobId("id"))),
    Instant("as_of", "Leave out jobs that arrived later, such as after they were counted."),
)
SPREAD = Milliseconds("spread_ms", "Space them evenly over this long.", label="Spread over (ms)")


def _declare(kind: str, label: str, past: str, *more: Any) -> Callable[[Any], Any]:
    return action(
        label=label,
        past=past,
        subject="",
        permission=Permission(kind),
        arguments=[*SELECTION, *more],
        states=ACTIONS[kind],
        confirm=lambda call: _question(call, kind),
        destructive=kind in ("cancel", "delete"),
    )


@_declare("retry", "Retry", "retried jobs in", SPREAD)
def bulk_retry(call: Call, spread_ms: int | None, **_: Any) -> Result:
    """Retry many jobs, each once. With no state, the failed ones. They keep their priorities."""
    return _start(call, "retry", spread_ms=spread_ms or 0)


@_declare("cancel", "Cancel", "cancelled jobs in")
def bulk_cancel(call: Call, **_: Any) -> Result:
    """Cancel many unfinished jobs, running ones included."""
    return _start(call, "cancel")


@_declare(
    "reschedule",
    "Reschedule",
    "rescheduled jobs in",
    Instant("run_at", "When they are ready."),
    Milliseconds("delay_ms", "Or how long from now.", label="Delay (ms)"),
    SPREAD,
)
def bulk_reschedule(
    call: Call, run_at: datetime | None, delay_ms: int | None, spread_ms: int | None, **_: Any
) -> Result:
    """Move many jobs to a time. With no state, the delayed and ready ones."""
    if (run_at is None) == (delay_ms is None):
        raise InvalidInput("Give either run_at or delay_ms.")
    return _start(call, "reschedule", delay_ms, run_at=run_at, spread_ms=spread_ms or 0)


@_declare("promote", "Promote", "promoted jobs in")
def bulk_promote(call: Call, **_: Any) -> Result:
    """Make many delayed jobs ready now. They keep their priorities."""
    return _start(call, "promote")


@_declare(
    "prioritize",
    "Change priority",
    "changed the priority of jobs in",
    Priority("priority", "1 is the most urgent. 0, no priority, runs first.", required=True),
)
def bulk_prioritize(call: Call, priority: int | str, **_: Any) -> Result:
    """Give many jobs one priority."""
    check_priority(priority)
    return _start(call, "prioritize", priority=priority)


@_declare("delete", "Delete", "deleted jobs in")
def bulk_delete(call: Call, **_: Any) -> Result:
    """Delete many jobs for good, with their logs and children. Running jobs are left alone."""
    return _start(call, "delete")


def _authorize_stop(call: Call) -> None:
    """Whoever could have started it may stop it."""
    if not any(map(call.caller.may, ACTIONS)) and not call.caller.is_hooked:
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
    ids, pairs = call.arguments["ids"], call.arguments["jobs"]
    if ids is None and pairs is None:
        return None
    if call.arguments["q"].strip() or (ids is not None and pairs is not None):
        raise InvalidInput("Give only one of q, ids and jobs.")
    if ids is not None and not call.queue_name:
        raise InvalidArgument("ids", "ids needs a queue.")
    by_queue: dict[str, dict[str, None]] = {}
    for pair in pairs or [(call.queue_name, job_id) for job_id in ids or ()]:
        if len(pair) != 2 or call.queue_name not in ("", pair[0]):
            raise InvalidArgument("jobs", "jobs takes [queue, id] pairs, of the queue if given.")
        by_queue.setdefault(pair[0], {})[pair[1]] = None
    if not by_queue:
        raise InvalidInput("No job is selected.")
    states_for(kind, call.arguments["state"])
    for queue in by_queue:
        call.caller.require(kind, queue)
        open_queue(call.caller, queue)
    return {queue: list(found) for queue, found in by_queue.items()}


def _filter_arguments(call: Call) -> Mapping[str, Any]:
    given = {name: call.arguments[name] for name in ("q", "state", "zone")}
    return {**given, "queue": call.queue_name or None}


def _question(call: Call, kind: str) -> str:
    queue, least, matching = call.queue_name, "", ""
    states = states_for(kind, call.arguments["state"])
    state = states[0] if len(states) == 1 else ""
    if ticked := _ticked(call, kind):
        count, state = sum(map(len, ticked.values())), "selected"
        where = repr(next(iter(ticked))) if len(ticked) == 1 else f"{len(ticked)} queues"
    else:
        found = count_jobs(
            call.caller, action=kind, seconds=COUNT_SECONDS, **_filter_arguments(call)
        )
        count, least = found.count, "" if found.complete else "at least "
        where = repr(queue) if queue else "all queues"
        matching = f" matching {q}" if (q := call.arguments["q"].strip()) else ""
    warning = f" {wording.FOR_GOOD}" if kind == "delete" else ""
    verb = "Change the priority of" if kind == "prioritize" else kind.capitalize()
    return f"{verb} {least}{wording.jobs(count, state)}{matching} in {where}?{warning}"


def _start(call: Call, kind: str, delay_ms: int | None = None, **settings: Any) -> Result:
    caller, given = call.caller, call.arguments
    if ticked := _ticked(call, kind):
        queues = list(ticked)
        first = get_queue(queues[0])
        now = from_ms(first.run(now_ms(first)))
    else:
        wanted = filter_for(caller, kind, **_filter_arguments(call))
        queues = list(wanted.queues or ())
        now = from_ms(Scan(caller, wanted, frozen=True).as_of_ms)  # It also checks the search.
    if delay_ms is not None:
        # One time for all, however long the operation takes and whenever it resumes.
        settings["run_at"] = now + timedelta(milliseconds=delay_ms)
    if "\0" in given["q"]:
        raise InvalidArgument("q", "q cannot hold a NUL character here.")

    operation = Operation(
        action=kind,
        queue=queues[0] if ticked and len(queues) == 1 else call.queue_name,
        queues=queues,
        state=given["state"] or "",
        q=given["q"],
        zone=given["zone"],
        as_of=max(min(given["as_of"] or now, now), from_ms(1)),
        user=caller.user,
        by_system=caller.is_system,
        actor=storable(caller.name),
        interface=caller.interface,
        audit_entry_id=call.entry.pk,
        **settings,
    )
    chunks = chunks_of_ticked(operation, ticked) if ticked else []
    with atomic():
        operation.save()
        OperationChunk.objects.bulk_create(chunks)
        call.entry.queue, call.entry.target = storable(operation.queue), str(operation.pk)
        call.entry.save(update_fields=["queue", "target"])
    runner.start(operation.pk)
    operation.refresh_from_db()
    return Result(runner.describe(operation), operation, operation.changed, finished=False)
