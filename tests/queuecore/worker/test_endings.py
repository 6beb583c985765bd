"""`on_end` hears of every ending, and costs nothing where there is none."""

import os
import threading
import time
from collections import Counter

import pytest

from queuecore import ops
from queuecore.ops.consume import endings
from queuecore.ops.consume.claims import exchange
from queuecore.worker import endings as delivery
from tests.queuecore.worker.helpers import actions, add_many
from tests.support import wait_until


class Listening:
    def __init__(self):
        self.jobs = []

    def on_end(self, job):
        self.jobs.append(job)

    def states(self):
        return sorted((job.name, job.state) for job in self.jobs)


def handle(job):
    if job.name == "killed":
        os._exit(9)
    if job.name in ("raised", "child") or (job.name == "retried" and job.attempt == 1):
        raise ValueError("boom")
    return {"done": job.data}


@pytest.fixture
def heard():
    return Listening()


@pytest.fixture
def listener(make_worker, heard):
    def make(*first, **options):
        worker = make_worker(middleware=[*first, heard], **options)
        worker.register("jobs", handle, backoff=0)
        return worker

    return make


@pytest.fixture
def listen(queue):
    """As if a worker with an `on_end` had been here."""
    return lambda wanted="all": ops.client(queue).run(endings.listen([(ops.ref(queue), wanted)]))


@pytest.fixture
def leftovers(raw, prefix):
    def find():
        keys = [*raw.scan_iter(f"{prefix}:jobs:*", count=10_000)]
        marked = [key for key in keys if raw.type(key) == "hash" and raw.hexists(key, "ext.ending")]
        return [key for key in keys if ":ext:end" in key] + marked

    return find


def test_every_ending_is_heard_once(queue, listener, heard, listen, raw, leftovers):
    listen()
    stalled = queue.add("stalled")
    ops.run(queue, exchange, [], 1, 60_000, "gone")
    raw.delete(f"{queue.prefix}:jobs:{stalled.id}:lock")
    queue.add("completed", 7)
    queue.add("retried", attempts=2)
    queue.add("raised")
    queue.add("killed")
    queue.add("expired", expires=0.001)
    queue.cancel_job(queue.add("cancelled", delay=3600).id)
    child = {"name": "child", "on_failure": "fail_parent"}
    queue.add_flow({"name": "parent", "children": [child]})
    worker = listener(max_stalls=0)
    worker.register("jobs", handle, name="killed", isolation="process")
    time.sleep(0.002)
    worker.run(burst=True)
    assert heard.states() == [
        ("cancelled", "cancelled"),
        ("child", "failed"),
        ("completed", "completed"),
        ("expired", "cancelled"),
        ("killed", "failed"),
        ("parent", "failed"),
        ("raised", "failed"),
        ("retried", "completed"),
        ("stalled", "failed"),
    ]
    jobs = {job.name: job for job in heard.jobs}
    assert (jobs["completed"].result, jobs["raised"].error) == ({"done": 7}, "boom")
    assert leftovers() == []


def test_a_job_is_heard_as_it_ended_though_it_is_gone_or_runs_again(
    queue, listener, heard, listen, leftovers
):
    listen()
    queue.cancel_job(queue.add("twice", 1, job_id="twice").id)
    queue.retry_job("twice")
    queue.cancel_job(queue.add("deleted", 2, job_id="deleted").id)
    queue.remove_job("deleted")
    queue.add("discarded", 3, remove_on_complete=True, headers={"tenant": "acme"})
    queue.add("raised", 4, remove_on_fail=True)
    listener().run(burst=True)
    assert [
        (job.data, job.state, job.result) for job in sorted(heard.jobs, key=lambda j: j.data)
    ] == [
        (1, "cancelled", None),
        (1, "completed", {"done": 1}),
        (2, "cancelled", None),
        (3, "completed", {"done": 3}),
        (4, "failed", None),
    ]
    assert [job.headers for job in heard.jobs if job.data == 3] == [{"tenant": "acme"}]
    assert leftovers() == []


