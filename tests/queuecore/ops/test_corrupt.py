"""A key of the wrong type, or an odd value, affects one job and never those beside it."""

import pytest

from queuecore import ops
from queuecore.ops.consume import claims, outcomes
from queuecore.ops.consume.leases import renew_leases
from tests.queuecore.ops.helpers import (
    claim,
    fill,
    finish,
    finish_all,
    keys_of,
    nonzero_counts,
    watched,
)

ENDINGS = {
    "completed": lambda job: outcomes.completed(job, 1),
    "failed": lambda job: outcomes.failed(job, "boom", "", None),
    "waiting": lambda job: outcomes.failed(job, "boom", "", 0),
}


def family(queue):
    flow = queue.add_flow({"name": "p", "children": [{"name": "c", "on_failure": "ignore"}]})
    fill(queue, 2)
    return flow.job.id


@pytest.mark.parametrize("state", ENDINGS)
def test_a_job_corrupted_while_it_runs_is_set_aside(queue, raw, state):
    first, *others = fill(queue, 3)
    jobs = claim(queue, 3)
    raw.set(ops.ref(queue).key(first.id), "corrupt")
    assert finish(queue, *map(ENDINGS[state], jobs)) == {first.id: "lost"}
    assert [queue.get_job_state(job.id) for job in others] == [state] * 2
    assert queue.get_job(first.id).state == "failed"


@pytest.mark.parametrize(("state", "tail"), [("completed", "processed"), ("failed", "failed")])
def test_a_corrupt_parent_loses_no_finish(queue, raw, state, tail):
    parent = family(queue)
    raw.set(ops.ref(queue).key(f"{parent}:{tail}"), "corrupt")
    assert finish(queue, *map(ENDINGS[state], claim(queue, 3))) == {}
    assert nonzero_counts(queue) == {state: 3, "waiting": 1}


@pytest.mark.parametrize("how", ["all", "by id"])
def test_a_corrupt_parent_loses_no_retry(queue, raw, how):
    parent = family(queue)
    jobs = claim(queue, 3)
    finish(queue, *map(ENDINGS["failed"], jobs))
    raw.set(ops.ref(queue).key(f"{parent}:unsuccessful"), "corrupt")
    if how == "all":
        queue.retry_jobs()
    else:
        queue.change_jobs("retry", [job.id for job in jobs])
    assert nonzero_counts(queue) == {"waiting": 4}


@pytest.mark.parametrize("state", ["waiting", "prioritized"])
def test_a_parent_that_is_no_hash_stops_no_clean(queue, raw, state):
    options = {"priority": 1} if state == "prioritized" else {}
    flow = queue.add_flow({"name": "p", "children": [{"name": "c", **options}]})
    fill(queue, 2, **options)
    raw.set(ops.ref(queue).key(flow.job.id), "corrupt")
    assert queue.clean(state) == 3
    assert not keys_of(raw, queue) & {"3", "4", flow.children[0].job.id}


def test_retry_all_keeps_a_job_that_has_no_priority_field(queue, raw):
    job = queue.add("x")
    finish_all(queue, failing=True)
    raw.hdel(ops.ref(queue).key(job.id), "priority")
    assert queue.retry_jobs() == 1
    assert queue.get_job_state(job.id) == "waiting"


def test_a_rate_limit_window_of_a_fraction_of_a_millisecond_loses_no_claim(queue, raw):
    fill(queue, 3)
    raw.hset(ops.ref(queue).meta, mapping={"max": 2, "duration": 100_000 / 3})
    assert len(claim(queue, 3)) == 2
    assert 0 < queue.get_rate_limit_ttl() <= 33_333


@pytest.mark.parametrize("key", ["marker", "stalled"])
def test_jobs_run_although_a_key_that_only_holds_hints_is_corrupt(queue, raw, key):
    raw.hset(ops.ref(queue).key(key), "name", "a job that BullMQ added under this id")
    fill(queue, 2)
    queue.add("later", delay=60)
    (job,) = claim(queue)
    assert ops.run(queue, renew_leases, [(job.id, job.token)], 30_000) == {}
    assert finish(queue, outcomes.completed(job, None)) == {}
    assert nonzero_counts(queue) == {"completed": 1, "waiting": 1, "delayed": 1}


def test_a_large_result_that_is_resent_leaves_nothing_of_a_removed_job(queue):
    queue.add("x", job_id="report", remove_on_complete=True)
    (job,) = claim(queue)
    ends = [outcomes.completed(job, "x" * (2 << 20))]

    def resend(request, _):
        ops.client(queue).run(iter_request(request))

    def iter_request(request):
        yield request

    assert (
        watched(queue, claims.exchange(ops.ref(queue), ends, 0, 30_000, "test"), resend).refused
        == {}
    )
    assert queue.add("x", job_id="report").state == "waiting"
