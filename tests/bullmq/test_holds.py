"""A hold binds BullMQ's workers too, ends by itself, and leaves the queue's limits as they were."""

from datetime import timedelta

import pytest

from queuecore import ops
from queuecore.model.queue_settings import RateLimit
from queuedeck.duties import Turn, holds
from tests.bullmq.helpers import TIDIERS
from tests.bullmq.moves import HOUR
from tests.bullmq.versions import NEW_NODE, NODE, PYTHON
from tests.queuecore.ops.helpers import claim, fill
from tests.support import wait_until

ONE_AN_HOUR = {"limiter": {"max": 1, "duration": HOUR}}


def run_out(raw, queue):
    """As the hold's TTL does, with no process of ours involved."""
    raw.delete(ops.ref(queue).key("limiter"))


@pytest.mark.parametrize("package", NEW_NODE + PYTHON)
def test_no_job_starts_until_the_hold_runs_out(peer, package, queue, raw):
    theirs = peer(package).queue("jobs")
    theirs.add("backlog", {})
    queue.rate_limit(3600)
    theirs.add("arrival", {}, {"priority": 1})
    assert theirs.claim() is None and claim(queue) == []
    assert queue.get_global_rate_limit() is queue.status().rate_limit is None
    run_out(raw, queue)
    assert [theirs.claim()["name"] for _ in range(2)] == ["backlog", "arrival"]


@pytest.mark.parametrize("package", NEW_NODE)
def test_a_real_worker_waits_out_the_hold(peer, package, queue):
    worker = peer(package).queue("jobs").worker(concurrency=5)
    began = queue.status().now
    queue.rate_limit(0.3)
    jobs = fill(queue, 50)
    wait_until(lambda: queue.counts()["completed"] == 50)
    assert queue.get_job(jobs[0].id).started_at >= began + timedelta(seconds=0.299)
    assert worker.errors() == [] and not queue.status().rate_limited_for


@pytest.mark.parametrize("package", NODE)
def test_a_workers_own_limiter_outlives_a_hold(peer, package, queue, raw):
    theirs = peer(package).queue("jobs")
    fill(queue, 5)
    assert theirs.claim(**ONE_AN_HOUR)
    queue.rate_limit(7200)
    assert theirs.claim(**ONE_AN_HOUR) is None
    run_out(raw, queue)
    assert [bool(theirs.claim(**ONE_AN_HOUR)) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("ending", [*TIDIERS, "lift"])
def test_an_ended_hold_leaves_nothing_in_meta(node, queue, raw, deck, ending):
    fill(queue, 5)
    before = raw.hgetall(ops.ref(queue).meta)
    queue.rate_limit(3600)
    if ending == "lift":
        queue.remove_rate_limit_key()
    else:
        TIDIERS[ending](queue)
        assert node.queue("jobs", skipMetasUpdate=True).claim() is None
        run_out(raw, queue)
        TIDIERS[ending](queue)
    assert raw.hgetall(ops.ref(queue).meta) == before


def test_the_duty_stays_for_a_hold_that_is_about_to_end(node, queue, deck):
    queue.rate_limit(0.5)
    holds.run(Turn())
    assert node.queue("jobs").getGlobalRateLimit() is None


@pytest.mark.parametrize("setter", ["ours", "theirs"])
def test_a_limit_set_during_a_hold_stays(node, queue, raw, deck, setter):
    theirs = node.queue("jobs")
    queue.rate_limit(3600)
    queue.set_global_rate_limit(5, 60) if setter == "ours" else theirs.setGlobalRateLimit(5, 60_000)
    queue.add("x")
    assert theirs.claim() is None
    run_out(raw, queue)
    holds.run(Turn())
    assert queue.get_global_rate_limit() == RateLimit(5, timedelta(minutes=1))


@pytest.mark.parametrize("first", ["hold", "remove"])
def test_a_hold_outlasts_the_removal_of_the_limit(node, queue, first):
    fill(queue, 3)
    queue.set_global_rate_limit(5, 3600)
    claim(queue)
    steps = {"hold": lambda: queue.rate_limit(3600), "remove": queue.remove_global_rate_limit}
    steps.pop(first)()
    steps.popitem()[1]()
    assert node.queue("jobs").claim() is None and queue.get_global_rate_limit() is None
