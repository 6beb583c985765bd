"""Real workers of both kinds on one queue."""

import asyncio
import threading
from collections import Counter
from contextlib import ExitStack
from itertools import accumulate

import pytest

from queuecore import Worker, ops
from queuecore.ops.inspect.events import read_events
from tests.bullmq.moves import HOUR
from tests.queuecore.ops.helpers import claim, complete_next
from tests.support import wait_until


@pytest.fixture(params=["node", "node5"])
def bullmq(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def theirs(bullmq, queue):
    return bullmq.queue(queue.name)


@pytest.fixture
def start_ours(redis_url, prefix):
    """Runs one of our workers in a thread, and returns the list of the jobs that it starts."""
    with ExitStack() as stack:

        def start(behave, queues=("jobs",), concurrency=1):
            worker, started = Worker(redis_url, prefix=prefix, grace=0), []

            async def handle(job):
                started.append(job)
                return await behave(job)

            for name in queues:
                worker.register(name, handle, concurrency=concurrency)
            thread = threading.Thread(target=worker.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(worker.stop)
            return started

        yield start


async def echo(job):
    return job.data


async def nap(job):
    await asyncio.sleep(job.data["sleep"] / 1000)


def wait_for(queue, state, count):
    wait_until(lambda: queue.counts()[state] >= count, message=f"Not {count} {state} jobs")


def test_our_worker_runs_their_jobs(theirs, queue, start_ours):
    async def flaky(job):
        if job.name == "flaky" and not job.attempts_made:
            raise ValueError("not yet")
        return job.data

    data = {"list": [], "text": "ü 😀"}
    theirs.add("ranked", data, {"priority": 1})
    theirs.add("plain", data)
    started = start_ours(flaky)
    wait_for(queue, "completed", 2)
    theirs.add("flaky", data, {"attempts": 2, "backoff": 20, "delay": 20})
    wait_for(queue, "completed", 3)

    assert [job.name for job in started] == ["plain", "ranked", "flaky", "flaky"]
    jobs = theirs.getCompleted()
    assert [job["returnvalue"] for job in jobs] == [data] * 3
    assert jobs[0]["attemptsMade"] == 2 and "not yet" in jobs[0]["stacktrace"][0]


def test_their_worker_runs_our_jobs(theirs, queue):
    ranked = queue.add("ranked", {"result": []}, priority=1)
    plain = queue.add("plain", {"result": "ü", "log": "hello", "progress": 50})
    worker = theirs.worker("obey")
    wait_for(queue, "completed", 2)
    flaky = queue.add("flaky", {"error": "no"}, attempts=2, backoff=0.02, delay=0.02)
    wait_for(queue, "failed", 1)

    assert worker.ran() == [plain.id, ranked.id, flaky.id, flaky.id]
    assert (queue.get_job(ranked.id).result, queue.get_job(plain.id).progress) == ([], 50)
    assert queue.get_job_logs(plain.id).lines == ["hello"]
    assert len(queue.get_job(flaky.id).traces) == 2
    assert worker.errors() == []


def test_no_job_is_lost_or_run_twice(theirs, queue, start_ours):
    worker, started = theirs.worker("obey", concurrency=8), start_ours(nap, concurrency=8)
    options = [{}, {"priority": 2}, {"delay": 5}, {"lifo": True}]
    batch = [{"name": "x", "data": {"sleep": 1}, "opts": options[n % 4]} for n in range(100)]
    ids = []
    # Goes on until each worker has had a good share, however late either one starts.
    while len(ids) < 2000 or min(len(started), len(worker.ran())) < 100:
        ids += [job["id"] for job in theirs.addBulk(batch)]
        ids += [job.id for job in queue.add_bulk(batch)]
        wait_for(queue, "completed", len(ids) - 200)
    wait_for(queue, "completed", len(ids))

    assert Counter(worker.ran() + [job.id for job in started]) == dict.fromkeys(ids, 1)
    assert sum(queue.counts().values()) == len(ids)
    assert worker.errors() == []


def test_global_concurrency_holds_across_both(theirs, queue, start_ours):
    queue.set_global_concurrency(3)
    # Neither can fill the three slots alone, and together they could overfill them.
    worker, started = theirs.worker("obey", concurrency=2), start_ours(nap, concurrency=2)
    added = 0
    while added < 100 or min(len(started), len(worker.ran())) < 20:
        added += len(queue.add_bulk([{"name": "x", "data": {"sleep": 4}}] * 50))
        wait_for(queue, "completed", added)

    changes = {"active": 1, "completed": -1}
    events = ops.run(queue, read_events, limit=10_000)
    assert max(accumulate(changes.get(event.name, 0) for event in events)) == 3


@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_both_draw_on_one_rate_limit(theirs, queue, start_ours, first):
    async def hold(job):
        await asyncio.Event().wait()

    theirs.setGlobalRateLimit(7, HOUR)
    queue.add_bulk([{"name": "x"}] * 20)
    starts = {
        "ours": lambda: start_ours(hold, concurrency=5),
        "theirs": lambda: theirs.worker("hold", concurrency=5),
    }
    starts.pop(first)()
    wait_for(queue, "active", 5)
    (start_second,) = starts.values()
    start_second()
    wait_for(queue, "active", 7)

    assert theirs.claim() is None and claim(queue, 5) == []
    assert (queue.counts()["active"], queue.counts()["waiting"]) == (7, 13)


def test_their_flow_runs_on_our_worker(bullmq, theirs, queue, start_ours):
    async def total(job):
        return job.data.get("n") or sum((await job.children_results()).values())

    parts = [{"name": "part", "queueName": "parts", "data": {"n": n}} for n in (1, 2)]
    middle = {"name": "middle", "queueName": "jobs", "data": {}, "children": parts}
    children = [middle, {"name": "part", "queueName": "parts", "data": {"n": 4}}]
    tree = bullmq.flows.add({"name": "top", "queueName": "jobs", "data": {}, "children": children})
    start_ours(total, queues=("jobs", "parts"))
    wait_for(queue, "completed", 2)
    assert theirs.getJob(tree["job"]["id"])["returnvalue"] == 7


def test_our_flow_runs_on_their_workers(bullmq, theirs, queue, prefix):
    children = [
        {"name": "good", "queue": "parts", "job_id": "good", "data": {"result": 1}},
        {"name": "bad", "queue": "parts", "data": {"error": "no"}, "on_failure": "ignore"},
    ]
    parent = queue.add_flow({"name": "top", "children": children}).job
    theirs.worker("children")
    bullmq.queue("parts").worker("obey")
    assert queue.wait_for_result(parent.id, 30) == {f"{prefix}:parts:good": 1}
    assert list(queue.children_failures(parent.id).values()) == ["no"]


@pytest.mark.parametrize("runner", ["ours", "theirs"])
def test_cancelling_a_child_of_their_flow_fails_its_parent(
    bullmq, theirs, queue, start_ours, runner
):
    child = {"name": "child", "queueName": "jobs", "opts": {"failParentOnFailure": True}}
    tree = bullmq.flows.add({"name": "top", "queueName": "jobs", "children": [child]})
    queue.cancel_job(tree["children"][0]["job"]["id"])
    start_ours(echo) if runner == "ours" else theirs.worker()
    wait_for(queue, "failed", 1)
    assert theirs.getJob(tree["job"]["id"])["failedReason"].startswith("child ")


@pytest.mark.parametrize("rule", [{"every": 30}, {"pattern": "* * * * * *"}], ids=["every", "cron"])
@pytest.mark.parametrize("maker", ["ours", "theirs"])
def test_one_runs_the_others_scheduler_to_its_limit(theirs, queue, start_ours, maker, rule):
    repeat, template = {**rule, "tz": "UTC", "limit": 2}, {"name": "tick", "data": {"n": 1}}
    if maker == "ours":
        queue.command(
            {
                "cmd": "upsertJobScheduler",
                "schedulerId": "s",
                "repeat": repeat,
                "template": template,
            }
        )
        theirs.worker("echo")
    else:
        theirs.upsertJobScheduler("s", repeat, template)
        start_ours(echo)
    wait_for(queue, "completed", 2)

    # A run's successor is made before it starts, so a third would be here by now.
    assert [(job.name, job.result) for job in queue.get_jobs()] == [("tick", {"n": 1})] * 2
    assert queue.get_job_scheduler("s").health == "ended"


def test_a_pattern_that_only_bullmq_accepts_goes_on(node, queue, start_ours):
    run = node.queue("jobs").upsertJobScheduler("s", {"pattern": "0 1 1 *", "tz": "UTC"})
    queue.promote_job(run["id"])
    start_ours(echo)
    wait_for(queue, "completed", 1)
    assert queue.get_job_scheduler("s").health == "ok"


def test_the_result_of_their_cancelled_job_is_refused(theirs, queue):
    job = queue.add("x", attempts=5)
    worker = theirs.worker("hold")
    wait_until(worker.ran)
    queue.cancel_job(job.id)
    following = queue.add("y")
    worker.release()
    wait_for(queue, "completed", 1)
    assert worker.ran() == [job.id, following.id]
    assert (queue.get_job_state(job.id), queue.get_job(job.id).result) == ("cancelled", None)


def test_each_recovers_the_others_abandoned_job(theirs, queue, start_ours):
    first, second = queue.add("ours"), queue.add("theirs")
    claim(queue, lease_ms=1)
    worker = theirs.worker(stalledInterval=50, maxStalledCount=5)
    wait_for(queue, "completed", 2)
    worker.close()
    assert sorted(worker.ran()) == [first.id, second.id]

    third = queue.add("x")
    theirs.claim(lockDuration=1)
    wait_until(lambda: queue.recover().requeued == [third.id])
    start_ours(echo)
    wait_for(queue, "completed", 3)


def test_their_metrics_go_on_from_our_counts(theirs, queue):
    queue.add_bulk([{"name": "x"}] * 3)
    complete_next(queue)
    worker = theirs.worker(metrics={"maxDataPoints": 10})
    wait_for(queue, "completed", 3)
    assert theirs.getMetrics("completed")["meta"]["count"] == 3
    assert worker.errors() == []
