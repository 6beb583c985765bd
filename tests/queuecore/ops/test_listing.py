import random
import uuid

import pytest

from queuecore import InvalidInput, ops
from queuecore.ops.inspect.listing import cursor_after, list_ids
from queuecore.ops.inspect.server import discover_queues
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish_all, keys_of
from tests.support import wait_until

OPTIONS = {"waiting": {}, "prioritized": {"priority": 2}, "delayed": {"delay": 60}, "failed": {}}


def filled(queue, state, count):
    fill(queue, count, **OPTIONS[state])
    if state == "failed":
        finish_all(queue, failing=True)
    return ops.run(queue, list_ids, state, limit=count).items


@pytest.mark.parametrize("state", OPTIONS)
@pytest.mark.parametrize("seed", range(4))
def test_cursors_neither_skip_nor_repeat_while_jobs_come_and_go(queue, state, seed):
    rng = random.Random(seed)
    staying = filled(queue, state, 120)
    seen, cursor = [], None
    while True:
        page = ops.run(queue, list_ids, state, cursor, 10)
        seen += page.items
        if not (cursor := page.next):
            break
        gone = {*rng.sample(page.items[1:], rng.randint(0, 9)), *rng.sample(staying, 2)}
        gone.discard(page.items[0])
        queue.change_jobs("delete", gone)
        staying = [job_id for job_id in staying if job_id not in gone]
        queue.add("new", lifo=rng.random() < 0.5, **OPTIONS[state])
    assert len(seen) == len(set(seen))
    assert [job_id for job_id in seen if job_id in staying] == staying


def test_a_job_that_went_to_the_back_does_not_drag_the_cursor_along(queue):
    ids = filled(queue, "waiting", 9)
    page = ops.run(queue, list_ids, "waiting", limit=3)
    queue.change_priority("3", 0)
    assert ops.run(queue, list_ids, "waiting", page.next).items == [*ids[3:], "3"]


def test_paging_goes_on_when_workers_have_taken_the_whole_page(queue):
    ids = filled(queue, "waiting", 6)
    page = ops.run(queue, list_ids, "waiting", limit=2)
    began = queue.status().now
    wait_until(lambda: queue.status().now > began)
    fail_next(queue, retry_in_ms=0)
    claim(queue)
    assert ops.run(queue, list_ids, "waiting", page.next).items == [*ids[2:], "1"]


@pytest.mark.parametrize("state", OPTIONS)
def test_a_cursor_can_stop_inside_a_page(queue, state):
    ids = filled(queue, state, 30)
    page = ops.run(queue, list_ids, state, limit=20)
    cursor = ops.run(queue, cursor_after, state, page, 7)
    assert ops.run(queue, list_ids, state, cursor).items == ids[7:]


def test_a_cursor_fits_a_url(queue):
    jobs = queue.add_bulk([{"name": "x", "job_id": str(uuid.uuid4())} for _ in range(1001)])
    page = ops.run(queue, list_ids, "waiting")
    assert len(page.next) <= 2100
    assert ops.run(queue, list_ids, "waiting", page.next).items == [jobs[-1].id]


@pytest.mark.parametrize("cursor", ["x", "!!", "ü", "eJyLjgUAARUAuQ"])
def test_a_made_up_cursor_is_refused(queue, cursor):
    with pytest.raises(InvalidInput, match="cursor"):
        ops.run(queue, list_ids, "waiting", cursor)


def test_ranges_apply_per_state(queue):
    fill(queue, 5)
    fill(queue, 2, delay=60)
    assert [job.id for job in queue.get_jobs(["waiting", "delayed"], 0, 1)] == ["5", "4", "7", "6"]
    assert [job.id for job in queue.get_jobs("wait", 1, -2, ascending=True)] == ["2", "3", "4"]


def test_the_oldest_ready_job_is_counted_from_when_it_became_ready(queue):
    assert queue.status().oldest_ready_at is None
    hour_ago = int(queue.status().now.timestamp() * 1000) - 3_600_000
    queue.add("was delayed", opts={"timestamp": hour_ago, "delay": 7_200_000})
    promoted = queue.promote_job("1")
    assert queue.status().oldest_ready_at == promoted.run_at
    starving = queue.add("starving", priority=9, opts={"timestamp": hour_ago})
    queue.add("urgent", priority=1)
    assert queue.status().oldest_ready_at == starving.created_at


def test_queues_are_discovered_and_looking_writes_nothing(connection, raw):
    names = ["a#b", "eu/mail", "s*", "ü 50%"]
    for name in names:
        connection.queue(name).add("x")
    raw.hset(f"{connection.prefix}:deeper:q:meta", "a", "b")
    assert ops.run(connection, discover_queues) == names
    absent = connection.queue("absent")
    assert absent.list_jobs("waiting").items == absent.get_leases() == absent.get_bands() == []
    assert (absent.apply_retention(), absent.drain(), claim(absent)) == (0, 0, [])
    assert keys_of(raw, absent) == set()
