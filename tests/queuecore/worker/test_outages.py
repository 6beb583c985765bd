"""Each test has a Redis of its own to mistreat."""

import select
import socket
import socketserver
import threading
import time
from contextlib import suppress

import pytest

from queuecore import (
    Connection,
    InvalidInput,
    RedisRefused,
    RedisUnavailable,
    UnsupportedServer,
    ops,
)
from queuecore.ops.consume.claims import exchange
from queuecore.ops.consume.leases import retake_leases
from queuecore.ops.inspect.reading import read_jobs
from queuecore.worker.engine import exchanger
from tests.queuecore.worker.helpers import actions, add_many, wait_for, wait_for_count, workers_of
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer


@pytest.fixture
def redis_server():
    with RedisServer(appendonly="yes") as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def raw(redis_server):
    with redis_server.client() as client:
        yield client


@pytest.fixture
def start(redis_server, start):
    """Stops the workers before their Redis."""
    return start


def is_blocked(raw):
    return raw.info("clients")["blocked_clients"]


def test_the_next_job_runs_after_dropped_connections(worker, start, queue, raw):
    worker.register("jobs", lambda job: None)
    start(worker)
    for _ in range(3):
        wait_until(lambda: is_blocked(raw))
        raw.client_kill_filter(_type="normal", skipme=True)
    wait_for(queue, queue.add("job"), "completed")


def test_it_goes_on_after_its_primary_was_demoted(worker, start, queue, raw, caplog):
    worker.register("jobs", lambda job: None)
    start(worker)
    wait_until(lambda: is_blocked(raw))
    with socket.create_server(("127.0.0.1", 0)) as silent_primary:
        raw.replicaof(*silent_primary.getsockname())
        wait_until(lambda: "redis_down" in actions(caplog))
        raw.replicaof("NO", "ONE")
    wait_for(queue, queue.add("job"), "completed")


def test_results_outlast_an_outage_which_is_logged_once(
    worker, start, queue, redis_server, gate, caplog
):
    ran = []

    @worker.handler("jobs", concurrency=5)
    def run(job):
        ran.append(job.id)
        gate.wait()
        job.log("an outage must not fail the job")

    add_many(queue, 3)
    start(worker)
    wait_until(lambda: len(ran) == 3)
    redis_server.stop()
    gate.set()
    wait_until(lambda: "redis_down" in actions(caplog))
    redis_server.start()
    wait_for_count(queue, "completed", 3)
    wait_until(lambda: "redis_back" in actions(caplog))
    assert len(ran) == 3
    assert actions(caplog) == ["redis_down", "redis_back"]


def test_an_idle_worker_stops_during_an_outage(make_worker, start, queue, redis_server, caplog):
    worker = make_worker(grace=600)
    for name in ["jobs", *"abcdefghijklmnopqrst"]:
        worker.register(name, lambda job: None)
    ended = start(worker)
    wait_for(queue, queue.add("job"), "completed")
    redis_server.kill()
    wait_until(lambda: "redis_down" in actions(caplog))
    worker.stop()
    assert ended.result(30) == "stopped"


def test_it_waits_for_a_redis_that_starts_late(worker, start, queue, redis_server, caplog):
    worker.register("jobs", lambda job: None)
    redis_server.stop()
    start(worker)
    wait_until(lambda: "redis_down" in actions(caplog))
    redis_server.start()
    wait_for(queue, queue.add("job"), "completed")


