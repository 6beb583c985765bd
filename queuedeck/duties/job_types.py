"""Counts every queue's attempts by job name. It only reads Redis."""

import json
import logging
import time
from typing import NamedTuple

from queuecore import Queue, ops
from queuecore.errors import RedisRefused
from queuecore.model.times import local_ms
from queuecore.ops.inspect.attempts import Position, read_attempts, read_streams
from queuecore.ops.inspect.glance import Glance
from queuedeck.connections import all_connections
from queuedeck.duties import Duty, Turn
from queuedeck.duties.surveys import on_each_connection, row_name, survey
from queuedeck.models.job_types import AttemptMark
from queuedeck.services.charts.points import PERIODS
from queuedeck.services.job_types import store

logger = logging.getLogger("queuedeck.charts")

# Duties run in workers too. Past a little CPU time, only queues that are overdue are counted: one
# later look costs far less than several. The most overdue go first.
USUAL_CPU_SECONDS, MAX_SECONDS, OVERDUE_MS = 0.1, 3, 30_000
# A look costs by its names, so a queue with more than this is overdue later in proportion. The
# longest wait is well within the five minutes that reports are kept and that alerts look back.
USUAL_NAMES, MAX_OVERDUE_MS = 50, 120_000
# The periods of idle queues move on in the same way, those that are furthest behind first.
MOVING_CPU_SECONDS, MOVING_BATCH = 0.05, 25
WEEK = PERIODS["week"]


class Look(NamedTuple):
    queue: Queue
    mark: AttemptMark
    position: Position


def run(turn: Turn) -> None:
    now_ms = local_ms()
    looks: list[Look] = []
    known: set[str] = set()

    def plan(alias: str) -> None:
        glances = survey(turn, alias).queues
        known.update(row_name(alias, name) for name in glances)
        looks.extend(_looks(alias, glances, turn))

    outage = on_each_connection(plan)

    deadline, enough = time.monotonic() + MAX_SECONDS, time.thread_time() + USUAL_CPU_SECONDS
    due: dict[str, int] = turn.memory.setdefault("due", {})

    def due_ms(look: Look) -> int:
        return due.get(look.mark.queue, look.mark.time + OVERDUE_MS)

    for look in sorted(looks, key=due_ms):
        may_wait = due_ms(look) > now_ms and time.thread_time() > enough
        if may_wait or not turn.held() or time.monotonic() > deadline:
            break
        wait_ms = OVERDUE_MS * max(_count(look), USUAL_NAMES) // USUAL_NAMES
        due[look.mark.queue] = now_ms + min(wait_ms, MAX_OVERDUE_MS)

    turn.memory["due"] = {name: due[name] for name in due.keys() & known}
    _move_on(known - {look.mark.queue for look in looks}, now_ms, turn)
    if outage:
        raise outage
    old = AttemptMark.objects.filter(time__lt=WEEK.starts(now_ms).start * 1000)
    store.forget([name for name in old.values_list("queue", flat=True) if name not in known])


def _looks(alias: str, glances: dict[str, Glance], turn: Turn) -> list[Look]:
    """For the queues that have something to count."""
    # The stamp that each queue had when it was last found to have nothing.
    stamps: dict[str, str | None] = {
        name: stamp
        for name, stamp in turn.memory.get(f"stamps {alias}", {}).items()
        if name in glances and glances[name].is_unchanged(stamp)
    }
    turn.memory[f"stamps {alias}"] = stamps
    rows = {name: row_name(alias, name) for name in glances if name not in stamps}
    stored = AttemptMark.objects.filter(queue__in=rows.values()).defer("totals")
    marks, connection, looks = {mark.queue: mark for mark in stored}, all_connections()[alias], []
    for name, streams in ops.run(connection, read_streams, rows).items():
        mark = marks.get(rows[name]) or AttemptMark(queue=rows[name])
        position = Position(**json.loads(mark.position))
        if position.is_behind(streams):
            looks.append(Look(connection.queue(name), mark, position))
        else:
            stamps[name] = glances[name].stamp
    return looks


def _move_on(idle: set[str], now_ms: int, turn: Turn) -> None:
    enough = time.thread_time() + MOVING_CPU_SECONDS
    queues = [queue for queue in store.outdated(now_ms) if queue in idle]
    for first in range(0, len(queues), MOVING_BATCH):
        if not turn.held() or (first and time.thread_time() > enough):
            break
        store.move_on(queues[first : first + MOVING_BATCH], now_ms)


def _count(look: Look) -> int:
    """Returns how many names it found."""
    try:
        found, position = ops.run(look.queue, read_attempts, look.position)
    except RedisRefused as error:
        logger.warning("The attempts of queue %r cannot be counted: %s", look.mark.queue, error)
        return 0
    store.record(look.mark, found, position, local_ms())
    return len(set().union(*found.values()))


DUTY = Duty(run, every=5, missed="Job types are not being counted.")
