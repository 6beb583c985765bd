"""Waiting for replicas, and following Sentinel through a failover."""

import signal

import pytest

from queuecore import Connection, ops
from queuecore.errors import NotReplicated, RedisUnavailable
from queuecore.ops.inspect.server import ping
from tests.queuecore.transport.helpers import Producer, working
from tests.support import wait_until
from tests.support.proxy import Proxy, each_once
from tests.support.redis_server import RedisServer
from tests.support.topologies import Sentinels, replicated


@pytest.fixture(scope="module")
def pair():
    with replicated() as servers:
        yield servers


@pytest.fixture
def lagging(pair):
    """The primary, while its replica is frozen."""
    primary, replica = pair
    replica.process.send_signal(signal.SIGSTOP)
    yield primary
    replica.process.send_signal(signal.SIGCONT)


def test_an_add_returns_once_the_replica_has_the_job(connect, pair):
    primary, replica = pair
    queue = connect(f"{primary.url}?wait_replicas=1&wait_timeout=30").queue("jobs")
    for data in ("small", "x" * (2 << 20)):
        assert (
            replica.client().hget(ops.ref(queue).key(queue.add("job", data).id), "data")
            == f'"{data}"'
        )


def test_an_add_that_no_replica_confirms_says_so(connect, lagging):
    queue = connect(f"{lagging.url}?wait_replicas=1&wait_timeout=0.05").queue("jobs")
    with pytest.raises(NotReplicated, match="only 0 of 1 replicas") as raised:
        queue.add("job")
    assert raised.value.may_have_run
    assert queue.counts()["waiting"] == 1


def test_a_resent_add_waits_for_the_replica_too(connect, lagging):
    """From Redis 7.2 on, WAIT returns at once on a connection that has written nothing."""
    with Proxy(lagging.port) as proxy:
        queue = connect(f"{proxy.url}?wait_replicas=1&wait_timeout=0.05").queue("jobs")
        with pytest.raises(NotReplicated):
            queue.add("loads the script")
        proxy.drop_reply = each_once()
        with pytest.raises(NotReplicated):
            queue.add("job")
        assert proxy.dropped


def test_an_add_repeated_under_its_key_waits_for_the_replica_too(connect, lagging):
    for _ in range(2):
        queue = connect(f"{lagging.url}?wait_replicas=1&wait_timeout=0.05").queue("jobs")
        with pytest.raises(NotReplicated):
            queue.add_bulk([{"name": "job"}], idempotency_key="once")


def test_a_url_that_names_a_replica_reads_and_explains_why_it_cannot_write(connect, pair):
    queue = connect(pair[1].url, retry_for=0).queue("jobs")
    assert queue.counts()["waiting"] == 0
    with pytest.raises(RedisUnavailable, match="(?i)read ?only replica") as raised:
        queue.add("job")
    assert not raised.value.may_have_run


@pytest.fixture(scope="module")
def sentinels():
    with Sentinels(down_after_ms=60_000) as sentinels:
        yield sentinels


def test_a_sentinel_that_is_down_is_passed_over(connect, sentinels):
    with RedisServer() as gone:
        url = sentinels.url.replace("@", f"@127.0.0.1:{gone.port},")
        gone.kill()
        assert connect(url, retry_for=0).queue("jobs").add("job").id == "1"


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("/jobs", "/other", "Sentinel knows no service 'other'"),
        ("sentinel-secret", "bad-secret", "sentinel_password"),
        ("data-secret", "bad-secret", "refused the user name or password"),
    ],
)
def test_a_mistake_in_a_sentinel_url_is_named(right, wrong, message, connect, sentinels):
    with pytest.raises(RedisUnavailable, match=message) as raised:
        ops.run(connect(sentinels.url.replace(right, wrong), retry_for=0), ping)
    assert "secret" not in str(raised.value)


def test_a_plain_url_for_a_sentinel_is_corrected(connect, sentinels):
    url = f"redis://:{sentinels.OWN_PASSWORD}@127.0.0.1:{sentinels.sentinel.port}"
    with pytest.raises(RedisUnavailable, match=r"Start the URL with redis\+sentinel://"):
        ops.run(connect(url), ping)


def test_the_primary_serves_on_while_sentinel_is_away(connect, sentinels, monkeypatch):
    monkeypatch.setattr("queuecore.transport.topology.RECHECK_SECONDS", 0)
    with Proxy(sentinels.sentinel.port) as proxy:
        url = sentinels.url.replace(f":{sentinels.sentinel.port}/", f":{proxy.port}/")
        queue = connect(url).queue("jobs")
        queue.add("first")
        proxy.drop_reply = lambda command: True
        assert queue.add("second").id == "2"
        assert proxy.dropped


def test_a_crash_of_the_primary_under_load_loses_no_confirmed_job(prefix):
    with Sentinels(down_after_ms=1000) as sentinels:
        queue = Connection(f"{sentinels.url}&wait_replicas=1", prefix).queue("jobs")
        # The new primary has no replica to wait for.
        later = Connection(sentinels.url, prefix, retry_for=60).queue("jobs")
        with working(sentinels.url, prefix, "jobs", lease=1):
            with Producer(queue) as producer:
                producer.adds_more(100)
                sentinels.primary.kill()
                assert later.add("across the failover", -1)
                producer.in_doubt.append(-1)
                producer.queue = later
                producer.adds_more(100)
            assert sentinels.primary_port() == sentinels.replica.port
            producer.check_all_completed_once()


def test_clients_leave_a_primary_that_was_replaced_but_still_takes_writes(prefix):
    with Sentinels(down_after_ms=60_000) as sentinels:
        queue = Connection(sentinels.url, prefix).queue("jobs")
        old, new = (
            server.client(password=sentinels.PASSWORD)
            for server in (sentinels.primary, sentinels.replica)
        )
        with working(sentinels.url, prefix, "jobs", lease=1), Producer(queue) as producer:
            producer.adds_more()
            sentinels.ask("FAILOVER", "jobs")
            wait_until(lambda: sentinels.primary_port() == sentinels.replica.port)
            # Sentinel would demote it in ten seconds, and so end the test's need to notice.
            old.execute_command("ACL", "SETUSER", "default", "-replicaof", "-slaveof", "-client")
            completed = new.zcard(ops.ref(queue).key("completed"))
            wait_until(lambda: new.zcard(ops.ref(queue).key("completed")) > completed + 50)
            assert old.info("replication")["role"] == "master"
