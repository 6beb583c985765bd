"""Events carry results, so their stream is bounded in bytes as well as in number."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from queuecore import Queue, ops
from queuecore.ops.inspect import events
from queuecore.ops.inspect.events import read_events
from tests.queuecore.ops.helpers import complete_next, fill, keys_of
from tests.support import wait_until
from tests.support.progress import update_progress
from tests.support.redis_server import RedisServer

MIB = 1 << 20
LARGE = "x" * 500_000


def stream_bytes(raw, queue):
    return raw.memory_usage(ops.ref(queue).key("events"), samples=0)


def test_large_results_that_are_removed_do_not_fill_redis():
    with RedisServer() as server, server.client() as raw, Queue("jobs", server.url) as queue:
        raw.config_set("maxmemory", "64mb")
        for _ in range(200):
            job = queue.add("x", remove_on_complete=True)
            complete_next(queue, LARGE)
        assert 30 * MIB < stream_bytes(raw, queue) < 36 * MIB
        assert queue.wait_for_result(job.id, 5) == LARGE
        assert raw.zcard(ops.ref(queue).key("ext:event-bytes")) < 150


def test_large_progress_is_bounded_too(queue, raw):
    job = queue.add("x")
    for _ in range(100):
        ops.run(queue, update_progress, job.id, LARGE)
    assert stream_bytes(raw, queue) < 36 * MIB
    queue.obliterate()
    assert keys_of(raw, queue) == set()


def test_small_results_leave_every_event_and_no_further_key(queue, raw):
    fill(queue, 50)
    for _ in range(50):
        complete_next(queue, "x" * 500)
    ops.run(queue, events.free_events)
    assert [event.name for event in ops.run(queue, read_events)].count("completed") == 50
    assert "ext:event-bytes" not in keys_of(raw, queue)


@pytest.mark.parametrize(("grace", "is_freed"), [(0, True), (3600, False), (10**10 // 4, False)])
def test_clean_frees_the_events_of_any_worker(queue, node, raw, grace, is_freed):
    theirs = node.queue(queue.name)
    jobs = fill(queue, 12, remove_on_complete=True)
    for _ in jobs:
        theirs.complete(theirs.claim()["id"], LARGE)
    assert queue.clean("completed", grace) == 0
    assert (stream_bytes(raw, queue) < 2 * MIB) == is_freed
    assert queue.wait_for_result(jobs[-1].id, 5) == LARGE


def is_listening(client, queue):
    return client["name"].startswith(queue.prefix) and client["cmd"] == "xread"


def test_those_who_wait_get_whole_results_while_the_stream_is_trimmed(queue, node, raw):
    fill(queue, 70, remove_on_complete=True)
    oldest = ops.run(queue, read_events, limit=1)[0].id
    for _ in range(70):
        complete_next(queue, LARGE)
    job = queue.add("x", remove_on_complete=True)
    with ThreadPoolExecutor() as pool:
        ours = pool.submit(queue.wait_for_result, job.id, 30)
        theirs = pool.submit(node.queue(queue.name).wait_until_finished, job.id, 30_000)
        wait_until(lambda: any(is_listening(client, queue) for client in raw.client_list()))
        complete_next(queue, f"{LARGE}!")
        assert ours.result() == theirs.result() == f"{LARGE}!"
    assert ops.run(queue, read_events, limit=1)[0].id != oldest
