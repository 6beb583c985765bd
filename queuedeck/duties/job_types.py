"""Counts every queue's attempts by job name. It only reads Redis."""

import json
import logging
import time
from collections.abc import Iterator
from typing import NamedTuple

from queuecore import Queue, ops
from queuecore.errors import RedisRefused, RedisUnavailable
from queuecore.ops.inspect.attempts import Position, Streams, read_attempts, read_streams
from queuedeck.connections import all_connections, join_name
from queuedeck.duties import Duty, Turn
from queuedeck.models.job_types import AttemptMark, AttemptWindow
from queuedeck.services import known_queues
from queuedeck.services.charts.points import PERIODS
from queuedeck.services.job_types import store
from queuedeck.sql import storable

logger = logging.getLogger("queuedeck.charts")

# Duties run in workers too. Past a little CPU time, only queues that are overdue are counted: one
# later look costs far less than several. Those that have waited longest go first.
USUAL_CPU_SECONDS, MAX_SECONDS, OVERDUE_MS = 0.1, 3, 30_000
WEEK = PERIODS["week"]


class Look(NamedTuple):
    queue: Queue
    mark: AttemptMark
    position: Position
    streams: Streams


def run(turn: Turn) -> None:
    now_ms = round(time.time() * 1000)
    marks = {mark.queue: mark for mark in AttemptMark.objects.defer("totals")}
    looks: list[Look] = []
    outage = None
    for alias in all_connections():
        try:
            looks += _looks(alias, marks)
        except RedisUnavailable as error:
            outage = error  # The other connections are still counted.

    starts = {period.step: period.starts(now_ms).start for period in PERIODS.values()}
    windows = AttemptWindow.objects.values_list("queue", "step", "start")
    outdated = {queue for queue, step, start in windows if start < starts[step]}
    deadline, enough = time.monotonic() + MAX_SECONDS, time.thread_time() + USUAL_CPU_SECONDS
    for look in sorted(looks, key=lambda look: look.mark.time):
        may_wait = look.mark.time > now_ms - OVERDUE_MS and time.thread_time() > enough
        if may_wait or not turn.held() or time.monotonic() > deadline:
            break
        if look.position.is_behind(look.streams) or look.mark.queue in outdated:
            _count(look)
    if outage:
        raise outage
    gone = marks.keys() - {look.mark.queue for look in looks}
    store.forget([name for name in gone if marks[name].time < starts[WEEK.step] * 1000])


def _looks(alias: str, marks: dict[str, AttemptMark]) -> Iterator[Look]:
    connection, names = all_connections()[alias], known_queues.queue_names(alias)
    for name, streams in ops.run(connection, read_streams, names).items():
        row_name = storable(join_name(alias, name))
        mark = marks.get(row_name) or AttemptMark(queue=row_name)
        yield Look(connection.queue(name), mark, Position(**json.loads(mark.position)), streams)


def _count(look: Look) -> None:
    try:
        found, position = ops.run(look.queue, read_attempts, look.position)
    except RedisRefused as error:
        logger.warning("The attempts of queue %r cannot be counted: %s", look.mark.queue, error)
    else:
        store.record(look.mark, found, position, round(time.time() * 1000))


DUTY = Duty(run, every=5, missed="Job types are not being counted.")
