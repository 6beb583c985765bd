"""Batch handlers: how batches fill, and that each job keeps its own outcome."""

import asyncio
import logging
import random
import threading
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

import pytest

from queuecore import DoNotRetry, InvalidInput, Job, RateLimited, RetryLater, ops
from queuecore.worker import current_job
from tests.queuecore.ops.helpers import finish_all, nonzero_counts
from tests.queuecore.worker.helpers import add_many, wait_for, wait_for_count
from tests.support import wait_until
from tests.support.proxy import Proxy

HOUR = 3600


@pytest.fixture(params=["def", "async"])
def register(request, worker):
    """Registers a plain function as it is, or as an async handler."""

    def register(function, **options):
        async def awaited(jobs):
            await asyncio.sleep(0)
            return function(jobs)

        worker.register("jobs", function if request.param == "def" else awaited, **options)

    return register


@pytest.fixture
def calls():
    return []


@pytest.fixture
def note(calls):
    return lambda jobs: calls.append([job.data for job in jobs])


@pytest.mark.parametrize(("size", "count"), [(1, 3), (4, 10), (700, 1500)])
def test_jobs_come_in_order_in_full_batches(worker, register, queue, calls, note, size, count):
    add_many(queue, count)
    register(note, batch=size)
    worker.run(burst=True)
    assert calls == [list(range(count))[at : at + size] for at in range(0, count, size)]
    assert nonzero_counts(queue) == {"completed": count}


def test_each_job_has_its_own_outcome_and_attempts(worker, register, queue, calls, note):
    answers = [{"ok": 1}, ValueError("again"), DoNotRetry("never"), RetryLater(HOUR), {1j}, None]

    def handle(jobs):
        note(jobs)
        return [answers[job.data] if job.attempt == 1 else "second" for job in jobs]

    added = add_many(queue, len(answers))
    register(handle, batch=10, attempts=2, backoff=0)
    worker.run(burst=True)
    jobs = [queue.get_job(job.id) for job in added]
    assert calls == [[0, 1, 2, 3, 4, 5], [1]]
    assert [(job.state, job.attempts_made, job.result) for job in jobs] == [
        ("completed", 1, {"ok": 1}),
        ("completed", 2, "second"),
        ("failed", 1, None),
        ("delayed", 0, None),
        ("failed", 1, None),
        ("completed", 1, None),
    ]
    assert (jobs[2].error, "JSON" in jobs[4].error) == ("never", True)


def test_a_raised_error_costs_each_job_one_attempt(worker, register, queue):
    once, twice = queue.add("a"), queue.add("b", attempts=2, backoff=HOUR)
    register(lambda jobs: 1 / 0, batch=5)
    worker.run(burst=True)
    assert [queue.get_job_state(job.id) for job in (once, twice)] == ["failed", "delayed"]
    assert "1 / 0" in queue.get_job(once.id).traces[0]


@pytest.mark.parametrize("returned", [[1], [1, 2, 3], 2, "ab", {"a": 1, "b": 2}])
def test_a_wrong_answer_fails_the_jobs_without_running_them_again(worker, queue, returned):
    first, _ = add_many(queue, 2, attempts=3)
    worker.register("jobs", lambda jobs: returned, batch=5)
    worker.run(burst=True)
    assert nonzero_counts(queue) == {"failed": 2}
    assert "one item for each job" in queue.get_job(first.id).error
    assert queue.get_job(first.id).attempts_made == 1


def test_results_follow_a_list_that_the_handler_has_sorted(worker, queue):
    def handle(jobs):
        jobs.sort(key=lambda job: -job.data)
        return (job.data for job in jobs)

    added = add_many(queue, 3)
    worker.register("jobs", handle, batch=5)
    worker.run(burst=True)
    assert [queue.get_job(job.id).result for job in added] == [0, 1, 2]


def test_invalid_and_unreadable_jobs_fail_before_the_call(
    worker, register, queue, raw, calls, note
):
    unreadable, *_ = queue.add_bulk([{"name": "a", "data": data} for data in (0, "1", "x", "3")])
    raw.hset(ops.ref(queue).key(unreadable.id), "data", "{")
    register(note, batch=10, validate=int)
    worker.run(burst=True)
    assert (calls, nonzero_counts(queue)) == ([[1, 3]], {"completed": 2, "failed": 2})


