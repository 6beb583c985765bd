"""Finishing stays short for Redis with a huge result for a parent, or very many jobs running."""

from random import Random

import pytest

from queuecore import Connection, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from tests.queuecore.ops.helpers import claim, complete_next, fill, finish
from tests.support.proxy import Proxy, each_once

LARGE = "x" * (1 << 20)


@pytest.fixture
def parts(connection, queue):
    children = [{"name": name, "queue": "parts", "job_id": name} for name in "ab"]
    queue.add_flow({"name": "parent", "job_id": "p", "children": children})
    return connection.queue("parts")


def results(raw, queue):
    stored = raw.hgetall(ops.ref(queue).key("p:processed"))
    return {key.rpartition(":")[2]: len(value) for key, value in stored.items()}


def test_a_large_result_reaches_the_parent_without_being_read_back(raw, queue, parts):
    complete_next(parts, 1)
    (job,) = claim(parts)
    # Were it copied from the child, the parent would get this.
    raw.hset(ops.ref(parts).key("b"), "returnvalue", "0")
    assert finish(parts, outcomes.completed(job, LARGE)) == {}
    assert queue.children_results("p")[ops.ref(parts).key("b")] == LARGE
    assert queue.get_job_state("p") == "waiting"


@pytest.mark.parametrize("meanwhile", ["lost", "cancelled", "parent removed", "done and removed"])
def test_a_refused_large_result_leaves_the_parent_as_it_was(raw, queue, parts, meanwhile):
    (job,) = claim(parts)
    if meanwhile == "cancelled":
        parts.cancel_job("a")
    elif meanwhile == "done and removed":
        finish(parts, outcomes.completed(job, 1))
        raw.delete(ops.ref(parts).key("a"))
        raw.delete(ops.ref(parts).key("completed"))
    else:
        raw.delete(ops.ref(parts).key("a:lock"))
    if meanwhile == "parent removed":
        raw.delete(ops.ref(queue).key("p"), ops.ref(queue).key("p:dependencies"))
    assert set(finish(parts, outcomes.completed(job, LARGE))) == {"a"}
    assert results(raw, queue) == ({"a": 1} if meanwhile == "done and removed" else {})


def test_a_large_result_whose_reply_is_lost_is_stored_once(raw, redis_server, prefix, queue, parts):
    (job,) = claim(parts)
    with Proxy(redis_server.port) as proxy, Connection(proxy.url, prefix=prefix) as connection:
        once = each_once()
        proxy.drop_reply = lambda command: command[0] == b"HSETNX" and once(command)
        assert finish(connection.queue("parts"), outcomes.completed(job, LARGE)) == {}
        assert proxy.dropped
    assert results(raw, queue) == {"a": len(LARGE) + 2}


def test_a_corrupt_parent_does_not_keep_a_large_result_from_its_job(raw, queue, parts):
    raw.set(ops.ref(queue).key("p:processed"), "x")
    complete_next(parts, LARGE)
    assert parts.get_job("a").result == LARGE


def test_a_job_that_got_its_parent_after_the_claim_still_gives_it_a_large_result(raw, queue, parts):
    (job,) = claim(parts)
    del job.fields["parentKey"]
    assert finish(parts, outcomes.completed(job, LARGE)) == {}
    assert results(raw, queue) == {"a": len(LARGE) + 2}


def test_jobs_leave_a_long_active_list_from_any_place(raw, queue):
    fill(queue, 2730)
    running, random = [job for _ in range(6) for job in claim(queue, 500)], Random(1)
    for pick in (
        lambda jobs: jobs[-40:],
        lambda jobs: jobs[1300:1313],
        lambda jobs: random.sample(jobs, 400),
    ):
        done = pick(running)
        ends = [outcomes.completed(job, None) for job in done]
        assert ops.run(queue, exchange, ends, 0, 30_000, "test").refused == {}
        ids = {job.id for job in done}
        running = [job for job in running if job.id not in ids]
        assert raw.lrange(ops.ref(queue).key("active"), 0, -1) == [j.id for j in running[::-1]]
