"""Redis down, hung, restarted, or without its scripts."""

import asyncio
import signal
import traceback

import pytest

from queuecore import AsyncConnection, Connection, ops
from queuecore.errors import RedisUnavailable
from queuecore.ops.inspect.server import ping
from queuecore.ops.inspect.status import queue_statuses
from tests.queuecore.ops.helpers import complete_next, fill, nonzero_counts
from tests.queuecore.transport.conftest import OwnLoop
from tests.queuecore.transport.helpers import working
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer

PASSWORD = "hunter2"


@pytest.fixture
def locked():
    with RedisServer(requirepass=PASSWORD) as server:
        yield server, f"redis://:{PASSWORD}@127.0.0.1:{server.port}"


def error_of(call, *arguments):
    with pytest.raises(RedisUnavailable) as raised:
        call(*arguments)
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    return raised.value


def test_down_is_a_clear_error_and_the_same_client_works_afterwards(connect, locked):
    server, url = locked
    queue = connect(url, retry_for=0.05).queue("jobs")
    server.kill()
    error = error_of(queue.add, "refused")
    assert str(error).startswith(f"Redis at redis://127.0.0.1:{server.port} is not available")
    assert not error.may_have_run

    server.start()
    assert queue.add("accepted").id == "1"


def test_hung_is_a_clear_error_and_the_add_is_made_at_most_once(connect, locked):
    server, url = locked
    queue = connect(url, retry_for=0.05, timeout=0.2).queue("jobs")
    wait_until(lambda: succeeds(queue.add, "first", None))
    before = connect(url).queue("jobs").counts()["waiting"]
    server.process.send_signal(signal.SIGSTOP)
    error = error_of(queue.add, "second")
    assert "no reply in time" in str(error)
    assert error.may_have_run

    server.process.send_signal(signal.SIGCONT)
    assert connect(url).queue("jobs").counts()["waiting"] - before in (0, 1)


def succeeds(call, *arguments):
    """A short timeout can also strike a healthy server on a busy machine."""
    try:
        return call(*arguments)
    except RedisUnavailable:
        return None


def test_many_tasks_do_not_wait_for_a_hung_redis_in_turns(server):
    async def add_many():
        async with AsyncConnection(server.url, retry_for=0, timeout=0.5) as connection:
            await ops.run(connection, ping)
            server.process.send_signal(signal.SIGSTOP)
            adds = [connection.queue("jobs").add("job") for _ in range(5000)]
            # 32 at a time, they would take 78 s.
            async with asyncio.timeout(30):
                return await asyncio.gather(*adds, return_exceptions=True)

    with OwnLoop() as loop:
        assert {type(result) for result in loop.run(add_many())} == {RedisUnavailable}


def test_a_link_that_a_firewall_dropped_is_replaced(connect, proxy, queue):
    troubled = connect(proxy.url, timeout=0.3, retry_for=20).queue("jobs")
    troubled.add("first")
    proxy.silence()
    troubled.add("second")
    assert nonzero_counts(queue) == {"waiting": 2}


def test_a_closed_idle_link_is_no_error_even_without_retries(connect, proxy):
    connection = connect(proxy.url, retry_for=0)
    ops.run(connection, ping)
    assert proxy.cut() == 1
    assert connection.queue("jobs").add("job").id == "1"


def test_flushed_scripts_are_loaded_again(connect, server):
    connection = connect(server.url)
    queue, client = connection.queue("jobs"), server.client()
    calls = [
        lambda: fill(queue, 2),
        lambda: queue.update_data("1", "in a transaction"),
        lambda: ops.run(connection, queue_statuses, ["jobs", "other"])["jobs"],
        lambda: complete_next(queue),
    ]
    for call in calls:
        call()
        client.script_flush()
        call()
    assert nonzero_counts(queue) == {"waiting": 2, "completed": 2}
    assert queue.get_job("1").data == "in a transaction"


def test_a_redis_that_is_loading_has_not_run_the_add(connect):
    with RedisServer(key_load_delay=2000, loading_process_events_interval_bytes=1024) as server:
        fill(connect(server.url).queue("jobs"), 10_000)
        server.client().save()
        server.kill()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tests.support.redis_server.READY", ("loading rdb",))
            server.start()
        error = error_of(connect(server.url, retry_for=0).queue("jobs").add, "job")
    assert "loading" in str(error)
    assert not error.may_have_run


@pytest.mark.parametrize("kind", ["def", "async"])
def test_a_worker_resumes_by_itself_after_a_crash_of_redis(kind, prefix):
    with RedisServer(appendonly="yes", appendfsync="always") as server:
        queue = Connection(server.url, prefix).queue("jobs")
        with working(server.url, prefix, "jobs", kind=kind) as runs:
            queue.wait_for_result(queue.add("before", 1).id, 30)
            server.kill()
            server.start()
            assert queue.wait_for_result(queue.add("after", 2).id, 30) == 2
        assert runs == [("jobs", "1"), ("jobs", "2")]


def test_a_worker_whose_connections_are_cut_three_times_runs_the_next_job(server, prefix):
    queue = Connection(server.url, prefix).queue("jobs")
    with Proxy(server.port) as proxy, working(proxy.url, prefix, "jobs"):
        for _ in range(3):
            wait_until(lambda: server.client().info("clients")["blocked_clients"])
            assert proxy.cut()
        assert queue.wait_for_result(queue.add("next", 1).id, 30) == 1


def test_a_worker_goes_on_when_its_primary_is_demoted_in_a_blocking_read(server, prefix):
    queue, client = Connection(server.url, prefix).queue("jobs"), server.client()
    with RedisServer(repl_diskless_sync_delay=3600) as other, working(server.url, prefix, "jobs"):
        wait_until(lambda: client.info("clients")["blocked_clients"])
        client.replicaof("127.0.0.1", other.port)
        wait_until(lambda: "errorstat_READONLY" in client.info("errorstats"))
        client.replicaof("NO", "ONE")
        assert queue.wait_for_result(queue.add("next", 1).id, 30) == 1
