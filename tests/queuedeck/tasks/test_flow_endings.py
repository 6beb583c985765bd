"""`on_failure` when the flow's own job ends outside its handler."""

import pytest

from queuecore import ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from queuedeck.jobs import get_queue
from queuedeck.services.queries.job_detail import get_job
from queuedeck.tasks import call, chain
from queuedeck.tasks.stages import FLOW_NAME, FOLLOW_UP_NAME
from queuedeck.testing import capture_jobs
from tests.queuecore.ops.helpers import finish, nonzero_counts
from tests.queuedeck.tasks.test_flows import t
from tests.support import wait_until
from tests.support.groups import abandon

__all__ = ["t"]

pytestmark = pytest.mark.django_db(transaction=True)
STALLED = f"{FLOW_NAME}: job stalled more than allowable limit"


def claim():
    [job] = ops.run(get_queue("default"), exchange, [], 1, 60_000, "gone").jobs
    assert job.name.startswith(FLOW_NAME)
    return job


def stall_out(raw):
    abandon(raw, queue := get_queue("default"), job := claim())
    assert queue.recover(max_stalls=0).failed == [job.id]
    return job


def test_a_flow_that_stalls_out_and_is_deleted_at_once(t, work, raw):
    chain(call(t.keep, 1)).on_failure(call(t.undo, 7)).options(unique=True).enqueue()
    get_queue("default").remove_job(stall_out(raw).id)
    work()
    assert t.ran == [(STALLED, 7)]


def test_a_flow_that_its_worker_fails_can_be_retried_and_fail_again(t, work):
    t.broken.add(1)
    chain(call(t.price, 1)).on_failure(call(t.undo, 7)).options(job_id="f").enqueue()
    work()
    queue = get_queue("default")
    t.ran.clear()
    queue.retry_job("f")
    finish(queue, outcomes.failed(claim(), "Timed out after 1 s.", "", None))
    work()
    assert t.ran == [(f"{FLOW_NAME}: Timed out after 1 s.", 7)]


def test_a_flow_that_expires(t, work):
    flow = chain(call(t.keep, 1)).on_failure(call(t.undo, 7)).options(expires=0.001, job_id="f")
    flow.enqueue()
    queue = get_queue("default")
    wait_until(lambda: (queue.status().now - queue.get_job("f").created_at).total_seconds() > 0.01)
    work()
    assert t.ran == [(f"{FLOW_NAME}: Expired: it was not started within 0.001 s.", 7)]


def test_a_flow_that_expires_under_capture_jobs(t):
    with capture_jobs() as jobs:
        get_queue("default").pause()
        chain(call(t.keep, 1)).on_failure(call(t.undo, 7)).options(expires=1).enqueue()
        call(t.echo.using(queue_name="slow"), 1).options(delay=60).enqueue()
        jobs.run()
        get_queue("default").resume()
        jobs.run()
    assert t.ran == [(f"{FLOW_NAME}: Expired: it was not started within 1 s.", 7)]


def test_a_flow_that_stalls_out_after_its_callback_does_not_call_it_again(t, work, raw):
    t.broken.add(1)
    undo = call(t.undo, 7).options(delay=60, job_id="undo")
    chain(call(t.price, 1)).on_failure(undo).enqueue()
    work()
    (queue := get_queue("default")).cancel_job("undo")
    stall_out(raw)
    assert nonzero_counts(queue) == {"failed": 2, "cancelled": 1}


def test_a_flow_with_no_callback_gets_no_second_job(t, raw):
    chain(call(t.keep, 1)).enqueue()
    stall_out(raw)
    assert nonzero_counts(get_queue("default")) == {"failed": 1}


def test_a_nested_flow_calls_its_own_and_the_outer_one(t, work, raw):
    inner = chain(call(t.keep, 1)).on_failure(call(t.undo, 1)).options(delay=60, job_id="inner")
    chain(inner).on_failure(call(t.undo, 2)).enqueue()
    work()
    get_queue("default").promote_job("inner")
    stall_out(raw)
    work()
    assert sorted(t.ran) == [(STALLED, 1), (STALLED, 2)]


def mask_flows(queue, job_name):
    return ["label"] if job_name in (FLOW_NAME, "tests.queuedeck.tasks.shop.stages.echo") else []


def test_the_second_job_is_masked_like_the_first(t, raw, caller, deck):
    deck(MASK=f"{__name__}.mask_flows")
    chain(call(t.echo, 1, label="for her eyes")).on_failure(call(t.undo, 7)).enqueue()
    stall_out(raw)
    [job] = get_queue("default").get_prioritized()
    assert job.name == FOLLOW_UP_NAME
    assert "eyes" not in get_job(caller, "default", job.id).data.text


def test_nothing_follows_the_second_job(t, raw):
    chain(call(t.keep, 1)).on_failure(call(t.undo, 7)).enqueue()
    stall_out(raw)
    stall_out(raw)
    assert nonzero_counts(get_queue("default")) == {"failed": 2}
