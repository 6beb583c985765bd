import asyncio
import contextvars
import threading
from collections import Counter

import pytest

from queuecore import InvalidInput, Job, Worker, WrongState, ops
from queuecore.worker import current_job
from tests.queuecore.worker.helpers import add_many, wait_for, wait_for_count
from tests.support import wait_until


def echo(job):
    return job.data


async def echo_async(job):
    return job.data


both_kinds = pytest.mark.parametrize("handler", [echo, echo_async])


@both_kinds
def test_a_result_is_stored_exactly(worker, queue, handler):
    worker.register("jobs", handler)
    data = {"id": 9007199254740993, "text": "ü\ud83d", "none": []}
    job = queue.add("job", data)
    assert worker.run(burst=True) == "drained"
    done = queue.get_job(job.id)
    assert (done.state, done.result, done.worker) == ("completed", data, worker.name)


@both_kinds
def test_large_data_and_results_pass(worker, queue, handler):
    worker.register("jobs", handler, concurrency=3)
    jobs = [queue.add("job", letter * 1_500_000) for letter in "abc"]
    worker.run(burst=True)
    assert [queue.get_job(job.id).result for job in jobs] == [job.data for job in jobs]


def test_two_workers_run_each_job_once(make_worker, start, queue):
    add_many(queue, 3000)
    ran = []

    async def sometimes_wait(job):
        if job.data % 3 == 0:
            await asyncio.sleep(0)
        ran.append(job.data)

    first, second = make_worker(), make_worker()
    first.register("jobs", sometimes_wait, concurrency=100)
    second.register("jobs", lambda job: ran.append(job.data), concurrency=20)
    for ended in [start(first, burst=True), start(second, burst=True)]:
        ended.result(60)
    assert sorted(ran) == list(range(3000))
    assert queue.counts()["completed"] == 3000


def test_one_slot_serves_in_order(worker, queue):
    ran = []
    worker.register("jobs", lambda job: ran.append(job.name))
    queue.add("low", priority=9)
    queue.add("high", priority=1)
    queue.add("plain")
    queue.add("lifo", lifo=True)
    worker.run(burst=True)
    assert ran == ["lifo", "plain", "high", "low"]


@pytest.mark.parametrize("kind", ["def", "async"])
def test_it_fills_its_slots_and_claims_no_more(worker, start, queue, gate, kind):
    started = []

    def hold(job):
        started.append(job.id)
        gate.wait()

    async def hold_async(job):
        started.append(job.id)
        while not gate.is_set():
            await asyncio.sleep(0.01)

    worker.register("jobs", hold if kind == "def" else hold_async, concurrency=41)
    add_many(queue, 100)
    start(worker)
    wait_until(lambda: len(started) >= 41)
    assert (len(started), queue.counts()["active"]) == (41, 41)
    gate.set()
    wait_for_count(queue, "completed", 100)


def test_a_result_does_not_wait_for_a_slow_neighbour(worker, start, queue):
    @worker.handler("jobs", concurrency=5)
    async def run(job):
        if job.name == "slow":
            await asyncio.Event().wait()

    queue.add("slow")
    quick = queue.add("quick")
    start(worker)
    wait_for(queue, quick, "completed")


def test_markers_and_timers_wake_it_without_polling(worker, start, connection, monkeypatch):
    monkeypatch.setattr("queuecore.worker.background.heartbeat.MIN_INTERVAL", 3600)
    queues = [connection.queue(f"q{i}") for i in range(40)]
    for queue in queues:
        worker.register(queue.name, echo_async)
    start(worker)
    for queue in queues[:12] * 2:
        wait_for(queue, queue.add("job"), "completed")
    wait_for(queues[-1], queues[-1].add("job", delay=0.1), "completed")


def test_polling_finds_a_job_that_left_no_marker(worker, start, queue, raw):
    worker.register("jobs", echo_async)
    start(worker)
    wait_until(lambda: raw.exists(ops.ref(queue).key("ext:workers")))
    raw.hset(
        ops.ref(queue).key("7"), mapping={"name": "job", "data": "1", "opts": "{}", "timestamp": 1}
    )
    raw.lpush(ops.ref(queue).key("wait"), "7")
    wait_for_count(queue, "completed", 1)


@pytest.mark.parametrize("cap", [1, 6])
def test_queues_share_the_process_fairly(make_worker, connection, cap):
    worker, order, running, peaks = make_worker(concurrency=cap), [], set(), []

    async def run(job):
        order.append(job.queue)
        running.add(job)
        peaks.append(len(running))
        await asyncio.sleep(0.002)
        running.remove(job)

    for name, count in {"big": 120, "small": 20, "other": 20}.items():
        worker.register(name, run)
        add_many(connection.queue(name), count)
    worker.run(burst=True)
    assert max(peaks) == cap
    assert len(order) == 160
    assert min(Counter(order[:45])[name] for name in ("big", "small", "other")) >= 8


def test_burst_sees_a_job_added_to_a_queue_that_was_empty(worker, connection, queue):
    later = connection.queue("later")
    worker.register("later", echo)
    worker.register("jobs", lambda job: job.sleep(0.25) or later.add("job").id)
    queue.add("job")
    queue.add("job", delay=3600)
    worker.run(burst=True)
    assert later.counts()["completed"] == 1
    assert queue.counts()["delayed"] == 1


def test_it_can_run_again(worker, queue):
    worker.register("jobs", echo)
    for count in (1, 2):
        queue.add("job")
        worker.run(burst=True)
        assert queue.counts()["completed"] == count


