"""Middleware and headers, from the add to the handler."""

import asyncio
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

import pytest

from queuecore import AsyncConnection, Connection, InvalidInput, QueueFull, Worker

tenant = ContextVar("tenant", default=None)


class Tenancy:
    def on_add(self, job):
        job.headers.setdefault("tenant", tenant.get())

    def around(self, job):
        tenant.set(job.headers.get("tenant"))
        yield


@pytest.fixture
def queue_with(redis_url, prefix):
    connections = []

    def make(*middleware):
        connections.append(Connection(redis_url, prefix, middleware=middleware))
        return connections[-1].queue("jobs")

    token = tenant.set("acme")
    yield make
    tenant.reset(token)
    for connection in connections:
        connection.close()


PATHS = {
    "single": lambda queue: queue.add("job"),
    "bulk": lambda queue: queue.add_bulk([{"name": "job", "data": n} for n in range(3)]),
    "keyed": lambda queue: queue.add_bulk([{"name": "job"}], "key"),
    "drafts": lambda queue: queue.add_job(queue.create_job(2)),
    "flow": lambda queue: queue.add_flow({"name": "a", "children": [{"name": "b"}]}),
    "large flow": lambda queue: queue.add_flow({"name": "a", "children": [{"name": "b"}] * 1001}),
}


@pytest.mark.parametrize("path", PATHS)
def test_every_way_to_add_carries_the_context_to_the_handler(queue_with, make_worker, path):
    PATHS[path](queue := queue_with(Tenancy))
    added, seen = sum(queue.counts().values()), []
    tenant.set(None)
    worker = make_worker(middleware=[Tenancy()], concurrency=20)
    worker.register("jobs", lambda job: seen.append(tenant.get()))
    worker.run(burst=True)
    assert seen == ["acme"] * added


def test_each_async_caller_gives_its_own_context(redis_url, prefix, queue):
    async def main():
        async with AsyncConnection(redis_url, prefix, middleware=[Tenancy]) as connection:

            async def add(name):
                tenant.set(name)
                await connection.queue("jobs").add(name)

            await asyncio.gather(*map(add, "abc"))

    asyncio.run(main())
    jobs = queue.get_jobs(["waiting"])
    assert {job.name: job.headers["tenant"] for job in jobs} == {"a": "a", "b": "b", "c": "c"}


def test_middleware_sees_the_given_headers_and_each_job_s_own_queue(queue_with):
    seen = []

    class Watching:
        def on_add(self, job):
            seen.append((job.queue, job.name, job.data, dict(job.headers)))
            job.headers.pop("drop", None)

    child = {"name": "b", "queue": "other", "data": 2}
    tree = {"name": "a", "data": 1, "headers": {"n": 7, "drop": "x"}, "children": [child]}
    root = (queue := queue_with(Watching)).add_flow(tree).job
    assert seen == [("jobs", "a", 1, {"n": 7, "drop": "x"}), ("other", "b", 2, {})]
    assert queue.get_job(root.id).headers == {"n": 7}


def test_a_repeat_under_one_key_is_the_same_call_whatever_its_headers(queue_with):
    sizes = count(0, 30_000)

    class Growing:
        def around_add(self, jobs):
            padding = "x" * next(sizes)
            for job in jobs:
                job.headers = {"padding": padding} if padding else {}
            yield

    queue, items = queue_with(Growing), [{"name": "job", "data": n} for n in range(50)]
    first, again = (queue.add_bulk(items, "key") for _ in range(2))
    assert [job.id for job in again] == [job.id for job in first]
    assert queue.counts()["waiting"] == 50


def test_around_add_learns_the_ids_or_the_error_and_cannot_hide_it(queue_with):
    seen = []

    class Watching:
        def around_add(self, jobs):
            try:
                yield
                seen.append([job.id for job in jobs])
            except QueueFull as error:
                seen.append(type(error))

    (queue := queue_with(Watching)).set_max_size(1)
    queue.add("job")
    with pytest.raises(QueueFull):
        queue.add("job")
    assert seen == [["1"], QueueFull]


def test_a_bad_header_is_named_and_nothing_is_added(queue_with):
    class Careless:
        def on_add(self, job):
            job.headers["user"] = object() if job.data == 2 else "fine"

    queue = queue_with(Careless)
    with pytest.raises(InvalidInput, match="Middleware.*'user'"):
        queue.add_bulk([{"name": "job", "data": n} for n in range(3)])
    with pytest.raises(InvalidInput, match="header's name"):
        queue.add("job", headers={1: "x"})
    assert not any(queue.counts().values())


@pytest.mark.parametrize("is_async", [False, True])
def test_the_first_is_outermost_around_each_attempt(queue, make_worker, is_async):
    calls = []

    class Noting:
        def __init__(self, name):
            self.name = name

        @contextmanager
        def around(self, job):
            calls.append(f"{self.name}{job.attempt}")
            try:
                yield
            finally:
                calls.append(f"/{self.name}")

        def on_start(self):
            calls.append("start")

        def on_stop(self):
            calls.append("stop")

    async def fail_async(job):
        raise ValueError

    worker = make_worker(middleware=[Noting("a"), Noting("b")])
    worker.register("jobs", fail_async if is_async else lambda job: 1 / 0, attempts=2, backoff=0)
    queue.add("job")
    worker.run(burst=True)
    assert " ".join(calls) == "start start a1 b1 /b /a a2 b2 /b /a stop stop"


class Misspelt:
    def onadd(self, job): ...


class Awaiting:
    async def on_add(self, job): ...


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([Misspelt], "Did you mean on_add"),
        ([Awaiting], "Awaiting's on_add must be a plain def"),
        (["shop.Tenancy"], "not text"),
        (Tenancy(), "must be a list"),
    ],
)
def test_a_mistake_is_refused_at_once(given, cause):
    for make in (Connection, Worker):
        with pytest.raises(InvalidInput, match=cause):
            make("redis://unused", middleware=given)
