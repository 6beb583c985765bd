"""A cancelled handler takes time to stop, and until then it counts towards a concurrency limit."""

import threading

import pytest

from queuecore import ops
from queuecore.ops.consume.claims import exchange
from queuecore.ops.consume.leases import renew_many
from tests.support import wait_until
from tests.support.groups import add, beat, group_keys, names

LIMITS = {
    "group": lambda queue, most: queue.set_group_limits(concurrency=most),
    "queue": lambda queue, most: queue.set_global_concurrency(most),
}


def claim(queue):
    return ops.run(queue, exchange, [], 10, 60_000, "test")


def ends(raw, queue):
    """When each wait for a handler is over."""
    key = ops.ref(queue).key("ext:stopping")
    by_group = [raw.pexpiretime(name) for name in raw.keys(f"{key}-*")]
    return by_group + [score for _, score in raw.zrange(key, 0, -1, withscores=True)]


@pytest.mark.parametrize("limit", LIMITS)
def test_each_cancelled_job_keeps_its_slot_while_its_worker_holds_it(queue, raw, limit):
    LIMITS[limit](queue, 3)
    add(queue, "a1 a2 a3 a4 a5 a6")
    first, second, _ = claim(queue).jobs
    queue.cancel_job(first.id)
    queue.cancel_job(second.id)
    reply = claim(queue)
    assert not reply.jobs
    assert 0 < reply.wait_ms <= 2001
    assert queue.is_maxed() if limit == "queue" else queue.get_group("a").held_by == "concurrency"

    def prolonged():
        ops.client(queue).run(renew_many([(ops.ref(queue), [(first.id, first.token)])], None))
        return max(ends(raw, queue)) > before

    before = max(ends(raw, queue))
    wait_until(prolonged)
    LIMITS[limit](queue, 4)
    assert names(claim(queue).jobs) == "a4"


def test_the_next_jobs_start_once_the_cancelled_handlers_have_stopped(
    connection, raw, worker, start
):
    events, may_end = [], threading.Event()

    def handle(job):
        events.append(job.name)
        if job.name == "a1":
            try:
                may_end.wait()
            finally:
                events.append("a1 ends")

    queues = [connection.queue(limit) for limit in (*LIMITS, "order")]
    for queue in queues:
        LIMITS.get(queue.name, lambda q, _: q.set_group_limits(ordered=True))(queue, 1)
        add(queue, "a1 a2")
        worker.register(queue.name, handle, concurrency=2)
    start(worker)
    wait_until(lambda: len(events) == 3)
    try:
        for queue in queues:
            queue.cancel_job("1")
            add(queue, "a3")
        first = [ends(raw, queue) for queue in queues]
        wait_until(lambda: all(ends(raw, q) > was for q, was in zip(queues, first, strict=True)))
    finally:
        may_end.set()
    wait_until(lambda: len(events) == 12)
    assert events[:6] == ["a1"] * 3 + ["a1 ends"] * 3
    wait_until(lambda: all(queue.counts()["completed"] == 2 for queue in queues))
    for queue in queues:
        beat(queue)
        assert not ends(raw, queue) + list(group_keys(raw, queue))


@pytest.mark.parametrize("limits", [{"concurrency": 1}, {"ordered": True}])
def test_the_wait_outlasts_an_empty_group_and_the_end_of_a_pause(queue, limits):
    queue.set_group_limits(**limits)
    add(queue, "a1")
    queue.cancel_job(claim(queue).jobs[0].id)
    queue.pause_group("a")
    add(queue, "a2 b1")
    queue.resume_group("a")
    assert names(claim(queue).jobs) == "b1"
    queue.resume_group("a")
    assert names(claim(queue).jobs) == "a2"
