import time
from contextlib import closing
from random import Random

import pytest

from queuecore import Connection, ops
from queuedeck.duties import Turn, memory
from queuedeck.models.memory import RedisMemory
from queuedeck.services.known_queues import remember
from queuedeck.services.queries import memory as queries
from queuedeck.services.queries.health import redis_health
from queuedeck.services.queries.memory import forecasts, growth_per_second, memory_use, piles
from queuedeck.services.queries.queues import list_queues
from tests.queuedeck.services.queries.attempts import work
from tests.support.redis_server import RedisServer


def sample(*queues):
    for name in queues or ["jobs"]:
        remember(name)
    memory.run(Turn())


@pytest.fixture
def own_redis(deck, prefix):
    with RedisServer() as server, closing(Connection(server.url, prefix=prefix)) as connection:
        deck(REDIS_URL=server.url)
        yield server, connection


def test_the_estimate_is_near_what_every_key_adds_up_to(caller, queue, raw, redis_url):
    random = Random(1)
    queue.add_bulk(
        [{"name": "a", "data": {"x": "y" * random.randint(0, 4000)}} for _ in range(900)]
    )
    work(redis_url, queue)
    # Large and small by turns, which a fixed stride would miss.
    queue.add_bulk([{"name": "b", "data": "z" * (900 * (n % 2))} for n in range(1000)])
    queue.add_bulk([{"name": "c", "delay": 60}] * 200)
    queue.add_bulk([{"name": "d", "priority": 3, "group": "acme"}] * 10)
    sample()
    (use,) = memory_use(caller).items
    keys = raw.scan_iter(ops.ref(queue).key("*"), count=10_000)
    assert use.bytes == pytest.approx(sum(raw.memory_usage(key, 0) for key in keys), rel=0.2)
    states = [(one.state, one.jobs) for one in use.states]
    assert states == [("completed", 900), ("waiting", 1000), ("delayed", 200), ("prioritized", 10)]


def test_logs_count_and_a_corrupt_entry_does_no_harm(caller, queue, raw):
    job = queue.add("job")
    raw.rpush(ops.ref(queue).key(f"{job.id}:logs"), *["line" * 250] * 100)
    raw.lpush(ops.ref(queue).key("wait"), "gone")
    sample()
    assert memory_use(caller).items[0].states[0].bytes > 90_000


def test_a_pile_is_named_until_it_has_a_retention_policy(caller, queue, redis_url, monkeypatch):
    monkeypatch.setattr(queries, "PILE_JOBS", 50)
    queue.add_bulk([{"name": "job"}] * 60)
    remember("jobs")
    assert piles(list_queues(caller).items) == []
    work(redis_url, queue)
    ((name, pile),) = piles(list_queues(caller).items)
    assert (name, pile.state, pile.jobs, pile.bytes) == ("jobs", "completed", 60, None)
    queue.set_retention("completed", count=1000)
    assert piles(list_queues(caller).items) == []


def test_a_few_large_jobs_are_a_pile_too(caller, queue, redis_url, monkeypatch):
    monkeypatch.setattr(queries, "PILE_BYTES", 1_000_000)
    queue.add_bulk([{"name": "job", "data": {"x": "y" * 400_000}}] * 3)
    work(redis_url, queue)
    sample()
    assert [pile.jobs for _, pile in piles(list_queues(caller).items)] == [3]


def test_a_limited_user_sees_only_their_queues(connection, make_user, caller_for):
    for name in ("mail", "payroll"):
        connection.queue(name).add("job")
    sample("mail", "payroll")
    caller = caller_for(make_user("viewer", queues=["mail"]))
    assert [use.queue for use in memory_use(caller).items] == ["mail"]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([1000, 1060], None),
        ([1000, 1060, 1120, 1180], 1),
        ([1000, 1000, 1000], 0),
        ([1000, 1030, 990, 1020, 1000, 1010], 0),
        ([5000, 9000, 1000, 1120, 1240], 2),  # Growth since a clean-up.
        ([1000, 1060, 1120, 500], None),
    ],
)
def test_growth_is_the_trend_since_memory_was_last_freed(sizes, expected):
    history = [[60 * minute, size] for minute, size in enumerate(sizes)]
    assert growth_per_second(history, history[-1][0]) == pytest.approx(expected)


def test_it_says_when_redis_will_be_full(caller, own_redis):
    server, _ = own_redis
    with server.client() as raw:
        used, now = raw.info("memory")["used_memory"], round(time.time())
        history = [[now - ago, used - 1000 * ago] for ago in (600, 400, 200)]
        RedisMemory.objects.create(alias="", history=history)
        assert forecasts(redis_health(caller))[0].full_in is None
        raw.config_set("maxmemory", used + 72_000_000)
    (ahead,) = forecasts(redis_health(caller))
    assert ahead.bytes_per_hour == 3_600_000
    assert ahead.full_in.total_seconds() == pytest.approx(72_000, rel=0.02)
    memory.run(Turn())
    assert len(RedisMemory.objects.get().history) == 4


def test_a_user_who_may_not_run_memory_usage_gets_counts_without_sizes(caller, own_redis):
    server, connection = own_redis
    connection.queue("jobs").add("job")
    with server.client() as raw:
        raw.execute_command("ACL", "SETUSER", "default", "-memory")
    sample()
    (use,) = memory_use(caller).items
    assert (use.bytes, use.states[0].jobs, use.states[0].bytes) == (None, 1, None)
