"""Samples the size of each queue's jobs, and notes how full each Redis is. It only reads Redis."""

import logging
import time

from queuecore import Connection, ops
from queuecore.errors import RedisRefused
from queuecore.model.times import local_ms
from queuecore.ops.inspect.memory import sample_memory
from queuecore.ops.inspect.server import server_info
from queuecore.ops.inspect.status import queue_statuses
from queuedeck.connections import get_connection
from queuedeck.duties import Duty, Turn
from queuedeck.duties.surveys import on_each_connection, row_name, survey
from queuedeck.models.memory import QueueMemory, RedisMemory
from queuedeck.sql import storable, upsert

logger = logging.getLogger("queuedeck.charts")

HISTORY_SECONDS = 3600
RESAMPLE_MS, RESAMPLE_UNCHANGED_MS = 300_000, 21_600_000
FORGET_MS = 86_400_000
WORK_SECONDS = 2


def run(turn: Turn) -> None:
    def sample(alias: str) -> None:
        _note_use(alias, get_connection(alias))
        _sample_queues(alias, get_connection(alias), turn)

    if outage := on_each_connection(sample):
        raise outage
    QueueMemory.objects.filter(time__lt=local_ms() - FORGET_MS).delete()


def _note_use(alias: str, connection: Connection) -> None:
    now, used = round(time.time()), ops.run(connection, server_info).used_memory
    if used is not None:
        stored = RedisMemory.objects.filter(alias=storable(alias)).first()
        history = (
            [old for old in stored.history if 0 < now - old[0] < HISTORY_SECONDS] if stored else []
        )
        row = RedisMemory(alias=storable(alias), history=[*history, [now, used]])
        upsert(RedisMemory, [row], ["alias"], ["history"])


def _sample_queues(alias: str, connection: Connection, turn: Turn) -> None:
    now_ms, deadline = local_ms(), time.monotonic() + WORK_SECONDS
    glances = survey(turn, alias).queues
    # Each queue's stamp at the last check, and until when that check holds if it stays so.
    checks: dict[str, tuple[str | None, int]] = {
        name: (stamp, until)
        for name, (stamp, until) in turn.memory.get(f"checks {alias}", {}).items()
        if until > now_ms and name in glances and glances[name].is_unchanged(stamp)
    }
    turn.memory[f"checks {alias}"] = checks
    names = [name for name in glances if name not in checks]
    unchecked = QueueMemory.objects.filter(queue__in=[row_name(alias, n) for n in names])
    stored = {row.queue: row for row in unchecked}
    due = []
    for name, status in ops.run(connection, queue_statuses, names).items():
        row = stored.get(key := row_name(alias, name)) or QueueMemory(queue=key, time=0, states={})
        counts = {state: count for state, count in status.counts.items() if count}
        # Pages multiply by the present counts, so only a new mix of jobs needs a new sample.
        has_grown = any(n > 2 * row.states.get(state, [0])[0] for state, n in counts.items())
        if has_grown or now_ms - row.time > RESAMPLE_MS:
            due.append((name, counts, row))
        else:
            checks[name] = glances[name].stamp, row.time + RESAMPLE_MS

    rows = {}
    for name, counts, row in sorted(due, key=lambda item: item[2].time):
        if not turn.held() or time.monotonic() > deadline:
            break
        try:
            sample = ops.run(connection.queue(name), sample_memory, counts)
        except RedisRefused as error:
            if not turn.memory.get(row.queue):
                logger.warning("The memory of queue %r cannot be sampled: %s", row.queue, error)
            turn.memory[row.queue] = True
            checks[name] = glances[name].stamp, now_ms + RESAMPLE_MS
            continue
        states = row.states | {state: [counts[state], n] for state, n in sample.job_bytes.items()}
        rows[name] = QueueMemory(
            queue=row.queue, time=now_ms, states=states, other_bytes=sample.other_bytes
        )
    upsert(QueueMemory, rows.values(), ["queue"], ["time", "states", "other_bytes"])
    checks |= {name: (glances[name].stamp, now_ms + RESAMPLE_UNCHANGED_MS) for name in rows}


DUTY = Duty(run, every=20, missed="Redis's memory is not being sampled.")
