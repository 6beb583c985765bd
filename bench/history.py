"""Writes a week of figures into a site's database. It runs in `queuedeck shell`."""

import time
from random import Random

from queuecore.model.attempt_stats import AttemptStats
from queuecore.ops.inspect.attempts import Position
from queuedeck.models.job_types import AttemptBucket, AttemptMark, AttemptWindow
from queuedeck.models.samples import Sample
from queuedeck.services.charts.points import OVERALL, PERIODS
from queuedeck.services.job_types import store
from queuedeck.services.job_types.window import StoredStats

TEMPLATE = "template"


def stats(random):
    made = AttemptStats(random.randint(20, 400), random.randint(0, 3), random.randint(0, 9))
    typical = random.randint(5, 5000)
    for _ in range(20):
        made.time(*(round(typical * random.lognormvariate(0, 0.6)) for _ in "wr"), made.total // 20)
    return made


def fill(queue_count, name_count):
    queues = [f"queue-{number:03}" for number in range(queue_count)]
    random, now = Random(1), round(time.time() * 1000)
    names = [f"shop.tasks.task_{number}" for number in range(name_count)]
    pool = [stats(random) for _ in range(1000)]
    starts = {start for period in PERIODS.values() for start in period.starts(now)}
    found = {start: {name: random.choice(pool) for name in names} for start in starts}
    store.record(AttemptMark(queue=TEMPLATE), found, Position(), now)
    windows, buckets = (
        list(model.objects.filter(queue=TEMPLATE).values())
        for model in (AttemptWindow, AttemptBucket)
    )
    store.forget([TEMPLATE])

    small = [{**row, "stats": few_names(row["stats"])} for row in buckets]
    hist = str(pool[0].runs)
    for queue in queues:
        for model, rows in (
            (AttemptWindow, windows),
            (AttemptBucket, small if queue != queues[0] else buckets),
        ):
            copies = [model(**{**row, "id": None, "queue": queue}) for row in rows]
            model.objects.filter(queue=queue).delete()
            model.objects.bulk_create(copies, ignore_conflicts=True)
    AttemptMark.objects.update(since=min(starts))
    for queue in (OVERALL, *queues):
        samples = (
            Sample(
                queue=queue,
                step=period.step,
                start=start,
                completed=100,
                failed=1,
                backlog=10,
                completed_ms=period.step * 1000,
                failed_ms=period.step * 1000,
                waits=hist,
                runs=hist,
            )
            for period in PERIODS.values()
            for start in period.starts(now)
        )
        Sample.objects.bulk_create(samples, ignore_conflicts=True)


def few_names(text):
    stored = StoredStats(text)
    stored.rows = dict(list(stored.rows.items())[:2])
    return str(stored)
