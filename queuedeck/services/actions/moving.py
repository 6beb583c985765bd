"""Moving jobs to another queue. Even one job's move is an operation, so that it is resumed."""

from typing import Any

from django.db.models.functions import Now

from queuecore import Job, ops
from queuecore.errors import QueueError, RedisUnavailable
from queuecore.model.states import BULK_ACTIONS
from queuecore.ops.inspect.status import exists
from queuedeck.auth.access import Permission
from queuedeck.connections import get_queue
from queuedeck.services import audit, fields
from queuedeck.services.actions import bulk
from queuedeck.services.actions.bulk_selection import (
    new_operation,
    question_for,
    redis_now,
    start_operation,
)
from queuedeck.services.bulk import runner
from queuedeck.services.bulk.changing import move_of
from queuedeck.services.bulk.moving import require_destination
from queuedeck.services.bulk.snapshot import chunks_of_ticked, store_chunks
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.job_detail import describe_job
from queuedeck.services.serializers import StrictSerializer, combine
from queuedeck.sql import atomic

LABELS = {"to": ("To queue", "")}


class DestinationSerializer(StrictSerializer):
    to = fields.CharField(
        max_length=2000, help_text="The queue to move to. It is created if need be."
    )


def _check_destination(call: Call, arguments: Any = None) -> None:
    require_destination(call.caller, call.queue_name or None, call.arguments["to"])


def destination_in_words(call: Call) -> str:
    """A mistyped name would make a queue that no worker serves."""
    _check_destination(call)
    name = call.arguments["to"]
    return name if ops.run(get_queue(name), exists) else f"{name}, which is a new queue"


@action(
    label="Move",
    past="moved",
    subject="job",
    permission=Permission.MOVE,
    states=BULK_ACTIONS["move"],
    serializer=DestinationSerializer,
    confirm=lambda call: f"Move job {call.target} to {destination_in_words(call)}?",
    check=_check_destination,
    form=Form(watched=["to"], labels=LABELS),
    icon="move",
    button="menu",
    admin="list",
)
def move_job(call: Call, to: str) -> Result:
    """Move a job to another queue, with its state, attempts and log. A counted id changes."""
    operation = new_operation(call, "move", [call.queue_name], redis_now(call.queue_name))
    operation.destination, operation.held_until = to, Now() + runner.LEASE
    [chunk] = chunks_of_ticked(operation, {call.queue_name: [call.target]})
    chunk.begun = True
    with atomic():
        operation.save()
        store_chunks(operation, [chunk])
    chunk = operation.chunks.get()
    move = move_of(operation, chunk)
    try:
        moved = move.run([call.target])
    except RedisUnavailable as error:
        error.args = (f"{error} The move goes on as operation {operation.pk}.",)
        raise
    except QueueError:
        move.abandon([call.target])
        operation.delete()
        raise
    operation.delete()
    move.close()
    for refusal in moved.skipped.values():
        raise refusal
    new_id, destination = moved.ids[call.target], get_queue(to)
    remember(to)
    audit.record_part(call.entry, to, "Moved here from another queue.", [new_id])
    job = destination.get_job(new_id) or Job(destination.name, new_id, {}, "unknown")
    message = f"Job {call.target} is now job {new_id} in {to}."
    return Result(message, describe_job(call.caller, to, job), detail="Moved to another queue.")


def _question(call: Call) -> str:
    return question_for(call, "move", f" to {destination_in_words(call)}")


@bulk.declare(
    "move",
    "Move",
    "moved jobs of",
    serializer=combine("bulk_move", bulk.SelectionSerializer, DestinationSerializer),
    form=Form(form_class="bulk.BulkMove", shown=["ids", "to"], watched=["to"], labels=LABELS),
    confirm=_question,
    selects=[*bulk.SELECTING, "to"],
    check=_check_destination,
)
def bulk_move(call: Call, to: str, **_: Any) -> Result:
    """Move many jobs to another queue. With no state, the delayed and ready ones."""
    return start_operation(call, "move", destination=to)
