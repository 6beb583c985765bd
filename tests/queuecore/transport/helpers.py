"""Workers and producers that run beside a test."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from queuecore import Worker, ops
from queuecore.errors import RedisUnavailable
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.reading import read_jobs
from tests.support import wait_until


@contextmanager
def working(url, prefix, *names, kind="async", result=lambda job: job.data, **options):
    """Yields the list of (queue, id) of each run."""
    worker, runs = Worker(url, prefix=prefix, concurrency=20, **options), []

    def handle(job):
        runs.append((job.queue, job.id))
        return result(job)

    async def handle_async(job):
        return handle(job)

    for name in names:
        worker.register(name, handle_async if kind == "async" else handle)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(worker.run)
        try:
            yield runs
        finally:
            worker.stop(grace=0)
            running.result()


class Producer:
    """Adds numbered jobs until the block ends, and remembers what it was told of each."""

    def __init__(self, queue):
        self.queue = queue
        self.acknowledged, self.in_doubt, self.refused = [], [], []
        self._stopped = threading.Event()
        self._pool = ThreadPoolExecutor(1)

    def __enter__(self):
        self._running = self._pool.submit(self._produce)
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._pool.shutdown()
        self._running.result()

    def adds_more(self, count=30):
        wanted = len(self.acknowledged) + count
        wait_until(lambda: len(self.acknowledged) >= wanted or self._running.done())

    def _produce(self):
        for number in itertools.count():
            if self._stopped.wait(0.005):
                return
            try:
                self.queue.add("numbered", number)
            except RedisUnavailable as error:
                (self.in_doubt if error.may_have_run else self.refused).append(number)
            else:
                self.acknowledged.append(number)

    def check_all_completed_once(self):
        unfinished = ("waiting", "active")
        wait_until(lambda: not any(map(self.queue.counts().get, unfinished)))
        ids = ops.run(self.queue, list_ids, "completed", limit=10_000).items
        done = sorted(job.result for job in ops.run(self.queue, read_jobs, ids))
        assert len(done) == len(set(done))
        assert [number for number in done if number not in self.in_doubt] == self.acknowledged