@pytest.mark.parametrize("kind", ["def", "async"])
def test_no_job_inherits_a_context_variable(worker, queue, kind):
    tenant, seen = contextvars.ContextVar("tenant", default=None), []

    def run(job):
        seen.append((tenant.get(), current_job() is job))
        tenant.set(job.id)

    async def run_async(job):
        run(job)

    worker.register("jobs", run if kind == "def" else run_async, concurrency=10)
    add_many(queue, 50)
    worker.run(burst=True)
    assert seen == [(None, True)] * 50


def test_asyncio_timeouts_in_one_job_leave_the_others_alone(worker, queue):
    @worker.handler("jobs", concurrency=10)
    async def run(job):
        async with asyncio.timeout(0.001 if job.data % 2 else 60):
            await asyncio.sleep(60 if job.data % 2 else 0)

    add_many(queue, 40)
    worker.run(burst=True)
    assert (queue.counts()["completed"], queue.counts()["failed"]) == (20, 20)


def test_serve_runs_on_the_callers_loop_and_hands_back_when_cancelled(worker, queue):
    job = queue.add("job")

    async def main():
        started = asyncio.Event()

        @worker.handler("jobs")
        async def hang(job):
            started.set()
            await asyncio.Event().wait()

        serving = asyncio.create_task(worker.serve())
        await started.wait()
        serving.cancel()
        with pytest.raises(asyncio.CancelledError):
            await serving

    asyncio.run(main())
    back = queue.get_job(job.id)
    assert (back.state, back.attempts_made) == ("waiting", 0)


def test_it_leaves_no_thread_behind(worker, queue):
    before = set(threading.enumerate())
    worker.register("jobs", echo, concurrency=5)
    add_many(queue, 10)
    worker.run(burst=True)
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_a_parent_reads_its_childrens_results(worker, queue):
    @worker.handler("jobs", name="sum")
    async def total(job):
        return sum((await job.children_results()).values())

    worker.register("jobs", echo)
    flow = queue.add_flow({"name": "sum", "children": [{"name": "n", "data": n} for n in (1, 2)]})
    worker.run(burst=True)
    assert queue.get_job(flow.job.id).result == 3


def test_it_applies_the_retention_policy(worker, start, queue):
    worker.register("jobs", echo)
    add_many(queue, 5)
    worker.run(burst=True)
    queue.set_retention("completed", count=2)
    start(worker)
    wait_for_count(queue, "completed", 2)


def test_two_workers_run_each_slot_of_a_schedule_once(make_worker, start, queue):
    ran = []
    for worker in (make_worker(), make_worker()):
        worker.register("jobs", lambda job: ran.append(job.id), concurrency=5)
        start(worker)
    queue.upsert_job_scheduler("tick", every=0.15, limit=4)
    wait_until(lambda: queue.get_job_scheduler("tick").health == "ended")
    wait_for_count(queue, "completed", 4)
    assert len(ran) == len(set(ran)) == 4
    assert sum(queue.counts().values()) == 4


def test_it_shares_a_queue_with_a_node_worker(worker, start, queue, node):
    ours, theirs = [], node.queue("jobs")
    their_worker = theirs.worker("complete", concurrency=2)
    worker.register("jobs", lambda job: ours.append(job.id), concurrency=2)
    start(worker)
    ids = []

    def feed():
        ids.extend(job["id"] for job in theirs.addBulk([{"name": "job", "data": {}}] * 100))
        ids.extend(job.id for job in add_many(queue, 100))
        return ours and their_worker.ran()

    wait_until(feed)
    wait_for_count(queue, "completed", len(ids))
    assert sorted(ours + their_worker.ran()) == sorted(ids)


@both_kinds
def test_run_inline_needs_no_redis(handler):
    worker = Worker("unix:///nowhere/redis.sock")
    worker.register("jobs", handler, validate=int)
    assert worker.run_inline(Job("jobs", "1", {"name": "job", "data": '"7"'})) == 7
    with pytest.raises(InvalidInput, match="No handler"):
        worker.run_inline(Job("other", "1", {"name": "job"}))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"concurrency": 0}, "concurrency"),
        ({"attempts": -1}, "attempts"),
        ({"timeout": "soon"}, "timeout"),
        ({"backoff": {"type": "fixed", "delay": -1}}, "backoff"),
        ({"isolation": "thread"}, "isolation"),
        ({"validate": 5}, "validate"),
        ({"retries": 3}, "retries"),
    ],
)
def test_a_bad_handler_option_is_named(worker, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        worker.register("jobs", echo, **options)
    assert worker.queues == []


@pytest.mark.parametrize(
    "options", [{"lease": 0}, {"grace": -1}, {"concurrency": "5"}, {"max_jobs": 0}, {"name": 5}]
)
def test_a_bad_worker_option_is_named(make_worker, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        make_worker(**options)


def test_misuse_is_refused(worker, start, queue):
    with pytest.raises(InvalidInput, match="no handlers"):
        worker.run()
    worker.register("jobs", echo)
    with pytest.raises(InvalidInput, match="already has a handler"):
        worker.register("jobs", echo_async)
    with pytest.raises(InvalidInput, match="'mail' has no handler"):
        worker.only(["mail"])
    start(worker)
    wait_for(queue, queue.add("job"), "completed")
    with pytest.raises(WrongState, match="already running"):
        worker.run()
