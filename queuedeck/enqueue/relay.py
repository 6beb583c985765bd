"""Sending committed outbox entries to Redis, many at a time."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Now

from queuecore import ops
from queuecore.errors import (
    InvalidInput,
    JobNotFound,
    QueueError,
    QueueFull,
    RedisUnavailable,
    WrongState,
)
from queuecore.model import jsontext
from queuecore.model.workflow import CheckedSignal
from queuecore.ops.manage.jobs import change_one
from queuecore.ops.produce.replaying import can_share, forget_keys, replay
from queuecore.ops.produce.saved_calls import SavedCall, as_in_call, load_call
from queuecore.ops.workflows.signals import send_signal
from queuedeck.connections import get_queue, split_name
from queuedeck.models.outbox import OutboxEntry
from queuedeck.sql import storable

logger = logging.getLogger("queuedeck.outbox")

MAX_ROWS = 900  # In one statement. An old SQLite takes 999 parameters.
MAX_ERROR = 2000
RETRY_REFUSED_AFTER = timedelta(minutes=1)


class _Item(NamedTuple):
    row: OutboxEntry
    call: SavedCall


class _JobIsLate(QueueError):
    """The job of a signal or of a cancel is still in the outbox itself."""


class Relay:
    """One pass over a database's entries, oldest first. One that fails stays, with the reason."""

    def __init__(self, database: str) -> None:
        self.sent: dict[str, list[str]] = defaultdict(list)  # The keys, by queue.
        self.stand_ins: dict[str, str] = {}  # For each id that was deduplicated away.
        self.unreachable: dict[str, RedisUnavailable] = {}  # By connection.
        self.blocked: dict[str, QueueError] = {}  # Queues whose later entries must wait too.
        # By queue, and by the key and value in a plan: the full groups and the unknown bands.
        self._refused: dict[tuple[str, str, str | None], QueueError] = {}
        self._table = OutboxEntry.objects.using(database)
        self._done: list[int] = []
        self._held: dict[QueueError, list[OutboxEntry]] = defaultdict(list)

    def send(self, rows: Iterable[OutboxEntry]) -> None:
        """At most MAX_ROWS of them."""
        self._done, self._held = [], defaultdict(list)
        for items in self._batches(rows):
            self._send(items)
        if self._done:
            self._rows(self._done).delete()
        for error, held in self._held.items():
            self._hold(held, error)

    def forget_keys(self) -> None:
        """Only for entries that no other relay can have read."""
        for queue, keys in self.sent.items():
            with suppress(QueueError):
                ops.run(get_queue(queue), forget_keys, keys)

    def _batches(self, rows: Iterable[OutboxEntry]) -> Iterator[list[_Item]]:
        together: dict[str, list[_Item]] = defaultdict(list)
        for row in rows:
            try:
                item = _Item(row, load_call(row.call))
            except QueueError as error:
                self._held[error].append(row)
                continue
            if can_share(item.call):
                together[row.queue].append(item)
            else:  # It may need a job of any earlier entry.
                yield from together.values()
                together.clear()
                yield [item]
        yield from together.values()

    def _send(self, items: list[_Item]) -> None:
        queue = items[0].row.queue
        # A signal takes no room, and may be just what the jobs that fill the queue wait for.
        blocked = self.blocked.get(queue) if items[0].call.entries else None
        if obstacle := self.unreachable.get(split_name(queue)[0]) or blocked:
            self.blocked[queue] = obstacle
            return self._held[obstacle].extend(item.row for item in items)
        if self._refused:
            items = [item for item in items if not self._is_refused_alike(item)]
        return self._send_to_redis(items)

    def _is_refused_alike(self, item: _Item) -> bool:
        """Spares Redis the same question, and keeps the entries of a full group in their order."""
        for plan in _plans(item):
            for key in ("group", "band") if "queue" not in plan else ():
                if error := self._refused.get((item.row.queue, key, plan.get(key))):
                    self._held[error].append(item.row)
                    return True
        return False

    def _note_refusal(self, item: _Item, error: QueueError) -> None:
        queue = item.row.queue
        self._held[error].append(item.row)
        if isinstance(error, QueueFull):
            if error.group is None:
                self.blocked[queue] = error
            else:
                self._refused[queue, "group", error.group] = error
        elif isinstance(error, InvalidInput) and item.row.jobs == 1:
            for plan in _plans(item):
                if "band" in plan and "named" not in plan:  # Then nothing else can be invalid.
                    self._refused[queue, "band", plan["band"]] = error

    def _send_to_redis(self, items: list[_Item]) -> None:
        if not (rows := [item.row for item in items]):
            return None
        queue, alias = rows[0].queue, split_name(rows[0].queue)[0]
        calls = {str(row.key): call for row, call in items}
        try:
            if signal := items[0].call.signal:
                self._send_signal(rows[0], signal)
            elif job_id := items[0].call.cancel:
                with suppress(JobNotFound, WrongState):  # It was discarded, or has ended.
                    self._act_on(queue, job_id, change_one, "cancel", job_id)
            else:
                self.stand_ins |= ops.run(get_queue(queue), replay, calls)
        except RedisUnavailable as error:
            self.unreachable[alias] = self.blocked[queue] = error
            self._held[error] += rows
        except QueueError as error:
            if middle := len(items) // 2:  # Nothing was added. Find which it was that it refused.
                self._send(items[:middle])
                return self._send(items[middle:])
            self._note_refusal(items[0], error)
        else:
            self._done += [row.pk for row in rows]
            self.sent[queue] += calls
        return None

    def _send_signal(self, row: OutboxEntry, signal: CheckedSignal) -> None:
        """One that no job can ever take is logged and dropped, or it would be stuck for good."""
        signal = signal._replace(idempotency_key=signal.idempotency_key or str(row.key))
        try:
            self._act_on(row.queue, signal.job_id, send_signal, signal)
        except (JobNotFound, WrongState) as error:
            extra = {"action": "signal_dropped", "queue": row.queue}
            logger.warning("The signal %r was not sent: %s", signal.name, error, extra=extra)

    def _act_on(self, queue: str, job_id: str, operation: Callable[..., Any], *args: Any) -> None:
        try:
            ops.run(get_queue(queue), operation, *args)
        except JobNotFound:
            if self._is_promised(job_id):
                raise _JobIsLate(f"This entry waits for job {job_id}.") from None
            ops.run(get_queue(queue), operation, *args)  # It may have left the outbox since.

    def _is_promised(self, job_id: str) -> bool:
        """Whether an entry that has yet to be relayed adds this job, under any queue's name."""
        rows = self._table.filter(jobs__gt=0, call__contains=as_in_call(job_id))
        return any(pk not in self._done for pk in rows.values_list("pk", flat=True))

    def _hold(self, rows: list[OutboxEntry], error: QueueError) -> None:
        is_transient = isinstance(error, RedisUnavailable | QueueFull | _JobIsLate)
        reason = storable(str(error), MAX_ERROR)
        if rows[0].jobs == 1:
            reason = reason.removeprefix("Item 0: ")
        is_news = not rows[0].error if is_transient else rows[0].error != reason
        if is_news:
            report(logging.WARNING if is_transient else logging.ERROR, rows[0].queue, error)
        # The rest say why they wait already, and a long outage must not rewrite them at each sweep.
        changed = [row.pk for row in rows if row is rows[0] or not row.error or row.retry_at]
        retry_at = None if is_transient else Now() + RETRY_REFUSED_AFTER
        self._rows(changed).update(error=reason, retry_at=retry_at)

    def _rows(self, ids: list[int]) -> QuerySet[OutboxEntry]:
        return self._table.filter(pk__in=ids)


def _plans(item: _Item) -> Iterator[dict[str, Any]]:
    return (jsontext.load_object(plan) for _, _, _, plan in item.call.entries)


def report(level: int, queue: str, error: Exception) -> None:
    extra = {"action": "outbox_held", "queue": queue}
    logger.log(level, "Jobs for %r stay in the outbox: %s", queue, error, extra=extra)
