"""Workflows where they meet concurrency, outages, groups, expiry and middleware."""

import asyncio
from contextlib import closing

import pytest

from queuecore import ChildFailed, Connection, Worker
from tests.queuecore.ops.helpers import claim
from tests.queuecore.worker.helpers import wait_for
from tests.support import wait_until
from tests.support.redis_server import RedisServer


def test_tasks_that_share_a_name_are_refused_and_not_mixed_up(queue, worker):
    @worker.handler("jobs", attempts=3)
    async def flow(job):
        async def one(item):
            return await job.step(f"fetch-{item}" if job.data else "fetch", str, item)

        return await asyncio.gather(*map(one, "ab"))

    shared, own = queue.add("flow", False), queue.add("flow", True)
    worker.run(burst=True)
    assert "Two tasks or threads of the job use the name 'fetch'" in queue.get_job(shared.id).error
    assert queue.get_job(own.id).result == ["a", "b"]


def test_a_failure_lets_the_steps_beside_it_be_stored(queue, worker, ran):
    async def charge():
        await asyncio.sleep(0.05)
        ran("charge")

    @worker.handler("jobs", attempts=2)
    async def flow(job):
        steps = job.step("charge", charge), job.step("ship", lambda: 1 / (job.attempt - 1))
        await asyncio.gather(*steps, job.wait_for("go"))

    job = queue.add("flow")
    worker.run(burst=True)
    waiting = queue.get_job(job.id)
    assert (waiting.attempts_made, waiting.state, ran.counts()) == (1, "delayed", {"charge": 1})


def test_a_task_group_can_wait(queue, worker):
    @worker.handler("jobs")
    async def flow(job):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job.wait_for(name)) for name in "ab"]
        return [task.result() for task in tasks]

    job = queue.add("flow")
    for name in "ba":
        worker.run(burst=True)
        queue.signal(job.id, name, name)
    worker.run(burst=True)
    assert queue.get_job(job.id).result == ["a", "b"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_child_that_fails_its_parent(queue, worker, nested):
    vital = {"name": "child", "on_failure": "fail_parent"}

    @worker.handler("jobs", name="flow")
    def flow(job):
        try:
            job.wait_for_children(
                "c", [{"name": "child", "children": [vital]} if nested else vital]
            )
        except ChildFailed:
            return "caught"

    worker.register("jobs", lambda job: 1 / 0, name="child")
    job = queue.add("flow")
    worker.run(burst=True)
    assert queue.get_job_state(job.id) == ("completed" if nested else "failed")


def test_a_crash_in_each_stretch_does_not_add_up(queue, worker, raw):
    worker.register("jobs", lambda job: [job.wait_for("go") for _ in range(2)])
    job = queue.add("flow")
    for _ in range(2):
        claim(queue)
        raw.delete(f"{queue.prefix}:jobs:{job.id}:lock")
        queue.recover(max_stalls=1)
        worker.run(burst=True)
        queue.signal(job.id, "go")
    worker.run(burst=True)
    assert queue.get_job_state(job.id) == "completed"


def test_a_suspended_job_frees_its_groups_slot_and_keeps_an_ordered_place(queue, worker):
    queue.set_group_limits("capped", concurrency=1)
    queue.set_group_limits("ordered", ordered=True)
    worker.register("jobs", lambda job: job.wait_for("go"), concurrency=4)
    jobs = [queue.add("flow", group=group) for group in ("capped", "ordered") for _ in "12"]
    worker.run(burst=True)
    assert [queue.get_job_state(job.id) for job in jobs] == [*["delayed"] * 3, "waiting"]
    queue.signal(jobs[2].id, "go")
    worker.run(burst=True)
    assert [queue.get_job_state(job.id) for job in jobs[2:]] == ["completed", "delayed"]


def test_a_job_that_has_begun_does_not_expire_and_has_one_ending(queue, make_worker, start, raw):
    class Watcher:
        ended = []

        def on_add(self, job):
            job.headers["via"] = "middleware"

        def on_end(self, job):
            self.ended.append((job.name, job.state, job.headers))

    worker = make_worker(middleware=[Watcher()])
    worker.register(
        "jobs", lambda job: job.wait_for_children("c", [{"name": job.wait_for("go")}]), name="flow"
    )
    worker.register("jobs", lambda job: None, name="child")
    job = queue.add("flow", expires=60)
    start(worker)
    wait_for(queue, job, "delayed")
    raw.hincrby(f"{queue.prefix}:jobs:{job.id}", "timestamp", -3_600_000)
    queue.signal(job.id, "go", "child")
    wait_until(lambda: len(Watcher.ended) > 1)
    assert sorted(Watcher.ended) == [
        ("child", "completed", {"via": "middleware"}),
        ("flow", "completed", {}),
    ]


def test_a_step_that_ends_during_an_outage_is_stored_after_it(start):
    runs = []
    with (
        RedisServer(appendonly="yes", appendfsync="always") as server,
        closing(Connection(server.url)) as connection,
    ):
        worker, queue = Worker(server.url), connection.queue("jobs")

        @worker.handler("jobs")
        def flow(job):
            job.step("first", lambda: (server.stop(), runs.append("first")))
            job.step("second", runs.append, "second")

        job = queue.add("flow")
        ended = start(worker)
        wait_until(lambda: runs)
        assert runs == ["first"]
        server.start()
        assert len(wait_for(queue, job, "completed").steps) == 2
        worker.stop()
        ended.result(30)
    assert runs == ["first", "second"]
