"""Runs operations. Each has one holder at a time; any process can take over an abandoned one."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django import db
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from queuecore import ops
from queuecore.errors import QueueError, RedisUnavailable
from queuecore.model.states import past_tense
from queuecore.model.times import from_ms
from queuecore.ops.inspect.clock import now_ms
from queuedeck import wording
from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.connections import get_queue
from queuedeck.models import AuditEntry
from queuedeck.models.operations import Operation, OperationChunk
from queuedeck.services import audit
from queuedeck.services.bulk.changing import change_chunk, count_interrupted, forget_chunk
from queuedeck.services.bulk.snapshot import match_some, store_chunks
from queuedeck.sql import atomic, on_commit, storable

logger = logging.getLogger("queuedeck.bulk")

LEASE = timedelta(seconds=15)
INLINE_SECONDS = 0.4  # A small operation is done before its request is answered.
TURN_SECONDS = 3.0  # The user's rights are read again for each turn.
OUTAGE_REST_SECONDS = 2.0

_PROGRESS = [
    "phase",
    "cursor",
    "scan_percent",
    "total",
    "changed",
    "skipped",
    "reasons",
    "descendants",
    "queues",
    "run_at",
    "error",
]


class LeaseLost(Exception):
    """Another process holds the operation now."""


def unheld() -> QuerySet[Operation]:
    """Running operations that nobody is working on."""
    free = Q(held_until=None) | Q(held_until__lt=Now())
    return Operation.objects.filter(free, status=Operation.Status.RUNNING)


def start(operation_id: int) -> None:
    """Works on it here for a moment, and leaves the rest to a thread."""
    if take_turn(operation_id, INLINE_SECONDS):
        name = f"operation-{operation_id}"
        thread = threading.Thread(target=_run_to_end, args=[operation_id], name=name, daemon=True)
        on_commit(thread.start)


def _run_to_end(operation_id: int) -> None:
    try:
        while operation := take_turn(operation_id, TURN_SECONDS):
            if operation.error:
                time.sleep(OUTAGE_REST_SECONDS)
    except db.Error:
        logger.exception("Operation %s is left for another process to resume", operation_id)
    finally:
        db.connections.close_all()


def take_turn(operation_id: int, seconds: float) -> Operation | None:
    """The operation, if the turn was ours and work is left. Its `error` tells of an outage."""
    holder = secrets.token_hex(16)
    free = unheld().filter(pk=operation_id)
    if get_config().read_only or not free.update(holder=holder, held_until=Now() + LEASE):
        return None
    run = _Run(Operation.objects.select_related("user").get(pk=operation_id), holder)
    try:
        return run.operation if run.work(time.monotonic() + seconds) else None
    except LeaseLost:
        return None


def describe(operation: Operation, name_queues: bool = True) -> str:
    part = "" if operation.changed == operation.total else f"{operation.changed:,} of "
    text = f"{past_tense(operation.action).capitalize()} {part}{wording.jobs(operation.total)}"
    if operation.destination and name_queues:
        text += f" to {operation.destination}"
    if operation.descendants:
        text += f", including {wording.descendants(operation.descendants, name_queues)}"
    if operation.skipped:
        text += f", skipped {operation.skipped:,}"
    endings = {"running": " so far.", "stopped": ", then stopped.", "failed": ", then failed."}
    return f"{text}{endings.get(operation.status, '.')} {operation.error}".strip()


class _Run:
    def __init__(self, operation: Operation, holder: str) -> None:
        self.operation = operation
        self._ours = Operation.objects.filter(pk=operation.pk, holder=holder)
        self._entry = AuditEntry.objects.filter(pk=operation.audit_entry_id or 0).first()
        # If the user has been deleted, the caller is anonymous and the operation fails.
        self._caller = (
            Caller.system(operation.interface)
            if operation.by_system
            else Caller(operation.user, operation.interface)
        )

    def work(self, deadline: float) -> bool:
        """Whether work is left."""
        operation = self.operation
        operation.error = ""
        try:
            while not (ending := self._step()):
                if time.monotonic() >= deadline and not self._is_complete():
                    self._ours.update(holder="", held_until=None)
                    return True
        except RedisUnavailable as error:
            operation.error = str(error)
            self._ours.update(holder="", held_until=None, error=operation.error)
            return True
        except (LeaseLost, db.Error):
            raise
        except QueueError as error:
            ending, operation.error = Operation.Status.FAILED, storable(str(error), 1000)
        except Exception as error:
            # Most likely the host's hook. Trying again would only fail again.
            logger.exception("Operation %s failed", operation.pk)
            ending, operation.error = Operation.Status.FAILED, f"Unexpected {type(error).__name__}."
        self._finish(ending)
        return False

    def _is_complete(self) -> bool:
        operation = self.operation
        dealt_with = operation.changed + operation.skipped
        return operation.phase == Operation.Phase.CHANGING and dealt_with == operation.total

    def _holds_jobs(self) -> bool:
        """A move that was interrupted may have jobs parked, which a stop must not leave so."""
        operation = self.operation
        return operation.action == "move" and operation.chunks.filter(begun=True).exists()

    def _step(self) -> str | None:
        """Returns the final status, once there is one."""
        operation = self.operation
        if self._is_complete():
            return Operation.Status.DONE
        if self._ours.filter(stop_requested=True).exists() and not self._holds_jobs():
            return Operation.Status.STOPPED
        if operation.phase == Operation.Phase.MATCHING:
            self._caller.require(operation.action, operation.queue or None)
            chunks = match_some(self._caller, operation)
            with self._checkpoint():
                store_chunks(operation, chunks)
        else:
            self._change_next_chunk()
        return None

    def _change_next_chunk(self) -> None:
        operation = self.operation
        with self._checkpoint():
            chunk = operation.chunks.earliest("position")
            operation.chunks.filter(pk=chunk.pk).update(begun=True)
        queue = get_queue(chunk.queue)
        if operation.spread_ms and not operation.run_at:
            operation.run_at = from_ms(ops.run(queue, now_ms))
        if self._entry:
            audit.entry_in(self._entry, chunk.queue)  # No change goes unrecorded.
        changed = change_chunk(self._caller, operation, chunk, repeated=chunk.begun)
        self._close_chunk(chunk, changed)

    def _close_chunk(self, chunk: OperationChunk, changed: dict[str, list[str]]) -> None:
        operation = self.operation
        with self._checkpoint():
            operation.chunks.filter(pk=chunk.pk).delete()
            for name, ids in changed.items():
                if self._entry:
                    audit.count_jobs(audit.entry_in(self._entry, name), name, ids)
        forget_chunk(operation, chunk)

    @contextmanager
    def _checkpoint(self) -> Iterator[None]:
        """Saves the progress with the block's writes and renews the lease, if it is still ours."""
        with atomic():
            progress = {name: getattr(self.operation, name) for name in _PROGRESS}
            if not self._ours.update(held_until=Now() + LEASE, **progress):
                raise LeaseLost
            yield

    def _finish(self, status: str) -> None:
        operation = self.operation
        operation.status = status
        for chunk in operation.chunks.filter(begun=True):
            with suppress(QueueError):  # A stop does not wait for Redis to return.
                self._close_chunk(chunk, count_interrupted(operation, chunk))
        with self._checkpoint():
            operation.chunks.all().delete()
            if self._entry:
                failed = status == Operation.Status.FAILED
                outcome = AuditEntry.Outcome.FAILED if failed else AuditEntry.Outcome.DONE
                detail = describe(operation, name_queues=False)
                audit.finish(self._entry, outcome, detail, operation.changed)
                past = past_tense(operation.action).capitalize()
                for part in self._entry.parts.filter(outcome=AuditEntry.Outcome.STARTED):
                    detail = f"{past} {wording.jobs(part.count or 0)} in this queue."
                    audit.finish(part, outcome, detail, part.count)
            self._ours.update(status=status, finished_at=timezone.now(), holder="", held_until=None)
