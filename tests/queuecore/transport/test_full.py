"""Redis at its memory limit: nothing more goes in, and everything that frees it still works."""

import pytest

from queuecore import Connection, RateLimited, ops
from queuecore.errors import PartlyAdded, RedisFull
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.reading import read_jobs
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish, keys_of, nonzero_counts
from tests.queuecore.transport.helpers import working
from tests.support import wait_until

ADDS = {
    "one": lambda q: q.add("job"),
    "large": lambda q: q.add("job", "x" * (2 << 20)),
    "many": lambda q: fill(q, 1500),
    "flow": lambda q: q.add_flow({"name": "parent", "children": [{"name": "child"}]}),
}


def leave_room(server, size):
    client = server.client()
    client.config_set("maxmemory", client.info("memory")["used_memory"] + size)


def make_full(server):
    server.client().config_set("maxmemory", 1)


@pytest.mark.parametrize("name", ADDS)
def test_an_add_is_refused_whole(name, connect, server):
    queue = connect(server.url).queue("jobs")
    make_full(server)
    with pytest.raises(RedisFull, match="memory limit") as raised:
        ADDS[name](queue)
    assert not raised.value.may_have_run
    assert server.client().dbsize() == 0


def test_a_large_add_says_exactly_what_was_stored(connect, server):
    queue = connect(server.url).queue("jobs")
    leave_room(server, 6 << 20)
    with pytest.raises(PartlyAdded, match="memory limit") as raised:
        queue.add_bulk([{"name": "job", "data": [n, "x" * 2000]} for n in range(8000)])
    stored = [job.id for job in raised.value.stored]

    assert stored and raised.value.uncertain == 0
    assert ops.run(queue, list_ids, "waiting", limit=10_000).items == stored
    assert [job.data[0] for job in ops.run(queue, read_jobs, stored)] == list(range(len(stored)))
    assert {key for key in keys_of(server.client(), queue) if key.isdigit()} == set(stored)


def test_operators_can_still_look_and_act(connect, server):
    queue = connect(server.url).queue("jobs")
    fill(queue, 10)
    for _ in range(3):
        fail_next(queue)
    make_full(server)
    server.client().script_flush()

    assert len(queue.list_jobs("waiting").items) == queue.status().counts["waiting"] == 7
    assert queue.retry_job("1").state == "waiting"
    assert queue.cancel_job("4").state == "cancelled"
    queue.pause()
    queue.remove_job("5")
    assert (queue.clean("failed"), queue.drain(), queue.obliterate()) == (2, 6, 1)


@pytest.mark.parametrize("kind", ["def", "async"])
def test_workers_and_clean_free_it_and_adds_work_again(kind, server, prefix):
    queue = Connection(server.url, prefix).queue("jobs")
    queue.add_bulk([{"name": "job", "data": "x" * 20_000}] * 300)
    leave_room(server, -1 << 20)
    with pytest.raises(RedisFull):
        queue.add("refused")

    with working(server.url, prefix, "jobs", kind=kind, result=lambda job: None):
        wait_until(lambda: nonzero_counts(queue) == {"completed": 300})
    assert queue.clean("completed") == 300
    wait_until(lambda: server.client().info("memory")["lazyfree_pending_objects"] == 0)
    assert queue.add("accepted").state == "waiting"


def test_a_schedule_goes_on(connect, server):
    queue = connect(server.url).queue("jobs")
    queue.upsert_job_scheduler("hourly", every=3600)
    make_full(server)
    assert finish(queue, outcomes.completed(*claim(queue), None)) == {}
    assert queue.get_job_scheduler("hourly").health == "ok"


def test_a_large_result_is_stored_and_holds_up_no_other_job(server, prefix):
    queue = Connection(server.url, prefix).queue("jobs")
    queue.add("large", "x" * (2 << 20))
    fill(queue, 100)
    make_full(server)
    with working(server.url, prefix, "jobs"):
        wait_until(lambda: queue.counts()["completed"] == 101)
    assert len(queue.get_job("1").result) == 2 << 20


def test_a_handler_that_is_rate_limited_holds_its_queue_only_for_that_long(server, prefix):
    def limited_once(job):
        if job.id == "1" and job.attempts_started == 1:
            raise RateLimited(0.01)

    queue = Connection(server.url, prefix).queue("jobs")
    fill(queue, 100)
    make_full(server)
    with working(server.url, prefix, "jobs", result=limited_once):
        wait_until(lambda: queue.counts()["completed"] == 100)
