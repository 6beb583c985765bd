"""What counting costs a worker, and the pages with 500 queues, 200 names and a week of history.

Every queue has all its buckets and its sums in full. To keep the database small, only the queue
whose chart is opened has 200 names in each bucket. No page reads another queue's buckets.
"""

import time
from unittest.mock import patch

from bench.report import Row
from bench.web import serve
from queuecore.ops.consume.attempt_reports import AttemptCounter
from queuecore.worker import Worker
from tests.queuedeck.site.programs import QUEUEDECK, run
from tests.support import ROOT

NAMES = 200
QUEUE = "queue-000"
PAGES = {
    "Overview": "/",
    "Job types": "/job-types",
    "Job types, the week by p95": "/job-types?period=week&sort=run_p95",
    "Job types, by name": "/job-types?sort=name",
    "Job types, filtered": "/job-types?name=task_1&sort=failure_rate",
    "Job types, of one queue": f"/job-types?queue={QUEUE}",
    "One job type's day": f"/queues/{QUEUE}/job-types/shop.tasks.task_7?period=day",
    "Memory": "/memory",
    "Failures": "/failures",
    "REST: 50 job types": "/api/v1/job-types?limit=50",
}


async def nothing(job):
    pass


def counting_share(stage, jobs, names, concurrency):
    """The counter's CPU time as a percentage of the time that the jobs take."""
    stage.clear()
    for first in range(0, jobs, 10_000):
        numbers = range(first, min(first + 10_000, jobs))
        stage.queue.add_bulk([{"name": f"task-{number % names}"} for number in numbers])
    spent = []

    def timed(method):
        def call(*arguments):
            began = time.thread_time()
            result = method(*arguments)
            spent.append(time.thread_time() - began)
            return result

        return call

    worker = Worker(stage.server.url)
    worker.register(stage.queue.name, nothing, concurrency=concurrency)
    with patch.multiple(
        AttemptCounter, add=timed(AttemptCounter.add), next_report=timed(AttemptCounter.next_report)
    ):
        began = time.perf_counter()
        worker.run(burst=True)
    return 100 * sum(spent) / (time.perf_counter() - began)


def measure(stage, runs, size):
    rows = []
    for jobs, names, concurrency in ((100_000, 1, 300), (100_000, NAMES, 300), (10_000, 1, 1)):
        title = f"Counting, {names} name{'s' * (names > 1)}, {concurrency} at a time"
        rows.append(Row(title, "% of the time", most=3))
        for _ in range(runs):
            rows[-1].add("ours", counting_share(stage, size(jobs), names, concurrency))

    stage.clear()
    queues = [f"queue-{number:03}" for number in range(size(500))]
    for name in queues:
        stage.fill(10, "completed", stage.connection.queue(name))
        stage.fill(10, queue=stage.connection.queue(name))

    with serve(stage, len(queues)) as site:
        code = f"from bench.history import fill; fill({len(queues)}, {NAMES})"
        run(*QUEUEDECK, "shell", "-c", code, "--data-dir", site.data, cwd=ROOT)
        site.reconnect()
        assert f"{len(queues) * NAMES:,}".encode() in site.call("/job-types")
        for title, path in PAGES.items():
            rows.append(Row(f"{title}, with {len(queues)} queues", "ms", most=100))
            for _ in range(runs):
                rows[-1].add("ours", site.median_ms(path, 9))
    return rows
