"""Making attempts, and counting them as the duty does."""

from concurrent.futures import ThreadPoolExecutor

from queuecore import ops
from queuecore.model.attempt_stats import AttemptStats
from queuecore.worker import Worker
from queuedeck.duties import Turn, job_types
from queuedeck.services.known_queues import remember


async def fail_as_told(job):
    if job.attempt <= (job.data or {}).get("failures", 0):
        raise ConnectionError(f"The mail server refused order {job.id}")


def work(redis_url, queue):
    worker = Worker(redis_url, prefix=ops.client(queue).prefix)
    worker.register(queue.name, fail_as_told, concurrency=50)
    with ThreadPoolExecutor() as pool:  # Playwright keeps an event loop in this thread.
        pool.submit(worker.run, burst=True).result()


def count_attempts(*queues):
    for name in queues or ["jobs"]:
        remember(name)
    job_types.run(Turn())


def stats_of(completed=0, failed=0, retried=0, run_ms=100):
    stats = AttemptStats(completed, failed, retried)
    stats.time(run_ms // 2, run_ms, stats.total)
    return stats
