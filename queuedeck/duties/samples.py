"""Looks at every queue's activity and stores it for the charts. It only reads Redis."""

import json
import logging
import time

from queuecore import Connection, ops
from queuecore.errors import RedisRefused, RedisUnavailable
from queuecore.model.times import instant_ms
from queuecore.ops.inspect.activity import Mark, observe
from queuecore.ops.inspect.status import QueueStatus, queue_statuses
from queuedeck.connections import all_connections, join_name
from queuedeck.duties import Duty, Turn
from queuedeck.models.samples import SampleMark
from queuedeck.services import known_queues
from queuedeck.services.charts import store
from queuedeck.services.charts.points import MINUTE_MS, PERIODS
from queuedeck.sql import storable

logger = logging.getLogger("queuedeck.charts")

BATCH = 20  # Queues per transaction.
# A first look reaches back a week. With many queues, those looks are spread over several runs.
BACKFILL_SECONDS = 4


def run(turn: Turn) -> None:
    deadline = time.monotonic() + BACKFILL_SECONDS
    marks = {row.queue: row for row in SampleMark.objects.all()}
    touched: set[store.Bucket] = set()
    outage = None
    for alias, connection in all_connections().items():
        try:
            names = known_queues.queue_names(alias)
            for first in range(0, len(names), BATCH):
                batch = [
                    name
                    for name in names[first : first + BATCH]
                    if _row_name(alias, name) in marks or time.monotonic() < deadline
                ]
                looks = _look_at(alias, connection, batch, marks)
                if not turn.held():
                    return
                if looks:
                    touched |= store.record(looks)
        except RedisUnavailable as error:
            outage = error  # The other connections still get their samples.
    if touched:
        store.sum_up(touched)
        store.prune(max(start for _, start in touched) * 1000)
    if outage:
        raise outage


def _row_name(alias: str, name: str) -> str:
    return storable(join_name(alias, name))


def _look_at(
    alias: str, connection: Connection, names: list[str], marks: dict[str, SampleMark]
) -> list[store.Look]:
    looks = []
    for name, status in ops.run(connection, queue_statuses, names).items():
        row_name = _row_name(alias, name)
        try:
            if look := _look(connection, status, row_name, marks.get(row_name)):
                looks.append(look)
        except RedisRefused as error:
            logger.warning("Queue %r cannot be sampled: %s", row_name, error)
    return looks


def _look(
    connection: Connection, status: QueueStatus, row_name: str, last: SampleMark | None
) -> store.Look | None:
    now = instant_ms(status.now)
    if last and now <= last.time:
        return None
    starts = sorted({start * 1000 for period in PERIODS.values() for start in period.starts(now)})
    since = max(last.time, starts[0]) if last else starts[0]
    edges = [since, *(start for start in starts if since < start < now), now]
    totals = {"completed": status.completed_total, "failed": status.failed_total}
    earlier = Mark(**json.loads(last.mark)) if last else None
    spans, mark = ops.run(connection.queue(status.name), observe, edges, totals, earlier)
    backlog = status.counts["waiting"] + status.counts["prioritized"]
    # An idle queue is written once a minute. Its next look then covers the time between.
    backlogs = last.backlogs if last else []
    is_idle = mark == earlier and [count for _, count in backlogs[-2:]] == [backlog, backlog]
    if is_idle and now // MINUTE_MS == since // MINUTE_MS:
        return None
    return store.Look(row_name, now, spans, mark, backlog, backlogs)


DUTY = Duty(run, every=10, missed="Charts are not being collected.")
