import asyncio
import threading
from contextlib import ExitStack, closing

import pytest

from queuecore import AsyncConnection, Connection
from queuecore.transport.client import AsyncClient
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer


class OwnLoop:
    """In a thread, since the browser tests leave a loop running in the main one."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Awaited:
    """An asyncio connection or queue behind the sync interface, so that one test covers both."""

    def __init__(self, wrapped, runner):
        self._wrapped, self._runner = wrapped, runner

    def queue(self, name):
        return Awaited(self._wrapped.queue(name), self._runner)

    def __getattr__(self, name):
        value = getattr(self._wrapped, name)
        if isinstance(value, AsyncClient):  # Which ops.run uses.
            return Awaited(value, self._runner)
        if not callable(value):
            return value

        def call(*args, **kwargs):
            result = value(*args, **kwargs)
            return self._runner.run(result) if asyncio.iscoroutine(result) else result

        return call


@pytest.fixture(params=["sync", "asyncio"])
def connect(request, prefix):
    """Makes connections of each kind, on the test's prefix."""
    with ExitStack() as stack:
        runner = stack.enter_context(OwnLoop()) if request.param == "asyncio" else None

        def make(url, **options):
            kind = AsyncConnection if runner else Connection
            connection = kind(url, **{"prefix": prefix, **options})
            return stack.enter_context(
                closing(Awaited(connection, runner) if runner else connection)
            )

        yield make


@pytest.fixture
def server():
    """A Redis of the test's own, to stop and reconfigure."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy
