"""The set of jobs that a question was about. It is kept in SQL until the question is answered.

No time or count could stand in for it: a job that a worker promotes, or that a BullMQ client
retries, joins a state without a trace. Redis cannot hold it, since a full one must be cleanable.
"""

import json
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import islice

from django.db.models import QuerySet

from queuecore.errors import Conflict
from queuecore.model.jsontext import dump_ascii
from queuecore.ops.manage.cleaning import Selection
from queuedeck.errors import InvalidArgument
from queuedeck.models.operations import Confirmation, Operation, OperationChunk
from queuedeck.services.bulk.relatives import note_relatives
from queuedeck.services.bulk.snapshot import CHUNK_IDS
from queuedeck.services.catalogue import Action, Call
from queuedeck.sql import atomic, storable

VALID_FOR = timedelta(hours=1)
MAX_HELD_JOBS = 5_000_000  # For one user's open questions together, beside the newest.
CHUNKS_PER_QUERY = 20
PROGRESS = ("as_of", "cursor", "scan_percent", "total", "queues")


def begin(action: Action, call: Call, token: str | None) -> Confirmation:
    """Goes on with the token's set if it is for these arguments, and otherwise replaces it."""
    scope, own = _scope(action, call), Confirmation.objects.filter(actor=storable(call.caller.name))
    earlier = _valid().filter(token=storable(token)).first() if token else None
    if earlier and earlier.scope == scope and not earlier.is_outdated:
        return earlier
    if token:
        own.filter(token=storable(token)).delete()
    held = 0
    for pk, total in own.order_by("-pk").values_list("pk", "total"):
        if (held := held + total) > MAX_HELD_JOBS:
            own.filter(pk__lte=pk).delete()
            break
    prune()
    return Confirmation.objects.create(
        token=secrets.token_hex(16),
        scope=scope,
        actor=storable(call.caller.name),
        is_repeated=bool(earlier and earlier.scope == scope),
    )


def find(action: Action, call: Call, token: str) -> Confirmation:
    found = _valid().filter(token=storable(token), is_outdated=False).first()
    if found is None:
        raise already_used()
    if found.scope != _scope(action, call):
        problem = "confirmation is for another user, action, queue or selection of jobs."
        raise InvalidArgument("confirmation", problem)
    if not found.is_complete:
        raise InvalidArgument("confirmation", "confirmation is still counting its jobs.")
    return found


def already_used() -> Conflict:
    return Conflict(
        "That confirmation has been used already, or is over an hour old. Nothing was changed."
    )


def hand_over(confirmation: Confirmation, operation: Operation) -> None:
    """In a transaction. Of two requests with one confirmation, only the first starts anything."""
    unused = Confirmation.objects.filter(pk=confirmation.pk, is_outdated=False)
    if not unused.update(is_outdated=True):
        raise already_used()
    confirmation.chunks.update(operation=operation, confirmation=None)


def outdate(confirmation: Confirmation) -> None:
    Confirmation.objects.filter(pk=confirmation.pk).update(is_outdated=True, total=0)
    confirmation.chunks.all().delete()


def discard(confirmation: Confirmation) -> None:
    Confirmation.objects.filter(pk=confirmation.pk).delete()


def prune() -> None:
    expired = Confirmation.objects.filter(created_at__lt=datetime.now(UTC) - VALID_FOR)
    if expired.exists():
        expired.delete()


def save_chunks(confirmation: Confirmation, chunks: list[OperationChunk]) -> None:
    """With the progress, unless another request has counted on, or replaced the question."""
    for chunk in chunks:
        chunk.confirmation = confirmation
    progress = {name: getattr(confirmation, name) for name in PROGRESS}
    with atomic():
        ours = Confirmation.objects.filter(pk=confirmation.pk, steps=confirmation.steps)
        if not ours.update(steps=confirmation.steps + 1, **progress):
            raise Conflict("These jobs are being counted by another request.")
        OperationChunk.objects.bulk_create(chunks, CHUNKS_PER_QUERY)
    confirmation.steps += 1


def hold(call: Call, selection: Selection, action: str | None = None) -> None:
    """Stores the selection. For an `action` that deletes parents too, it looks those up."""
    call.asked.total = len(selection)
    chunks = list(_chunks(call.queue_name, selection))
    for chunk in chunks if action else ():
        note_relatives(chunk, action or "")
    save_chunks(call.asked, chunks)


def held(call: Call) -> Selection | None:
    """The jobs that were confirmed, or None if the caller did not ask first."""
    if call.confirmation is None:
        return None
    selection = Selection()
    rows = call.confirmation.chunks.values_list("ids", "latest_ms")
    for ids, selection.latest_ms in rows.iterator(CHUNKS_PER_QUERY):
        selection.ids.update(json.loads(ids))
    return selection


def _chunks(queue: str, selection: Selection) -> Iterator[OperationChunk]:
    ids = iter(selection)
    while part := list(islice(ids, CHUNK_IDS)):
        children = [job_id for job_id in part if job_id in selection.children]
        yield OperationChunk(
            position=0,
            queue=queue,
            ids=dump_ascii(part),
            members=dump_ascii(children) if children else "",
            latest_ms=selection.latest_ms,
        )


def _valid() -> QuerySet[Confirmation]:
    return Confirmation.objects.filter(created_at__gte=datetime.now(UTC) - VALID_FOR)


def _scope(action: Action, call: Call) -> str:
    selecting = [call.arguments[name] for name in action.selects or ()]
    scope = (call.caller.name, action.name, call.queue_name, call.target, selecting)
    return sha256(ascii(scope).encode()).hexdigest()
