"""Samples the size of each queue's jobs, and notes how full each Redis is. It only reads Redis."""

import logging
import time

from queuecore import Connection, ops
from queuecore.errors import RedisRefused, RedisUnavailable
from queuecore.ops.inspect.memory import sample_memory
from queuecore.ops.inspect.server import server_info
from queuecore.ops.inspect.status import queue_statuses
from queuedeck.connections import all_connections, join_name
from queuedeck.duties import Duty, Turn
from queuedeck.models.memory import QueueMemory, RedisMemory
from queuedeck.services import known_queues
from queuedeck.sql import storable, upsert

logger = logging.getLogger("queuedeck.charts")

HISTORY_SECONDS = 3600
RESAMPLE_MS = 300_000
FORGET_MS = 86_400_000
WORK_SECONDS = 2


def run(turn: Turn) -> None:
    outage = None
    for alias, connection in all_connections().items():
        try:
            _note_use(alias, connection)
            _sample_queues(alias, connection, turn)
        except RedisUnavailable as error:
            outage = error  # The other connections are still sampled.
    if outage:
        raise outage
    QueueMemory.objects.filter(time__lt=time.time() * 1000 - FORGET_MS).delete()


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
    now_ms, deadline = round(time.time() * 1000), time.monotonic() + WORK_SECONDS
    stored = {row.queue: row for row in QueueMemory.objects.all()}
    due = []
    for name, status in ops.run(
        connection, queue_statuses, known_queues.queue_names(alias)
    ).items():
        row_name = storable(join_name(alias, name))
        row = stored.get(row_name) or QueueMemory(queue=row_name, time=0, states={})
        counts = {state: count for state, count in status.counts.items() if count}
        # Pages multiply by the present counts, so only a new mix of jobs needs a new sample.
        has_grown = any(n > 2 * row.states.get(state, [0])[0] for state, n in counts.items())
        if has_grown or now_ms - row.time > RESAMPLE_MS:
            due.append((name, counts, row))

    rows = []
    for name, counts, row in sorted(due, key=lambda item: item[2].time):
        if not turn.held() or time.monotonic() > deadline:
            break
        try:
            sample = ops.run(connection.queue(name), sample_memory, counts)
        except RedisRefused as error:
            if not turn.memory.get(row.queue):
                logger.warning("The memory of queue %r cannot be sampled: %s", row.queue, error)
            turn.memory[row.queue] = True
            continue
        states = row.states | {state: [counts[state], n] for state, n in sample.job_bytes.items()}
        rows.append(
            QueueMemory(queue=row.queue, time=now_ms, states=states, other_bytes=sample.other_bytes)
        )
    upsert(QueueMemory, rows, ["queue"], ["time", "states", "other_bytes"])


DUTY = Duty(run, every=20, missed="Redis's memory is not being sampled.")
