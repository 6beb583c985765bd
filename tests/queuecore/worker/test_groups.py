"""Groups and paused names, under real workers."""

import asyncio
import threading
from collections import Counter, defaultdict
from contextlib import closing

from queuecore import Connection, RateLimited, Worker
from queuecore.ops.consume.claims import MAX_GROUPED_JOBS
from queuecore.worker.engine.consumer import QueueConsumer
from tests.queuecore.ops.helpers import nonzero_counts
from tests.support import wait_until
from tests.support.groups import add, group_keys
from tests.support.topologies import Cluster


def test_two_workers_share_each_groups_concurrency(queue, make_worker, start):
    queue.set_group_limits(concurrency=2)
    lock, running, peaks = threading.Lock(), Counter(), Counter()

    async def handle(job):
        with lock:
            running[job.group] += 1
            peaks[job.group] = max(peaks[job.group], running[job.group])
        await asyncio.sleep(0.002)
        with lock:
            running[job.group] -= 1

    for worker in (make_worker(), make_worker()):
        worker.register(queue.name, handle, concurrency=20)
        start(worker)
    queue.add_bulk([{"name": "job", "group": n % 5} for n in range(300)])
    wait_until(lambda: nonzero_counts(queue) == {"completed": 300})
    assert set(peaks.values()) == {2}
    assert {job.attempts_started for job in queue.get_jobs("completed")} == {1}


def test_a_large_batchs_outcomes_go_in_short_calls(queue, worker, monkeypatch):
    batches, sizes, take_call = [], [], QueueConsumer.take_call

    def counted(consumer, token):
        call = take_call(consumer, token)
        sizes.append(len(call.attempts))
        return call

    monkeypatch.setattr(QueueConsumer, "take_call", counted)
    queue.add_bulk([{"name": "job", "group": n} for n in range(400)])
    worker.handler(queue.name, batch=400)(lambda jobs: batches.append(len(jobs)))
    worker.run(burst=True)
    assert nonzero_counts(queue) == {"completed": 400}
    assert (batches, max(sizes)) == ([400], MAX_GROUPED_JOBS)


def test_a_burst_waits_out_a_rate_but_not_a_pause(queue, worker):
    queue.set_group_limits(rate=(2, 0.05))
    queue.pause_group("b")
    queue.pause_job_name("c1")
    add(queue, "a1 a2 a3 a4 a5 b1 c1")
    worker.register(queue.name, lambda job: None)
    worker.run(burst=True)
    assert nonzero_counts(queue) == {"completed": 5, "waiting": 2}


def test_rate_limited_holds_one_group_and_spends_no_attempt(queue, worker, start):
    def handle(job):
        if job.group == "a":
            raise RateLimited(600)

    add(queue, "a1 a2 b1 b2 b3")
    worker.register(queue.name, handle)
    start(worker)
    wait_until(lambda: nonzero_counts(queue) == {"completed": 3, "waiting": 2})
    assert [
        (j.attempts_started, j.attempts_made) for j in queue.get_jobs("waiting", 0, -1, True)
    ] == [
        (1, 0),
        (0, 0),
    ]
    assert queue.status().rate_limited_for is None


def test_ordered_groups_keep_their_order_through_retries_on_a_cluster(prefix):
    ran = defaultdict(list)

    async def handle(job):
        ran[job.group].append(job.data)
        if job.data % 7 == 0 and not job.attempts_made:
            raise ConnectionError

    with Cluster() as cluster, closing(Connection(cluster.url, prefix=prefix)) as connection:
        queue = connection.queue("{jobs}")
        queue.set_group_limits(ordered=True, max_size=100)
        queue.pause_job_name("job")
        options = {"name": "job", "attempts": 2, "backoff": 0.005}
        queue.add_bulk([{**options, "data": n, "group": f"{{{n % 4}}}"} for n in range(1, 100)])
        worker = Worker(cluster.url, prefix=prefix)
        worker.register(queue.name, handle, concurrency=10)
        worker.run(burst=True)
        assert (ran, queue.status().groups) == ({}, 4)
        queue.resume_job_name("job")
        thread = threading.Thread(target=(worker := Worker(cluster.url, prefix=prefix)).run)
        worker.register(queue.name, handle, concurrency=10)
        thread.start()
        try:
            wait_until(lambda: nonzero_counts(queue) == {"completed": 99})
        finally:
            worker.stop()
            thread.join()
        assert not any(group_keys(node.client(), queue) for node in cluster.nodes)
    assert all(numbers == sorted(numbers) for numbers in ran.values())
    assert sum(map(len, ran.values())) == 99 + 14