def test_a_batch_lingers_until_it_is_full(make_worker, start, connection, queue, calls, note):
    worker = make_worker(concurrency=1, lease=1)
    worker.register("jobs", note, batch=3, linger=HOUR)
    worker.register("other", lambda job: None)
    start(worker)
    for count in (1, 2):
        queue.add("a", count)
        wait_for_count(queue, "active", count)
    other = connection.queue("other")
    wait_for(other, other.add("a"), "completed")  # The lingering jobs take no slot.
    assert calls == []
    queue.add("a", 3)
    wait_for_count(queue, "completed", 3)
    assert calls == [[1, 2, 3]]


def test_a_batch_that_stays_short_starts_after_linger(worker, start, queue, calls, note):
    add_many(queue, 2)
    worker.register("jobs", note, batch=500, linger=0.05)
    start(worker)
    wait_for_count(queue, "completed", 2)
    assert calls == [[0, 1]]


def test_concurrency_counts_batches(worker, start, queue, gate, calls, note):
    add_many(queue, 50)
    worker.register("jobs", lambda jobs: note(jobs) or gate.wait() and None, batch=5, concurrency=3)
    start(worker)
    wait_until(lambda: len(calls) == 3)
    assert nonzero_counts(queue) == {"active": 15, "waiting": 35}
    gate.set()
    wait_for_count(queue, "completed", 50)
    assert [len(call) for call in calls] == [5] * 10


@pytest.mark.parametrize("limit", ["concurrency", "rate", "max_jobs"])
def test_a_batch_never_exceeds_a_limit(make_worker, start, queue, calls, note, limit):
    worker = make_worker(max_jobs=3 if limit == "max_jobs" else None)
    if limit == "concurrency":
        queue.set_global_concurrency(3)
    if limit == "rate":
        queue.set_global_rate_limit(3, 0.02)
    worker.register("jobs", note, batch=9, linger=HOUR, concurrency=2)
    start(worker)
    wait_for(queue, queue.add("a", "first"), "active")
    add_many(queue, 8)
    batches = 1 if limit == "max_jobs" else 3
    wait_for_count(queue, "completed", 3 * batches)
    assert [len(call) for call in calls] == [3] * batches


def test_a_batch_has_no_more_of_a_group_than_its_rate(worker, start, queue, calls, note):
    queue.set_group_limits("slow", rate=(2, 0.02))
    add_many(queue, 5, group="slow")
    worker.register("jobs", note, batch=9, linger=HOUR)
    start(worker)
    wait_for_count(queue, "completed", 4)
    assert calls == [[0, 1], [2, 3]]


def test_a_batch_has_one_job_of_each_ordered_group(worker, queue, calls, note):
    queue.set_group_limits(ordered=True)
    queue.add_bulk([{"name": "a", "data": [g, n], "group": g} for g in "xy" for n in range(3)])
    worker.register("jobs", note, batch=9, concurrency=2)
    worker.run(burst=True)
    assert [sorted(call) for call in calls] == [[["x", n], ["y", n]] for n in range(3)]


@pytest.mark.parametrize("how", ["stop", "pause worker", "pause queue", "hold queue"])
def test_lingering_jobs_go_back_in_order(worker, start, queue, calls, note, how):
    first, *_ = queue.add_bulk([{"name": name} for name in "abc"])
    worker.register("jobs", note, batch=9, linger=HOUR if "queue" not in how else 1)
    start(worker)
    wait_for_count(queue, "active", 3)
    {
        "stop": worker.stop,
        "pause worker": worker.pause,
        "pause queue": queue.pause,
        "hold queue": lambda: queue.rate_limit(HOUR),
    }[how]()
    wait_for_count(queue, "waiting", 3)
    assert (calls, queue.get_job(first.id).attempts_made) == ([], 0)
    assert [job.name for job in queue.list_jobs("waiting").items] == ["a", "b", "c"]


def test_a_cancel_takes_one_job_and_the_last_one_stops_the_handler(worker, start, queue):
    seen = []

    @worker.handler("jobs", batch=2, linger=HOUR)
    async def handle(jobs):
        seen[:] = jobs
        while not jobs[0].should_stop or jobs[1].data == "hang":
            await asyncio.sleep(0.01)

    start(worker)
    for last, state in (("go on", "completed"), ("hang", "cancelled")):
        first, second = queue.add_bulk([{"name": "a"}, {"name": "b", "data": last}])
        wait_until(lambda last=last: seen and seen[1].data == last)
        queue.cancel_job(first.id)
        if state == "cancelled":
            queue.cancel_job(second.id)
        wait_for(queue, second, state)
        assert queue.get_job_state(first.id) == "cancelled"
    queue.add_bulk([{"name": "a"}, {"name": "b", "data": "the slot is free"}])
    wait_until(lambda: seen[1].data == "the slot is free")


