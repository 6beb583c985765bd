"""The asyncio client's sockets: cancelled, dropped, or sent what was not asked for."""

import asyncio
import gc

import pytest

from queuecore import AsyncConnection, ops
from queuecore.errors import RedisUnavailable
from queuecore.ops.inspect.server import ping, wait_for_marker
from tests.queuecore.transport.conftest import OwnLoop
from tests.support import wait_until


@pytest.fixture
def loop():
    with OwnLoop() as loop:
        yield loop


def test_the_reply_to_a_cancelled_call_reaches_no_other(loop, redis_url, prefix):
    async def cancel_and_go_on():
        async with AsyncConnection(redis_url, prefix) as connection:
            queue = connection.queue("jobs")
            await queue.add("first", job_id="first")
            for turns in range(20):
                call = asyncio.ensure_future(queue.counts())
                for _ in range(turns):
                    await asyncio.sleep(0)
                call.cancel()
                assert (await queue.get_job("first")).name == "first"

    loop.run(cancel_and_go_on())


def test_a_wait_may_outlast_the_deadline_of_the_call_before_it(loop, redis_url, prefix):
    async def wait():
        async with AsyncConnection(redis_url, prefix, retry_for=0, timeout=1) as connection:
            await ops.run(connection, ping)
            return await ops.run(connection, wait_for_marker, ["jobs"], 1.3)

    assert loop.run(wait()) is None


def test_a_call_keeps_its_own_deadline_after_a_long_wait(loop, proxy, prefix, queue):
    async def wait_then_hang():
        async with AsyncConnection(proxy.url, prefix, retry_for=0, timeout=1) as connection:
            await ops.run(connection, ping)
            await asyncio.sleep(1.1)
            assert await ops.run(connection, wait_for_marker, ["jobs"], 600) == "jobs"
            proxy.silence()
            async with asyncio.timeout(30):
                await ops.run(connection, ping)

    queue.add("wakes the wait")
    with pytest.raises(RedisUnavailable, match="no reply in time"):
        loop.run(wait_then_hang())


@pytest.mark.parametrize("extra", [b":1\r\n", b"not the protocol\r\n"])
def test_a_link_with_more_than_its_reply_is_not_trusted(loop, proxy, prefix, extra):
    async def add():
        async with AsyncConnection(proxy.url, prefix) as connection:
            queue = connection.queue("jobs")
            await queue.add("first")
            extras = [extra]
            proxy.rewrite = lambda chunk: chunk + extras.pop() if extras else chunk
            return [(await queue.add("later")).id for _ in range(2)]

    assert loop.run(add()) == ["2", "3"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_connection_that_is_dropped_unclosed_frees_its_socket(loop, server):
    async def use_and_drop():
        for _ in range(5):
            await ops.run(AsyncConnection(server.url), ping)
        gc.collect()

    with server.client() as client:
        before = len(client.client_list())
        loop.run(use_and_drop())
        wait_until(lambda: len(client.client_list()) <= before)


def test_a_redis_with_too_many_clients_is_not_waited_for(loop, server):
    async def use():
        async with AsyncConnection(server.url, retry_for=0) as connection:
            await ops.run(connection, ping)

    with server.client() as client:
        client.config_set("maxclients", 1)
        for _ in range(20):
            with pytest.raises(RedisUnavailable, match="max number of clients|reset|closed|pipe"):
                loop.run(use())