def test_the_first_listener_hears_what_ended_before_any_worker_came(
    queue, connection, listener, heard
):
    queue.cancel_job(queue.add("cancelled").id)
    queue.add_flow({"name": "orphaned", "children": [{"name": "child", "queue": "other"}]})
    connection.queue("other").drain()
    for _ in range(2):
        listener().run(burst=True)
    assert heard.states() == [("cancelled", "cancelled"), ("orphaned", "failed")]


def test_a_running_worker_hears_of_a_cancel_and_of_a_backlog(queue, listener, heard, start):
    queue.pause()
    start(listener(concurrency=20))
    queue.cancel_job(queue.add("cancelled").id)
    wait_until(lambda: heard.jobs)
    add_many(queue, 1000, remove_on_complete=True)
    queue.resume()
    wait_until(lambda: len(heard.jobs) >= 1001)
    assert set(Counter(job.id for job in heard.jobs).values()) == {1}


def test_slow_hooks_run_side_by_side(queue, listener):
    together = threading.Barrier(3)

    class Meeting:
        met = 0

        def on_end(self, job):
            if not self.met:
                together.wait(30)
                self.met = 1

    add_many(queue, 3 * delivery.BATCH)
    listener(meeting := Meeting(), concurrency=50).run(burst=True)
    assert meeting.met


def test_an_ending_is_delivered_again_if_its_worker_dies(queue, listener, heard, listen, start):
    listen()
    queue.cancel_job(queue.add("cancelled").id)
    assert len(ops.run(queue, endings.take_endings, [], 10, 1)) == 1
    start(listener())
    assert wait_until(heard.states) == [("cancelled", "cancelled")]


def test_a_hook_that_raises_is_tried_again_and_then_given_up(
    queue, listener, heard, monkeypatch, caplog, leftovers
):
    class Broken:
        async def on_end(self, job):
            if job.name == "bad":
                raise ValueError

    monkeypatch.setattr(delivery, "RETRY_MS", 0)
    queue.add_bulk([{"name": "bad"}, {"name": "good"}])
    listener(Broken).run(burst=True)
    assert Counter(job.name for job in heard.jobs) == {"bad": 5, "good": 1}
    assert (actions(caplog).count("on_end_abandoned"), queue.counts()["completed"]) == (1, 2)
    assert leftovers() == []


def test_a_burst_runs_the_jobs_that_on_end_adds(queue, listener, heard):
    class Chaining:
        def on_end(self, job):
            if job.data < 2:
                queue.add("job", job.data + 1)

    queue.add("job", 0)
    listener(Chaining).run(burst=True)
    assert [job.data for job in heard.jobs] == [0, 1, 2]


def test_nothing_is_noted_for_nobody(queue, worker, raw, listen, leftovers):
    worker.register("jobs", handle)
    queue.cancel_job(queue.add("cancelled").id)
    queue.add_bulk([{"name": "completed"}, {"name": "raised"}])
    worker.run(burst=True)
    assert not any("ext.end" in name for name in raw.hkeys(f"{queue.prefix}:jobs:meta"))
    queue.clean("cancelled")
    listen("unsuccessful")
    queue.add("completed")
    worker.run(burst=True)
    assert leftovers() == []


def test_endings_stop_piling_up_once_the_listeners_are_gone(
    queue, worker, raw, listen, start, leftovers
):
    listen()
    queue.cancel_job(queue.add("deleted", job_id="deleted").id)
    queue.remove_job("deleted")
    queue.cancel_job(queue.add("kept").id)
    assert len(leftovers()) == 3
    long_ago = int(time.time() - 600) * 1000
    raw.hset(f"{queue.prefix}:jobs:meta", "ext.listeners", f"{long_ago} {long_ago}")
    worker.register("jobs", handle)
    start(worker)
    wait_until(lambda: not leftovers())
    queue.cancel_job(queue.add("later", delay=60).id)
    assert leftovers() == []


def test_obliterate_takes_the_endings_too(queue, listen, raw):
    listen()
    queue.change_jobs("cancel", [job.id for job in add_many(queue, 1500)])
    queue.obliterate()
    assert list(raw.scan_iter(f"{queue.prefix}:*", count=10_000)) == []
