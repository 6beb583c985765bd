"""The next read is on its way while the caller works on the last one's result."""

import pytest

from queuecore import Connection, ops
from queuecore.errors import RedisRefused, RedisUnavailable
from queuecore.ops.inspect.reading import read_jobs
from queuecore.transport.steps import command
from tests.support import wait_until
from tests.support.proxy import each_once


def run_ahead(queue, *commands):
    return ops.client(queue).run_ahead(command(ops.ref(queue), *parts) for parts in commands)


def echoes(queue, count):
    return run_ahead(queue, *(("ECHO", number) for number in range(count)))


def test_it_is_one_ahead_and_the_caller_can_use_redis_meanwhile(queue, raw):
    queue.counts()  # A new connection first asks what kind of server it has.
    keys = [ops.ref(queue).key(name) for name in "abc"]
    results = run_ahead(queue, *(("INCRBY", key, by) for by, key in enumerate(keys)))
    assert next(results) == 0
    wait_until(lambda: raw.exists(keys[1]))
    assert ops.run(queue, command, "MGET", *keys) == ["0", "1", None]
    assert list(results) == [1, 2]


def test_reads_that_send_nothing_keep_their_places(queue):
    queue.add("job")
    reads = (read_jobs(ops.ref(queue), ids) for ids in ([], ["1"], [], [], ["1", "2"], []))
    assert [len(jobs) for jobs in ops.client(queue).run_ahead(reads)] == [0, 1, 0, 0, 2, 0]


def test_an_unread_reply_reaches_nobody_and_its_link_is_closed(server):
    with Connection(server.url) as connection, server.client() as admin:
        queue = connection.queue("jobs")
        for _ in range(5):
            assert next(echoes(queue, 3)) == "0"
            assert ops.run(queue, command, "ECHO", "own") == "own"
        wait_until(lambda: len(admin.client_list()) == 2)


def test_lost_replies_are_asked_for_again(proxy, prefix):
    with Connection(proxy.url, prefix=prefix) as connection:
        queue = connection.queue("jobs")
        queue.counts()
        proxy.drop_reply = each_once()
        assert list(echoes(queue, 4)) == ["0", "1", "2", "3"]


def test_an_error_comes_after_the_results_before_it(queue):
    results = run_ahead(queue, ("ECHO", "first"), ("ECHO",))
    assert next(results) == "first"
    with pytest.raises(RedisRefused):
        next(results)


def test_redis_going_away_is_an_error_and_not_the_end(proxy, prefix):
    with Connection(proxy.url, prefix=prefix, retry_for=0.05) as connection:
        results = echoes(connection.queue("jobs"), 4)
        assert next(results) == "0"
        proxy.close()
        with pytest.raises(RedisUnavailable):
            list(results)
