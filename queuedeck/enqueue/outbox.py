"""Transactional enqueue. A row commits with the caller's data, and is then relayed to Redis.

The process that committed relays at once, and a duty sweeps up what it could not. Both may relay
the same row, so each relay carries the row's idempotency key.
"""

import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from django import db
from django.db.models import Max, Min, Q, QuerySet, Sum
from django.db.models.functions import Now

from queuecore import Job, ops
from queuecore.errors import QueueError, RedisUnavailable
from queuecore.model import jsontext
from queuecore.model.names import check_text
from queuecore.ops.produce.adding import add_entries, forget_idempotency_key
from queuecore.ops.produce.plans import Entry
from queuecore.ops.produce.saved_calls import dump_call, load_call
from queuedeck.conf import get_config
from queuedeck.connections import get_queue, split_name
from queuedeck.models.outbox import OutboxEntry
from queuedeck.sql import is_configured

logger = logging.getLogger("queuedeck.outbox")

# Younger rows are left to the process that wrote them.
SWEEP_AFTER = timedelta(seconds=4)
RETRY_REFUSED_AFTER = timedelta(minutes=1)
# A request with many enqueues must not wait for a dead Redis once for each.
REST_SECONDS = 5
_resting_until: dict[str, float] = {}


class Backlog(NamedTuple):
    count: int  # type: ignore[assignment]
    oldest_at: datetime | None
    error: str


def databases() -> Sequence[str]:
    """Those that have an outbox: as the setting says, or else as the project's routers do."""
    if (chosen := get_config().outbox_databases) is not None:
        return chosen
    return [
        alias
        for alias in dict.fromkeys((db.DEFAULT_DB_ALIAS, db.router.db_for_write(OutboxEntry)))
        if is_configured(alias) and db.router.allow_migrate_model(alias, OutboxEntry)
    ]


def open_transaction() -> Any:
    """The first database on which this thread is in a transaction, or None."""
    for one in db.connections.all(initialized_only=True):
        if one.in_atomic_block or (one.connection is not None and not one.autocommit):
            return one
    return None


def promise(database: Any, queue: str, entries: list[Entry], idempotency_key: str | None) -> None:
    if idempotency_key is not None:
        check_text(idempotency_key, "An idempotency key")
    if database.alias not in databases():
        # It has no outbox table. A rollback still means no job.
        database.on_commit(partial(_add, queue, entries, idempotency_key))
        return
    written = time.monotonic()
    row = OutboxEntry.objects.using(database.alias).create(
        queue=queue, jobs=len(entries), call=dump_call(entries, idempotency_key)
    )
    if database.in_atomic_block:  # With autocommit off, only the sweep sees the commit.
        database.on_commit(partial(_relay_on_commit, row, written))


def sweep(carry_on: Callable[[], bool] = lambda: True) -> None:
    """Relay what has been left behind, oldest first. Raises if a Redis was out of reach."""
    unreachable: dict[str, RedisUnavailable] = {}
    for rows in _tables():
        due = rows.filter(created_at__lte=Now() - SWEEP_AFTER).exclude(retry_at__gt=Now())
        last = 0
        # Ids first, then one row at a time: a row can be large.
        while batch := list(
            due.filter(pk__gt=last).order_by("pk").values_list("pk", "queue")[:500]
        ):
            for last, queue in batch:
                if not carry_on():
                    return
                alias = split_name(queue)[0]
                if alias not in unreachable and (row := rows.filter(pk=last).first()):
                    try:
                        _relay(row)
                    except RedisUnavailable as error:
                        unreachable[alias] = error
    if unreachable:
        raise next(iter(unreachable.values()))


def sweep_all() -> None:
    """Also what is there now but too young, for a worker that will not stay for the duty."""
    if any(rows.filter(created_at__gt=Now() - SWEEP_AFTER).exists() for rows in _tables()):
        time.sleep(SWEEP_AFTER.total_seconds())
    sweep()


def backlog(may_see: Callable[[str], bool] = lambda queue: True) -> Backlog:
    """The jobs that are committed and should have reached Redis by now."""
    late = Q(created_at__lte=Now() - SWEEP_AFTER) | ~Q(error="")
    # An age, as the database's clock need not be in the zone that Django takes it to be in.
    totals = {"count": Sum("jobs"), "age": Now() - Min("created_at"), "why": Max("error")}
    queues: list[Any] = [
        queue
        for rows in _tables()
        for queue in rows.filter(late).values("queue").annotate(**totals)
        if may_see(queue["queue"])
    ]
    return Backlog(
        sum(queue["count"] for queue in queues),
        min((datetime.now(UTC) - queue["age"] for queue in queues), default=None),
        max((queue["why"] for queue in queues), default=""),
    )


def find(queue: str, job_id: str) -> Job | None:
    needle = json.dumps(jsontext.dump_text(job_id))[1:-1]
    for rows in _tables():
        for row in rows.filter(queue=queue, call__contains=needle).iterator(10):
            jobs = (job_of(split_name(queue)[1], entry) for entry in load_call(row.call).entries)
            if job := next((job for job in jobs if job.id == job_id), None):
                return job
    return None


def job_of(queue: str, entry: Entry) -> Job:
    """A job that Redis does not have yet, and that therefore has no state."""
    name, data, opts, plan = entry
    planned = jsontext.load_object(plan)
    fields = {"name": name, "data": data, "opts": opts}
    fields["priority"] = str(planned.get("priority", 0))
    return Job(queue, planned.get("id", ""), fields)


def _tables() -> list[QuerySet[OutboxEntry]]:
    return [OutboxEntry.objects.using(alias) for alias in databases()]


def _add(name: str, entries: list[Entry], key: str | None, fingerprint: str = "") -> None:
    queue = get_queue(name)
    ops.run(queue, add_entries, entries, key, fingerprint)


def _relay(row: OutboxEntry) -> bool:
    """False if the queue refused the jobs. The row then stays, with the reason."""
    stored = OutboxEntry.objects.using(row._state.db).filter(pk=row.pk)
    try:
        entries, own_key, fingerprint = load_call(row.call)
        _add(row.queue, entries, own_key or str(row.key), fingerprint)
    except RedisUnavailable as error:
        stored.update(error=str(error))
        raise
    except QueueError as error:
        if str(error) != row.error:
            _report(logging.ERROR, row, error)
        stored.update(error=str(error), retry_at=Now() + RETRY_REFUSED_AFTER)
        return False
    stored.delete()
    return True


def _relay_on_commit(row: OutboxEntry, written: float) -> None:
    """Never raises: the caller's transaction has committed, and so have the jobs."""
    alias = split_name(row.queue)[0]
    if time.monotonic() < _resting_until.get(alias, 0):
        return
    try:
        # If no sweep can have seen the row, nothing will send its key again.
        if _relay(row) and time.monotonic() - written < SWEEP_AFTER.total_seconds() / 2:
            with suppress(QueueError):
                ops.run(get_queue(row.queue), forget_idempotency_key, str(row.key))
    except (RedisUnavailable, db.Error) as error:
        _resting_until[alias] = time.monotonic() + REST_SECONDS
        _report(logging.WARNING, row, error)


def _report(level: int, row: OutboxEntry, error: Exception) -> None:
    extra = {"action": "outbox_held", "queue": row.queue}
    logger.log(level, "Jobs for %r stay in the outbox: %s", row.queue, error, extra=extra)
