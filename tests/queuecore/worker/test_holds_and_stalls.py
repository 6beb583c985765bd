"""Real workers under holds and limits that change while they wait, and after stalls."""

import asyncio

from queuecore import RateLimited, ops
from queuecore.ops.inspect.listing import list_ids
from tests.queuecore.ops.helpers import claim, fail_next, nonzero_counts
from tests.queuecore.worker.helpers import add_many, wait_for_count
from tests.support import wait_until

HOUR = 3600


def test_a_short_hold_from_a_handler_leaves_a_longer_one(worker, start, queue):
    @worker.handler(queue.name)
    async def call_api(job):
        await asyncio.to_thread(queue.rate_limit, HOUR)
        raise RateLimited(0.001)

    job = queue.add("x")
    start(worker)
    wait_until(lambda: (now := queue.get_job(job.id)).attempts_started and now.state == "waiting")
    assert queue.get_rate_limit_ttl() > 3_000_000


def test_a_waiting_worker_takes_up_a_raised_rate_limit(worker, start, queue):
    worker.handler(queue.name)(lambda job: None)
    queue.set_global_rate_limit(1, HOUR)
    add_many(queue, 12)
    start(worker)
    wait_for_count(queue, "completed", 1)
    queue.set_global_rate_limit(5, 0.05)
    wait_for_count(queue, "completed", 12)


def test_jobs_that_stall_out_keep_the_count_that_they_ask_for(make_worker, start, queue):
    add_many(queue, 3)
    for _ in range(3):
        fail_next(queue)
    queue.add("x", remove_on_fail=2)
    queue.add("x", job_id="once", remove_on_fail=True)
    claim(queue, 2, lease_ms=1)
    worker = make_worker(max_stalls=0)
    worker.handler(queue.name)(lambda job: None)
    start(worker)
    wait_until(lambda: nonzero_counts(queue) == {"failed": 2})
    assert queue.get_job("once") is None
    assert ops.run(queue, list_ids, "failed").items == ["4", "3"]
