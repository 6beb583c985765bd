"""What a worker costs Redis follows its work."""

from collections import Counter

import pytest

from queuecore.ops.consume.claims import EXCHANGE
from tests.queuecore.worker.helpers import add_many, wait_for, workers_of
from tests.support import wait_until
from tests.support.proxy import Proxy, each_once


@pytest.fixture
def proxy(redis_server):
    """Counts exchanges by queue."""
    with Proxy(redis_server.port) as proxy:
        proxy.exchanges = Counter()

        def count(command):
            if command[1:2] == [EXCHANGE.sha.encode()]:
                proxy.exchanges[command[3].decode().split(":")[-2]] += 1

        proxy.drop_reply = count
        yield proxy


async def reports(job):
    job.log("one")
    job.log("two")
    job.update_progress(50)


def test_logs_and_progress_travel_with_the_outcome(make_worker, queue, proxy):
    worker = make_worker(proxy.url)
    worker.register("jobs", reports, concurrency=100)
    jobs = add_many(queue, 1000)
    worker.run(burst=True)
    assert proxy.exchanges["jobs"] < 200
    assert {tuple(queue.get_job_logs(job.id).lines) for job in jobs} == {("one", "two")}


@pytest.mark.parametrize("kind", ["def", "async"])
def test_many_and_large_writes_arrive_once_and_in_order_despite_lost_replies(
    make_worker, queue, proxy, kind
):
    lines = [f"{n} \0 ü" + "x" * (20_000 if n % 100 == 0 else 0) for n in range(2500)]

    def write(job):
        for line in lines:
            job.log(line)
        job.update_progress("p" * 500_000)
        return "r" * 400_000

    async def write_async(job):
        return write(job)

    proxy.drop_reply = each_once()
    worker = make_worker(proxy.url)
    worker.register("jobs", write if kind == "def" else write_async, concurrency=3)
    jobs = [*add_many(queue, 2), queue.add("job", keep_logs=5)]
    worker.run(burst=True)
    for job, kept in zip(jobs, (lines, lines, lines[-5:]), strict=True):
        stored = queue.get_job(job.id)
        assert (len(stored.progress), len(stored.result)) == (500_000, 400_000)
        parts = (queue.get_job_logs(job.id, n, n + 499).lines for n in range(0, 3000, 500))
        assert [line for part in parts for line in part] == kept


def test_an_idle_queue_is_never_polled(make_worker, start, connection, proxy):
    worker = make_worker(proxy.url)
    for number in range(600):
        worker.register(f"q{number}", reports)
    start(worker)
    last = connection.queue("q599")
    first_beat = wait_until(lambda: workers_of(last))[0].seen_at
    for name in ("q7", "q599", "q7"):
        wait_for(connection.queue(name), connection.queue(name).add("job"), "completed")
    wait_until(lambda: workers_of(last)[0].seen_at > first_beat)
    assert set(proxy.exchanges) == {"q7", "q599"}