def test_each_job_has_its_own_timeout(worker, queue):
    @worker.handler("jobs", batch=2)
    async def handle(jobs):
        while not jobs[0].should_stop:
            await asyncio.sleep(0.01)

    short, long = queue.add("a", timeout=0.05), queue.add("b", timeout=HOUR)
    worker.run(burst=True)
    assert queue.get_job(short.id).error == "Timed out after 0.05 s."
    assert queue.get_job_state(long.id) == "completed"


def test_a_batch_that_times_out_fails_all_its_jobs_with_its_stack(worker, queue):
    added = add_many(queue, 3)
    worker.register("jobs", lambda jobs: current_job().sleep(HOUR), batch=3, timeout=0.05)
    worker.run(burst=True)
    for job in (queue.get_job(job.id) for job in added):
        assert (job.error, "sleep(HOUR)" in job.traces[0]) == ("Timed out after 0.05 s.", True)


def test_a_batch_that_cannot_be_stopped_is_given_up(make_worker, start, queue, gate):
    worker = make_worker(grace=0)
    first, _ = add_many(queue, 2, attempts=3)
    worker.register("jobs", lambda jobs: gate.wait(), batch=2, timeout=0.05)
    start(worker)
    wait_for_count(queue, "failed", 2)
    assert "could not be stopped" in queue.get_job(first.id).error


@pytest.mark.parametrize("how", ["stop", "rate limit"])
def test_a_running_batch_goes_back_in_order_at_no_cost(worker, start, queue, how):
    began = threading.Event()

    @worker.handler("jobs", batch=3)
    async def handle(jobs):
        began.set()
        if how == "rate limit":
            raise RateLimited(HOUR)
        await asyncio.sleep(HOUR)

    queue.add_bulk([{"name": name} for name in "abcd"])
    ended = start(worker)
    began.wait(30)
    if how == "rate limit":
        wait_for_count(queue, "waiting", 4)
    worker.stop(grace=0)
    ended.result(30)
    queue.remove_rate_limit_key()
    assert {job.attempts_made for job in queue.list_jobs("waiting").items} == {0}
    assert finish_all(queue) == list("abcd")


def test_hooks_go_around_the_batch_and_middleware_around_each_job(worker, register, queue):
    tenant, events = ContextVar("tenant", default=None), []

    class Watching:
        def around(self, job):
            assert (tenant.get(), current_job()) == (None, job)
            token = tenant.set(job.data)
            if job.data == 3:
                raise ValueError("refused")
            try:
                yield
            except Exception as error:
                events.append((tenant.get(), str(error)))
                raise
            events.append((tenant.get(), "ok"))
            tenant.reset(token)

    @contextmanager
    def hook(job):
        events.append("begin")
        yield
        events.append("end")

    def handle(jobs):
        assert tenant.get() is None
        return [None, ValueError("bad"), None]

    add_many(queue, 4)
    worker.around_job(hook)
    worker.add_middleware(Watching())
    register(handle, batch=4)
    worker.run(burst=True)
    assert events == ["begin", (0, "ok"), (1, "bad"), (2, "ok"), "end"]
    assert nonzero_counts(queue) == {"completed": 2, "failed": 2}


def test_async_middleware_may_wait_and_a_failing_hook_fails_every_job(worker, queue):
    seen = []

    class Slow:
        async def around(self, job):
            await asyncio.sleep(0.001)
            yield
            await asyncio.sleep(0.001)
            seen.append(current_job().data)

    @asynccontextmanager
    async def commit(job):
        yield
        raise OSError("The commit failed.")

    async def handle(jobs):
        return [1, KeyError("own")]

    added = add_many(queue, 2)
    worker.around_job(commit)
    worker.add_middleware(Slow())
    worker.register("jobs", handle, batch=2)
    worker.run(burst=True)
    errors = [queue.get_job(job.id).error for job in added]
    assert (seen, errors) == ([0], ["The commit failed.", "KeyError: 'own'"])


def test_logs_go_to_one_job_or_to_all(worker, register, queue):
    def handle(jobs):
        jobs[1].log("own")
        logging.getLogger("shop").warning("shared")

    added = add_many(queue, 2)
    register(handle, batch=2, capture_logs=True)
    worker.run(burst=True)
    lines = [queue.get_job_logs(job.id).lines for job in added]
    assert lines == [["WARNING shop: shared"], ["own", "WARNING shop: shared"]]


