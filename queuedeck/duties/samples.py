"""Looks at every queue's activity and stores it for the charts. It only reads Redis."""

import json
import logging
import time
from dataclasses import dataclass, field

from queuecore import Connection, ops
from queuecore.errors import RedisRefused
from queuecore.model.times import MINUTE_MS, instant_ms
from queuecore.ops.inspect.activity import Mark, observe
from queuecore.ops.inspect.glance import Glance, Survey
from queuecore.ops.inspect.status import QueueStatus, queue_statuses
from queuedeck.connections import get_connection
from queuedeck.duties import Duty, Turn
from queuedeck.duties.surveys import on_each_connection, row_name, survey
from queuedeck.models.samples import SampleMark
from queuedeck.services.charts import idle, store
from queuedeck.services.charts.points import edges_between

logger = logging.getLogger("queuedeck.charts")

BATCH = 20  # Queues per transaction.
# A first look reaches back a week. With many queues, those looks are spread over several runs.
BACKFILL_SECONDS = 4


@dataclass
class Progress:
    """What one connection's last run found, by the queues' own names."""

    glances: dict[str, Glance] = field(default_factory=dict)
    # Those that need no look until their stamp changes.
    resting: dict[str, idle.Idle] = field(default_factory=dict)


def run(turn: Turn) -> None:
    touched: set[store.Bucket] = turn.memory.setdefault("touched", set())
    outage = on_each_connection(lambda alias: _sample(turn, alias, touched))
    if touched and turn.held():
        store.sum_up(touched)
        store.prune(max(start for _, start in touched) * 1000)
        touched.clear()
    if outage:
        raise outage


def _sample(turn: Turn, alias: str, touched: set[store.Bucket]) -> None:
    found, progress = survey(turn, alias), turn.memory.setdefault(f"queues {alias}", Progress())
    unchanged = {
        name
        for name, earlier in progress.glances.items()
        if name in found.queues and found.queues[name].is_unchanged(earlier.stamp)
    }
    resting = {name: rest for name, rest in progress.resting.items() if name in unchanged}
    progress.glances, progress.resting = found.queues, resting
    touched |= _extend(alias, resting, found)

    # Those that have just changed go first, ahead of the many that a new process has yet to see.
    names = sorted(
        (name for name in found.queues if name not in resting), key=unchanged.__contains__
    )
    backfill = 0.0
    for first in range(0, len(names), BATCH):
        began = time.monotonic()
        rows = {name: row_name(alias, name) for name in names[first : first + BATCH]}
        marks = {row.queue: row for row in SampleMark.objects.filter(queue__in=rows.values())}
        if backfill > BACKFILL_SECONDS:
            rows = {name: row for name, row in rows.items() if row in marks}
        looks, rests = _look_at(get_connection(alias), rows, marks)
        if not turn.held():
            return
        if looks:
            touched |= store.record(looks)
        if len(marks) < len(rows):
            backfill += time.monotonic() - began
        resting |= {name: rest for name, rest in rests.items() if name in unchanged}


def _extend(alias: str, resting: dict[str, idle.Idle], found: Survey) -> set[store.Bucket]:
    """An idle queue is written once a minute."""
    minute = found.time // MINUTE_MS * MINUTE_MS
    due = {row_name(alias, name): name for name, rest in resting.items() if rest.time < minute}
    # One that cannot be extended gets a look again.
    rests = {row: resting.pop(name) for row, name in due.items()}
    done, touched = idle.extend(rests, found.time)
    for row in done:
        resting[due[row]] = idle.Idle(found.time, *rests[row][1:])
    return touched


def _look_at(
    connection: Connection, rows: dict[str, str], marks: dict[str, SampleMark]
) -> tuple[list[store.Look], dict[str, idle.Idle]]:
    """The looks to store, and the queues that are idle once those are stored."""
    looks, rests = [], {}
    for name, status in ops.run(connection, queue_statuses, rows).items():
        last = marks.get(rows[name])
        if last and instant_ms(status.now) <= last.time:
            continue
        earlier = Mark(**json.loads(last.mark)) if last else None
        try:
            look = _look(connection, status, rows[name], last, earlier)
        except RedisRefused as error:
            logger.warning("Queue %r cannot be sampled: %s", rows[name], error)
            continue
        backlogs = [count for _, count in look.earlier_backlogs]
        if not last or look.mark != earlier or backlogs[-2:] != [look.backlog] * 2:
            looks.append(look)
            continue
        # Within its minute, the next look covers the time between.
        if is_due := look.time // MINUTE_MS != last.time // MINUTE_MS:
            looks.append(look)
        # While an earlier backlog still counts towards its time to drain, it needs its looks.
        counts = {count for span in look.spans for count in span.counts.values()}
        if counts in ({0}, {None}) and (not look.backlog or len(set(backlogs)) == 1):
            rests[name] = idle.Idle(look.time if is_due else last.time, look.backlog, 0 in counts)
    return looks, rests


def _look(
    connection: Connection,
    status: QueueStatus,
    stored_name: str,
    last: SampleMark | None,
    earlier: Mark | None,
) -> store.Look:
    now = instant_ms(status.now)
    edges = edges_between(last.time if last else 0, now)
    totals = {"completed": status.completed_total, "failed": status.failed_total}
    spans, mark = ops.run(connection.queue(status.name), observe, edges, totals, earlier)
    backlog = status.counts["waiting"] + status.counts["prioritized"]
    backlogs = last.backlogs if last else []
    if last and backlogs and backlogs[-1][0] < last.time:  # It has been idle since.
        backlogs = [*backlogs, [last.time, backlogs[-1][1]]]
    return store.Look(stored_name, now, spans, mark, backlog, backlogs)


DUTY = Duty(run, every=10, missed="Charts are not being collected.")
