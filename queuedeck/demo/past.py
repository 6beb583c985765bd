"""Makes up a past for the demo: times for its first jobs, and a week of charts."""

import time
from datetime import timedelta
from random import Random

from django.utils import timezone

from queuecore import Connection, ops
from queuecore.model.histogram import Histogram
from queuecore.ops.inspect.activity import observe
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.status import queue_statuses
from queuecore.ops.manage.backdating import Times, backdate
from queuedeck.demo.traffic import STREAMS, Stream, busyness
from queuedeck.models import AuditEntry
from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.charts import store
from queuedeck.services.charts.points import PERIODS, add_up

FAILURES_REACH_MS = 5 * 3_600_000
# For how long each of these queues has stood still.
STOPPED_SECONDS = {"search-index": 40 * 60, "exports": 25 * 60}


def backdate_jobs(connection: Connection, random: Random) -> None:
    for name, stream in STREAMS.items():
        queue = connection.queue(name)
        for state in ("completed", "failed"):
            ids = sorted(ops.run(queue, list_ids, state).items, key=int, reverse=True)
            gap = 60_000 / stream.per_minute
            if state == "failed":
                gap = FAILURES_REACH_MS / (len(ids) + 1)
            finished = int((time.time() - STOPPED_SECONDS.get(name, 0)) * 1000)
            times = []
            for job_id in ids:
                finished -= round(random.expovariate(1 / gap))
                started = finished - run_ms(stream, random)
                times.append(Times(job_id, started - wait_ms(random), started, finished))
            ops.run(queue, backdate, state, times)


def backdate_pause() -> None:
    paused = timezone.now() - timedelta(seconds=STOPPED_SECONDS["search-index"])
    latest = AuditEntry.objects.filter(action="pause_queue").latest("pk")
    AuditEntry.objects.filter(pk=latest.pk).update(at=paused)


def fill_charts(connection: Connection, random: Random) -> None:
    Sample.objects.all().delete()
    SampleMark.objects.all().delete()
    statuses = ops.run(connection, queue_statuses, list(STREAMS))
    looks = []
    for name, status in statuses.items():
        # Sampling starts here, or the jobs that were just run in a burst would show as a spike.
        now = int(status.now.timestamp() * 1000)
        totals = {"completed": status.completed_total, "failed": status.failed_total}
        _, mark = ops.run(connection.queue(name), observe, [now - 1, now], totals, None)
        ready = status.counts["waiting"] + status.counts["prioritized"]
        looks.append(store.Look(name, now, [], mark, ready, []))
    sampled = {look.queue: look.time for look in looks}
    rows = []
    for period in PERIODS.values():
        for start in period.starts(looks[0].time):
            bucket = [_sample(look, period.step, start, random) for look in looks]
            rows += [*bucket, add_up(bucket, sampled)]
    Sample.objects.bulk_create(rows)
    store.record(looks)


def _sample(look: store.Look, step: int, start: int, random: Random) -> Sample:
    stream, now = STREAMS[look.queue], look.time / 1000
    end = min(start + step, now)
    stopped_at = now - STOPPED_SECONDS.get(look.queue, 0)
    seconds = max(min(end, stopped_at) - start, 0)
    # Long buckets average out the quick swings.
    load = sum(busyness(start + step * part / 16) for part in range(16)) / 16
    jobs = stream.per_minute / 60 * seconds * load * random.gauss(1, 0.06)
    failing = 0 if look.queue in ("reports", *STOPPED_SECONDS) else random.uniform(0.04, 0.11)
    backlog = random.randint(0, round(stream.per_minute / 30))
    if end > stopped_at:
        backlog = round(look.backlog * (end - stopped_at) / (now - stopped_at))
    waits, runs = Histogram(), Histogram()
    if round(jobs):
        measured = range(min(round(jobs), 24))
        weight = max(round(jobs / len(measured)), 1)
        waits.add([wait_ms(random) for _ in measured], weight)
        runs.add([run_ms(stream, random) for _ in measured], weight)
    known_ms = round((end - start) * 1000)
    return Sample(
        queue=look.queue,
        step=step,
        start=start,
        completed=round(jobs * (1 - failing)),
        completed_ms=known_ms,
        failed=round(jobs * failing),
        failed_ms=known_ms,
        backlog=backlog,
        waits=str(waits),
        runs=str(runs),
    )


def wait_ms(random: Random) -> int:
    return round(4 * random.lognormvariate(0, 0.6))


def run_ms(stream: Stream, random: Random) -> int:
    return round(1000 * stream.seconds * random.lognormvariate(0, 0.5))
