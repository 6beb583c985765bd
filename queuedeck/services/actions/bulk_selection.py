"""Which jobs a bulk action takes: counted for its question, then handed to its operation."""

import re
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.utils.text import get_text_list

from queuecore import ops
from queuecore.model.times import from_ms
from queuecore.ops.inspect.clock import now_ms
from queuedeck import wording
from queuedeck.connections import get_queue
from queuedeck.errors import InvalidArgument
from queuedeck.models.operations import Confirmation, Operation, OperationChunk
from queuedeck.services.actions import confirming
from queuedeck.services.actions.consequences import (
    conclude,
    descendants_in_words,
    effects_in_words,
    require_same_fates,
)
from queuedeck.services.bulk import runner
from queuedeck.services.bulk.snapshot import chunks_of_ticked, match_some, store_chunks
from queuedeck.services.catalogue import Call, Result
from queuedeck.services.queries.matching import Scan
from queuedeck.services.queries.scope import open_queue
from queuedeck.services.queries.selection import filter_for, states_for, ticked_jobs
from queuedeck.sql import atomic, storable

CAUSE = re.compile(r"(?:cause|retrying):\w+")
WARNINGS = {
    "delete": f" {wording.FOR_GOOD}",
    "cancel": " A running Node handler cannot be interrupted, but its result is refused.",
    "move": " Jobs of flows and schedulers stay where they are.",
}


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