@pytest.fixture
def lossy_proxy(redis_server):
    """Cuts the connection in place of any reply that contains `.lose`."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            address = ("127.0.0.1", redis_server.port)
            with socket.create_connection(address) as server, suppress(OSError):
                while True:
                    source = select.select([self.request, server], [], [])[0][0]
                    chunk, lose = source.recv(1 << 16), proxy.lose
                    if not chunk or (source is server and lose and lose in chunk):
                        return
                    (self.request if source is server else server).sendall(chunk)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads, proxy.lose = True, None
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        yield proxy
        proxy.shutdown()


def test_a_claim_survives_replies_lost_for_longer_than_one_call_retries(
    make_worker, start, queue, lossy_proxy, caplog
):
    job = queue.add("job", job_id="the-job")
    lossy_proxy.lose, ran = b"the-job", []
    worker = make_worker(f"redis://127.0.0.1:{lossy_proxy.server_address[1]}", lease=600)
    worker.register("jobs", lambda job: ran.append(job.id))
    ended = start(worker, burst=True)
    wait_until(lambda: "redis_down" in actions(caplog))
    assert queue.get_job_state(job.id) == "active"
    lossy_proxy.lose = None
    ended.result(30)
    assert (ran, queue.get_job(job.id).attempts_started) == ([job.id], 1)


def test_it_works_and_is_listed_without_client_config_and_info(
    make_worker, start, redis_server, raw, prefix
):
    raw.execute_command(
        *["ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all", "-client", "-config", "-info"]
    )
    url = redis_server.url.replace("//", "//app:pw@")
    worker = make_worker(url)
    worker.register("jobs", lambda job: None)
    start(worker)
    with Connection(url, prefix) as connection:
        queue = connection.queue("jobs")
        wait_for(queue, queue.add("job"), "completed")
        assert [found.id for found in wait_until(lambda: workers_of(queue))] == [worker.id]


def test_it_drains_a_full_redis(worker, queue, raw):
    worker.register("jobs", lambda job: job.log("done") and None, concurrency=5)
    add_many(queue, 20, remove_on_complete=True)
    raw.config_set("maxmemory", 1)
    worker.run(burst=True)
    assert sum(queue.counts().values()) == 0


def test_a_broken_queue_affects_only_itself(worker, connection, queue, raw, caplog):
    raw.set(ops.ref(connection.queue("broken")).key("wait"), "not a list")
    for name in ("broken", "jobs"):
        worker.register(name, lambda job: None)
    add_many(queue, 5)
    with pytest.raises(RedisRefused, match="wrong type"):
        worker.run(burst=True)
    assert queue.counts()["completed"] == 5
    assert actions(caplog) == ["redis_refused"]


def test_mistakes_in_the_set_up_fail_at_the_start(make_worker, redis_server):
    def run(url):
        worker = make_worker(url)
        worker.register("jobs", lambda job: None)
        worker.run()

    with pytest.raises(InvalidInput):
        run(redis_server.url.replace("redis:", "http:"))
    with pytest.raises(RedisUnavailable, match="password"):
        run(redis_server.url.replace("//", "//nobody:wrong@"))
    with (
        RedisServer(unix=True, rename_command='HELLO ""') as old,
        pytest.raises(UnsupportedServer, match="7.0"),
    ):
        run(old.url)


def test_outages_longer_than_the_lease_run_no_job_again_and_count_no_stall(
    make_worker, start, queue, redis_server, gate, caplog
):
    ran, worker = [], make_worker(lease=2)
    worker.register("jobs", lambda job: ran.append(job.id) or gate.wait(), concurrency=3)
    jobs = add_many(queue, 3)
    start(worker)
    wait_until(lambda: len(ran) == 3)
    for outages in (1, 2):
        redis_server.stop()
        wait_until(lambda: actions(caplog).count("redis_down") == outages)  # noqa: B023
        redis_server.start()
        wait_until(lambda: actions(caplog).count("redis_back") == outages)  # noqa: B023
    gate.set()
    wait_for_count(queue, "completed", 3)
    done = ops.run(queue, read_jobs, [job.id for job in jobs])
    assert (len(ran), {(job.stalls, job.attempts_started) for job in done}) == (3, {(0, 1)})


def test_a_stall_is_taken_back_if_its_worker_was_only_cut_off(queue, raw):
    queue.add_bulk([{"name": "recovered"}, {"name": "not yet"}])
    recovered, spared = ops.run(queue, exchange, [], 2, 60_000, "cut off").jobs
    raw.delete(ops.ref(queue).key(f"{recovered.id}:lock"), ops.ref(queue).key(f"{spared.id}:lock"))
    queue.recover([recovered.id])
    for _ in range(2):
        assert ops.run(queue, retake_leases, [recovered, spared], 60_000) == {spared.id}
        assert queue.get_job(recovered.id).stalls == 0
    assert queue.recover().requeued == []


@pytest.mark.parametrize("is_cancelled", [True, False])
def test_a_late_claim_whose_lease_cannot_be_confirmed_does_not_run(
    make_worker, start, queue, redis_server, monkeypatch, is_cancelled
):
    job, runs = queue.add("job", "late"), []
    faults, delays = [RedisUnavailable("Redis has gone again.")], [1.1]

    def delay_the_claim(reply):
        if b'"late"' in reply and delays:
            if is_cancelled:
                queue.cancel_job(job.id)
            time.sleep(delays.pop())
        return reply

    def fail_once(*arguments, renew=exchanger.renew_leases):
        if faults:
            raise faults.pop()
        return renew(*arguments)

    monkeypatch.setattr(exchanger, "renew_leases", fail_once)
    with Proxy(redis_server.port) as proxy:
        proxy.rewrite = delay_the_claim
        worker = make_worker(proxy.url)
        worker.register("jobs", lambda job: runs.append((job.data, job.attempts_started)))
        last = queue.add("job", "next")
        ended = start(worker)
        wait_for(queue, last, "completed")
        wait_for(queue, job, "cancelled" if is_cancelled else "completed")
        worker.stop()
        ended.result(30)
    assert sorted(runs) == [("late", 2)] * (not is_cancelled) + [("next", 1)]
