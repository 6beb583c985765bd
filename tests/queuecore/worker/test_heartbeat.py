import os
import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuecore import InvalidInput, ops
from queuecore.ops.consume import workers
from queuecore.worker.engine.consumer import QueueConsumer, share_slots
from tests.queuecore.worker.helpers import add_many, wait_for, wait_for_count, workers_of
from tests.support import wait_until


def send(job):
    pass


def control(queue, *arguments):
    queue.control_worker(*arguments)


def count(queue):
    client = ops.client(queue)
    return client.run(workers.survey_workers(client, [queue.name]))[0][queue.name]


def test_a_heartbeat_describes_the_worker_for_the_queues_asked_about(
    make_worker, start, connection, queue
):
    worker = make_worker(name="mailer", lease=20)
    backoff = {"type": "exponential", "delay": 2}
    worker.register("jobs", send, name="hi", concurrency=7, attempts=3, backoff=backoff, timeout=9)
    worker.register("secret", send)
    queue.add("hi")
    start(worker)
    (found,) = wait_until(lambda: [w for w in workers_of(queue) if w.loads[0].completed])
    assert (found.id, found.name, found.kind) == (worker.id, "mailer", "queuedeck")
    assert (found.host, found.pid, found.lease_ms) == (socket.gethostname(), os.getpid(), 20_000)
    assert (found.queues, found.queue_count, found.concurrency) == (["jobs"], 2, 7)
    assert found.memory_bytes > 1 << 20
    assert found.started_at <= found.seen_at
    assert found.loads[0].handlers == [
        workers.HandlerInfo(
            "hi", f"{__name__}.send", "thread", 3, "exponential from 2 s", 9000, None
        )
    ]
    assert "secret" not in repr(found)
    (whole,) = ops.run(connection, workers.list_workers, ["jobs", "secret", "unserved"])
    assert (whole.queues, whole.concurrency) == (["jobs", "secret"], 8)


def test_an_operator_pauses_resizes_resumes_and_stops_a_worker(worker, start, queue):
    together = threading.Barrier(3, timeout=30)
    worker.register("jobs", lambda job: together.wait())
    ended = start(worker)
    wait_until(lambda: count(queue))
    control(queue, worker.id, "pause")
    control(queue, worker.id, "concurrency", 3)
    wait_until(lambda: [w for w in workers_of(queue) if (w.state, w.concurrency) == ("paused", 3)])
    add_many(queue, 3)
    assert count(queue) == 0
    control(queue, worker.id, "resume")
    wait_for_count(queue, "completed", 3)
    control(queue, worker.id, "stop")
    assert ended.result(30) == "dismissed"
    with pytest.raises(workers.WorkerNotFound):
        control(queue, worker.id, "pause")


@pytest.mark.parametrize(
    "arguments", [("w", "restart"), ("w", "concurrency", 0), ("bullmq-0-7", "pause")]
)
def test_a_bad_control_writes_nothing(queue, raw, arguments):
    with pytest.raises(InvalidInput):
        control(queue, *arguments)
    assert not raw.exists(ops.ref(queue).key(workers.KEY))


def test_silent_and_unreadable_entries_are_left_out(worker, start, connection, queue, raw):
    key = ops.ref(queue).key(workers.KEY)
    entries = {
        "dead": "1000 running {}",
        "dead mode": "pause 1.2",
        "odd": "9" * 13 + " x [",
        "": "",
    }
    raw.hset(key, mapping=entries)
    raw.set(ops.ref(connection.queue("broken")).key(workers.KEY), "not a hash")
    assert ops.run(connection, workers.list_workers, ["jobs", "broken"]) == []
    assert raw.hgetall(key) == entries
    worker.register("jobs", send)
    start(worker)
    wait_for(queue, queue.add("job"), "completed")
    wait_until(lambda: not raw.hexists(key, "dead mode"))
    assert raw.pttl(key) > 0


def test_bullmq_workers_are_listed(node, node5, connection, queue):
    node.queue("jobs").worker(name="six")
    node5.queue("jobs").worker()
    node.queue("elsewhere").worker()
    wait_until(lambda: count(queue) == 2)
    found = workers_of(queue)
    assert [(w.kind, w.name, w.controllable) for w in found] == [
        ("bullmq", "127.0.0.1", False),
        ("bullmq", "six", False),
    ]


def test_a_python_bullmq_worker_counts_once_and_only_in_its_database(redis_server, queue, prefix):
    clients = [redis_server.client(client_name=f"{prefix}:jobs:w:py") for _ in range(5)]
    for client, database in zip(clients, (0, 0, 1, 1, 1), strict=True):
        client.select(database)
    assert [worker.name for worker in workers_of(queue)] == ["py"]
    for client in clients:
        client.close()


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 15)), min_size=1), st.integers(0, 99))
def test_shares_never_pass_a_limit_and_favour_the_least_loaded(queue, sizes, free):
    consumers = [QueueConsumer(queue, {}, None, None, None, None) for _ in sizes]
    for consumer, (running, room) in zip(consumers, sizes, strict=True):
        consumer.reserved, consumer.may_have_jobs = running, True
        consumer.resize(running + room)
    shares = share_slots(consumers, free)
    assert sum(shares.values()) <= free
    assert all(0 <= share <= consumer.room for consumer, share in shares.items())
    assert bool(shares.get(min(consumers, key=lambda consumer: consumer.load))) == bool(free)