@pytest.mark.parametrize("seed", range(3))
def test_handlers_of_one_queue_each_get_their_own_jobs_once(make_worker, queue, seed):
    chance, seen, running = random.Random(seed), [], set()
    slots, sizes = chance.randint(1, 4), {"a": chance.randint(2, 9), "b": chance.randint(10, 60)}

    async def handle(given):
        jobs = given if isinstance(given, list) else [given]
        running.add(jobs[0].id)
        (name,) = {job.name for job in jobs}
        assert len(jobs) <= sizes.get(name, 1) and len(running) <= slots
        await asyncio.sleep(0)
        seen.extend(job.id for job in jobs)
        running.remove(jobs[0].id)

    worker = make_worker(concurrency=slots)
    for name, size in sizes.items():
        worker.register("jobs", handle, name=name, batch=size, linger=HOUR)
    worker.register("jobs", handle)
    added = queue.add_bulk([{"name": chance.choice("aabbbc")} for _ in range(300)])
    worker.run(burst=True)
    assert sorted(seen) == sorted(job.id for job in added)
    assert nonzero_counts(queue) == {"completed": 300}


def test_a_crash_is_narrowed_down_to_the_job_that_causes_it(spawn, queue):
    first, bad, last = queue.add_bulk([{"name": "batch", "data": n} for n in (1, "crash", 1)])
    assert spawn(batch=10, processes=1, lease=600, max_stalls=0, burst=True).wait(100) == 0
    assert queue.get_job_state(bad.id) == "failed"
    for job in (queue.get_job(first.id), queue.get_job(last.id)):
        assert (job.state, job.attempts_made, job.stalls) == ("completed", 1, 0)


def test_a_stuck_batch_costs_its_process_and_each_job_an_attempt(spawn, queue):
    added = queue.add_bulk([{"name": "batch", "data": "hang", "timeout": 0.05}] * 2)
    spawn(batch=10, processes=1, grace=0)
    for job in added:
        assert wait_for(queue, job, "failed").error == "Timed out after 0.05 s."


def test_a_job_of_a_batch_has_steps_and_cannot_wait(worker, queue, calls):
    def run(job):
        try:
            job.step("note", calls.append, job.data)
            return job.wait("later", HOUR) if job.data == 0 else 1 / (job.attempt - 1)
        except Exception as error:
            return error

    waiting, retried = add_many(queue, 2, attempts=2)
    worker.register("jobs", lambda jobs: [*map(run, jobs)], batch=2, backoff=0)
    worker.run(burst=True)
    assert "cannot wait" in queue.get_job(waiting.id).error
    assert (calls, queue.get_job(retried.id).result) == ([0, 1], 1)


def test_batches_are_full_over_many_groups_and_with_two_handlers(worker, queue, calls, note):
    queue.add_bulk([{"name": "ab"[n % 2], "group": n % 700} for n in range(2000)])
    for name in "ab":
        worker.register("jobs", note, name=name, batch=500)
    worker.run(burst=True)
    assert [len(call) for call in calls] == [500] * 4


def test_a_lingering_batch_outlasts_a_lost_connection(make_worker, start, redis_server, queue):
    with Proxy(redis_server.port) as proxy:
        worker = make_worker(proxy.url)
        worker.register("jobs", lambda jobs: [len(jobs)] * len(jobs), batch=2, linger=HOUR)
        ended = start(worker)
        first = wait_for(queue, queue.add("a"), "active")
        proxy.cut()
        queue.add("a")
        assert wait_for(queue, first, "completed").result == 2
        worker.stop()
        ended.result(30)


def test_run_inline_makes_a_batch_of_one(worker, register):
    register(lambda jobs: [job.data or ValueError("zero") for job in jobs], batch=9)
    assert worker.run_inline(Job("jobs", "1", {"name": "a", "data": "7"})) == 7
    with pytest.raises(ValueError, match="zero"):
        worker.run_inline(Job("jobs", "1", {"name": "a", "data": "0"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 0}, "batch"),
        ({"batch": True}, "batch"),
        ({"batch": 10_001}, "10,000"),
        ({"batch": 2, "linger": -1}, "linger"),
        ({"linger": 1}, "linger needs batch"),
        ({"batch": 2, "isolation": "process"}, "cannot be isolated"),
    ],
)
def test_wrong_options_are_refused(worker, options, message):
    with pytest.raises(InvalidInput, match=message):
        worker.register("jobs", print, **options)
