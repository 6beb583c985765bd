"""Fixtures for every test: one Redis per test process, and a key prefix per test."""

import signal
import uuid
from contextlib import ExitStack, closing
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from queuecore import Connection
from tests.support.node import Node, NodeProcess
from tests.support.redis_server import RedisServer

pytest_plugins = ["tests.support.django_fixtures", "tests.support.browser"]

# The same examples on every run, and no limit on time: a busy machine must not fail a test.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def redis_server():
    """Shared: a test that stops or reconfigures Redis starts a RedisServer of its own."""
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture(scope="session")
def raw(redis_server):
    """A plain redis-py client, to see and to spoil what is stored."""
    with redis_server.client() as client:
        yield client


@pytest.fixture
def prefix():
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def connection(redis_url, prefix):
    with closing(Connection(redis_url, prefix=prefix)) as connection:
        yield connection


@pytest.fixture
def queue(connection):
    return connection.queue("jobs")


@pytest.fixture(scope="session")
def peer_processes():
    """Returns the process of a package, which starts when it is first asked for."""
    with ExitStack() as stack:
        yield cache(lambda package: stack.enter_context(closing(NodeProcess(package))))


@pytest.fixture
def peer(peer_processes, redis_url, prefix):
    """`peer("bullmq5.7")` is that package of tests/node/package.json, on this test's prefix."""
    with ExitStack() as stack:

        @cache
        def start(package):
            return stack.enter_context(closing(Node(peer_processes(package), redis_url, prefix)))

        yield start


@pytest.fixture(scope="session")
def node_process(peer_processes):
    return peer_processes("bullmq")


@pytest.fixture
def node(peer):
    """Real BullMQ 6."""
    return peer("bullmq")


@pytest.fixture
def node5(peer):
    """The newest BullMQ 5."""
    return peer("bullmq5")
