"""Transactional enqueue. A row commits with the caller's data, and is then relayed to Redis.

The process that committed relays at once, and a duty sweeps up what it could not. Both may relay
the same row, so each relay carries the row's idempotency key.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from django import db
from django.db.models import Max, Min, Q, QuerySet, Sum
from django.db.models.functions import Length, Now

from queuecore import Job, ops
from queuecore.model import jsontext
from queuecore.model.names import check_text
from queuecore.model.workflow import CheckedSignal
from queuecore.ops.produce.adding import add_entries
from queuecore.ops.produce.plans import Entry
from queuecore.ops.produce.saved_calls import (
    dump_call,
    dump_signal,
)
from queuecore.ops.workflows.signals import send_signal
from queuedeck.connections import get_queue, split_name
from queuedeck.enqueue import databases
from queuedeck.enqueue.databases import open_transaction as open_transaction
from queuedeck.enqueue.joint_commit import JointCommit, held_fields
from queuedeck.enqueue.relay import MAX_ROWS, Relay, report
from queuedeck.models.outbox import OutboxEntry

# Younger rows are left to the process that wrote them.
SWEEP_AFTER = timedelta(seconds=4)
MAX_LOADED = 8 << 20  # Characters of rows that a sweep holds at a time.
# A request with many commits must not wait for a dead Redis once for each.
REST_SECONDS = 5
_resting_until: dict[str, float] = {}


class Backlog(NamedTuple):
    count: int  # type: ignore[assignment]
    oldest_at: datetime | None
    error: str


class _CommitCallback:
    """A row's callback for the commit. The first to be called relays the rows of all."""

    def __init__(self, database: Any, row: OutboxEntry, jobs: Sequence[Job], at: float) -> None:
        self.row, self.jobs, self.written = row, jobs, at
        self._unsent = _unsent.setdefault(database, WeakKeyDictionary())
        self._unsent[self] = None

    def __call__(self) -> None:
        if self in self._unsent:
            callbacks = list(self._unsent)
            self._unsent.clear()
            _relay_commit(callbacks)


# By connection. Weak, since Django tells of a rollback only by dropping the callbacks.
_unsent: WeakKeyDictionary[Any, WeakKeyDictionary[_CommitCallback, None]] = WeakKeyDictionary()


def add_on_commit(
    database: Any, queue: str, entries: list[Entry], idempotency_key: str | None
) -> list[Job]:
    """The jobs that the commit will add. One that is deduplicated then takes the other's id."""
    if idempotency_key is not None:
        check_text(idempotency_key, "An idempotency key")
    jobs = [job_of(split_name(queue)[1], entry) for entry in entries]
    if databases.prepare(database):
        write(database, queue, dump_call(entries, idempotency_key), jobs)
    else:  # The settings give it no outbox. A rollback still means no job.
        _on_commit(database, partial(_add_now, queue, entries, idempotency_key, jobs))
    return jobs


def signal_on_commit(database: Any, queue: str, signal: CheckedSignal) -> None:
    if databases.prepare(database):
        write(database, queue, dump_signal(signal))
    else:
        _on_commit(database, lambda: ops.run(get_queue(queue), send_signal, signal))


def write(database: Any, queue: str, call: str, jobs: Sequence[Job] = ()) -> None:
    written = time.monotonic()
    others = databases.other_transactions(database)
    row = OutboxEntry.objects.using(database.alias).create(
        queue=queue, jobs=len(jobs), call=call, **(held_fields(others) if others else {})
    )
    if others:
        row.retry_at, row.error = None, ""  # As it is by the time that it is relayed.
        JointCommit(database, others, row, partial(_CommitCallback, database, row, jobs, written))
    elif database.in_atomic_block:  # With autocommit off, only the sweep sees the commit.
        database.on_commit(_CommitCallback(database, row, jobs, written))


def _on_commit(database: Any, send: Callable[[], None]) -> None:
    if others := databases.other_transactions(database):
        JointCommit(database, others, None, lambda: send)
    else:
        database.on_commit(send)


def sweep(carry_on: Callable[[], bool] = lambda: True) -> None:
    """Relay what has been left behind, oldest first. Raises if a server was out of reach."""
    problems: list[Exception] = []
    for rows in tables():
        due = rows.filter(created_at__lte=Now() - SWEEP_AFTER).exclude(retry_at__gt=Now())
        try:
            problems += relay_rows(due, carry_on).unreachable.values()
        except db.Error as error:
            problems.append(error)
    if problems:
        raise problems[0]


def relay_rows(rows: QuerySet[OutboxEntry], carry_on: Callable[[], bool] = lambda: True) -> Relay:
    relay, last = Relay(rows.db), 0
    while carry_on():
        blocked = list(relay.blocked)[:MAX_ROWS]
        rest = rows.filter(pk__gt=last).exclude(queue__in=blocked, jobs__gt=0)
        if not (ids := list(_first_ids(rest))):
            break
        relay.send(OutboxEntry.objects.using(rows.db).filter(pk__in=ids).order_by("pk"))
        last = ids[-1]
    return relay


def sweep_all() -> None:
    """Also what is there now but too young, for a worker that will not stay for the duty."""
    if any(rows.filter(created_at__gt=Now() - SWEEP_AFTER).exists() for rows in tables()):
        time.sleep(SWEEP_AFTER.total_seconds())
    sweep()


def late() -> list[QuerySet[OutboxEntry]]:
    """Of each database, the entries that are committed and should have reached Redis by now."""
    is_late = Q(created_at__lte=Now() - SWEEP_AFTER) | ~Q(error="")
    return [rows.filter(is_late) for rows in tables()]


def backlogs() -> dict[str, Backlog]:
    """The jobs of the late entries, by queue."""
    # An age, as the database's clock need not be in the zone that Django takes it to be in.
    totals = {"count": Sum("jobs"), "age": Now() - Min("created_at"), "why": Max("error")}
    found: dict[str, list[Backlog]] = defaultdict(list)
    for rows in late():
        for queue, count, age, why in rows.values_list("queue").annotate(**totals):
            found[queue].append(Backlog(count, datetime.now(UTC) - age, why))
    return {queue: _total(parts) for queue, parts in found.items()}


def backlog(may_see: Callable[[str], bool] = lambda queue: True) -> Backlog:
    return _total([one for queue, one in backlogs().items() if may_see(queue)])


def _total(parts: list[Backlog]) -> Backlog:
    return Backlog(
        sum(one.count for one in parts),
        min((one.oldest_at for one in parts if one.oldest_at), default=None),
        max((one.error for one in parts), default=""),
    )


def job_of(queue: str, entry: Entry) -> Job:
    """A job that Redis does not have yet, and that therefore has no state."""
    name, data, opts, plan = entry
    planned = jsontext.load_object(plan)
    fields = {"name": name, "data": data, "opts": opts}
    fields["priority"] = str(planned.get("priority", 0))
    return Job(queue, planned.get("id", ""), fields)


def tables() -> list[QuerySet[OutboxEntry]]:
    return [OutboxEntry.objects.using(alias) for alias in databases.swept()]


def _first_ids(rows: QuerySet[OutboxEntry]) -> Iterator[int]:
    room = MAX_LOADED
    for pk, size in rows.order_by("pk").values_list("pk", Length("call"))[:MAX_ROWS]:
        yield pk
        if (room := room - size) <= 0:
            break


def _add_now(queue: str, entries: list[Entry], key: str | None, promised: list[Job]) -> None:
    added = ops.run(get_queue(queue), add_entries, entries, key)
    for job, actual in zip(promised, added, strict=True):
        job.id = actual.id


def _relay_commit(callbacks: list[_CommitCallback]) -> None:
    """Never raises: the caller's transaction has committed, and so have the jobs."""
    first, now = callbacks[0], time.monotonic()
    rows = [p.row for p in callbacks if now >= _resting_until.get(split_name(p.row.queue)[0], 0)]
    relay = Relay(str(first.row._state.db))
    may_have_changed = any(not row.jobs for row in rows)  # A cancel marks its job's row.
    try:
        for start in range(0, len(rows), MAX_ROWS):
            part = rows[start : start + MAX_ROWS]
            relay.send(part if len(callbacks) == 1 else _committed(part, may_have_changed))
    except db.Error as error:
        report(logging.WARNING, first.row.queue, error)
    else:
        # If no sweep can have seen the rows, nothing will send their keys again.
        if time.monotonic() - first.written < SWEEP_AFTER.total_seconds() / 2:
            relay.forget_keys()
    _resting_until.update(dict.fromkeys(relay.unreachable, time.monotonic() + REST_SECONDS))
    for job in (job for one in callbacks for job in one.jobs) if relay.stand_ins else ():
        job.id = relay.stand_ins.get(job.id, job.id)


def _committed(rows: list[OutboxEntry], read_again: bool) -> list[OutboxEntry]:
    """A rolled-back row's callback can outlive it, and its id can be used again."""
    stored = OutboxEntry.objects.using(rows[0]._state.db).filter(pk__in=[row.pk for row in rows])
    if read_again:
        ours = {row.key for row in rows}
        return [row for row in stored.order_by("pk") if row.key in ours]
    keys = set(stored.values_list("key", flat=True))
    return [row for row in rows if row.key in keys]
