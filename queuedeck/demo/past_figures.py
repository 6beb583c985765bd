"""Makes up a past for the demo's job types and for its use of memory."""

import time
from collections import Counter
from random import Random

from queuecore import Connection, ops
from queuecore.model.attempt_stats import AttemptStats, ByName
from queuecore.ops.inspect.attempts import Position, read_attempts
from queuecore.ops.inspect.server import server_info
from queuedeck.demo.past import STOPPED_SECONDS, run_ms, wait_ms
from queuedeck.demo.traffic import STREAMS, Stream, busyness
from queuedeck.models.job_types import AttemptMark
from queuedeck.models.memory import RedisMemory
from queuedeck.services.charts.points import PERIODS
from queuedeck.services.job_types import store
from queuedeck.sql import upsert

# For each job, as the handlers have it: how often it fails for good, and its retries.
FAILURE_RATES = {"emails": (0.1, 0.25), "webhooks": (0.08, 0.36), "payments": (0.06, 0.1)}
FAILURE_RATES |= {"media": (0.04, 0)}
GROWTH_PER_SECOND = 1000  # Bytes.


def fill_job_types(connection: Connection, random: Random) -> None:
    store.forget(list(STREAMS))
    now = time.time()
    starts = sorted({start for span in PERIODS.values() for start in span.starts(int(now * 1000))})
    for queue, stream in STREAMS.items():
        names = Counter(stream.make(random)["name"] for _ in range(200))
        stopped_at = now - STOPPED_SECONDS.get(queue, 0)
        found = {}
        for start, end in zip(starts, [*starts[1:], now], strict=True):
            minutes = max(min(end, stopped_at) - start, 0) / 60
            jobs = stream.per_minute * minutes * busyness((start + end) / 2)
            shares = {name: jobs * count / names.total() for name, count in names.items()}
            if stats := _bucket(queue, stream, shares, random):
                found[start] = stats
        # Counting starts here, or the jobs that were just run in a burst would show as a spike.
        _, position = ops.run(connection.queue(queue), read_attempts, Position())
        store.record(AttemptMark(queue=queue), found, position, int(now * 1000))


def _bucket(queue: str, stream: Stream, shares: dict[str, float], random: Random) -> ByName:
    failing, retrying = FAILURE_RATES.get(queue, (0, 0))
    found = {}
    for name, jobs in shares.items():
        counts = (jobs * part * random.gauss(1, 0.1) for part in (1 - failing, failing, retrying))
        stats = AttemptStats(*(int(count + random.random()) for count in counts))  # type: ignore[arg-type]
        timed = min(stats.total, 12)
        for _ in range(timed):
            stats.time(wait_ms(random), run_ms(stream, random), stats.total // timed)
        if timed:
            found[name] = stats
    return found


def fill_memory(connection: Connection) -> None:
    now, used = round(time.time()), ops.run(connection, server_info).used_memory or 0
    history = [[now - ago, used - GROWTH_PER_SECOND * ago] for ago in range(3600, 0, -20)]
    upsert(RedisMemory, [RedisMemory(alias="", history=history)], ["alias"], ["history"])
