"""Django tasks on PostgreSQL with default settings, beside Celery with as many processes."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench import peers
from bench.report import Row
from tests.support import wait_until
from tests.support.sql_servers import postgres

PROCESSES = 2
# Celery's pools: how many workers to start, and the concurrency of each.
POOLS = {"prefork": (1, PROCESSES), "solo": (PROCESSES, 1), "threads": (PROCESSES, 8)}


def _rates(stage, contender, jobs, workers=1, **settings):
    """Tasks enqueued a second, and tasks run a second once the first tenth has warmed things up."""
    stage.clear()
    with tempfile.NamedTemporaryFile() as file, ExitStack() as running:
        tally, settings = Path(file.name), {**settings, "jobs": jobs, "tally": file.name}
        filling = stage.play(contender, "fill", **settings)

        def reach(count):
            wait_until(lambda: tally.stat().st_size >= count, timeout=300, interval=0.01)
            return tally.stat().st_size, time.monotonic()

        for _ in range(workers):
            running.enter_context(stage.start(contender, "process", **settings))
        (first, began), (last, ended) = reach(jobs // 10), reach(jobs)
        assert last == jobs, "A task ran twice"
    return jobs // 2 / filling["seconds"], (last - first) / (ended - began)


def measure(stage, runs, size):
    run = Row(f"Run a task with one ORM query, {PROCESSES} processes", "tasks/s", target=3)
    enqueue = Row("`enqueue_many`, beside a `group`", "tasks/s", target=10)
    ours, celery = peers.python("orm_tasks.py"), peers.python_peer("celery", "orm_tasks.py")
    with postgres() as database:
        stage.play(ours, "migrate", side="ours", database=database, jobs=0, tally="/dev/null")
        for _ in range(runs):
            rates = _rates(
                stage, ours, size(20_000), side="ours", database=database, processes=PROCESSES
            )
            enqueue.add("ours", rates[0])
            run.add("ours", rates[1])
            for pool, (workers, concurrency) in POOLS.items():
                how = {"side": "celery", "pool": pool, "concurrency": concurrency}
                rates = _rates(stage, celery, size(2000), workers, database=database, **how)
                enqueue.add("peer", rates[0])
                run.add("peer", rates[1], pool)
    return [run, enqueue]
