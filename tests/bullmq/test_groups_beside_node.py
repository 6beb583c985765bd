"""Node's clients know nothing of groups. Whatever they do, no job is lost and no slot leaks."""

import pytest

from queuecore import ops
from tests.queuecore.ops.helpers import claim, fail_next, finish_all, nonzero_counts
from tests.support import wait_until
from tests.support.groups import abandon, add, beat, group_keys, names


@pytest.fixture(params=["bullmq", "bullmq5"])
def theirs(request, peer, queue):
    queue.set_group_limits(ordered=True)
    return peer(request.param).queue(queue.name)


def rest_of(queue):
    """The jobs that our workers run once a heartbeat has noticed what Node did."""
    return wait_until(lambda: beat(queue) and finish_all(queue))


def test_node_serves_only_the_jobs_without_a_group(queue, theirs):
    add(queue, "a1")
    plain = queue.add("plain")
    assert theirs.getJobCounts("waiting")["waiting"] == 1
    assert (theirs.job("1").getState(), theirs.getJob("1")["opts"]["group"]) == ("unknown", "a")
    assert (theirs.claim()["id"], theirs.claim()) == (plain.id, None)
    assert finish_all(queue) == ["a1"]


def test_a_job_that_node_adds_with_a_group_joins_it(queue, theirs):
    add(queue, "a1")
    claim(queue)
    theirs.add("a2", {}, {"group": "a"})
    assert claim(queue) == []
    assert queue.get_group("a").backlog == 1


def test_a_head_that_node_promotes_keeps_its_place(queue, theirs):
    add(queue, "a1 a2", attempts=2)
    fail_next(queue, retry_in_ms=60_000)
    theirs.job("1").promote()
    assert wait_until(lambda: finish_all(queue)) == ["a1", "a2"]


def test_a_head_that_node_retries_and_completes_frees_its_group(queue, theirs, raw):
    add(queue, "a1 a2")
    fail_next(queue)
    theirs.job("1").retry()
    theirs.complete(theirs.claim()["id"])
    assert rest_of(queue) == ["a2"]
    assert group_keys(raw, queue) == set()


def test_a_head_that_fails_in_node_blocks_its_group(queue, theirs):
    add(queue, "a1 a2")
    fail_next(queue, retry_in_ms=60_000)
    theirs.job("1").promote()
    theirs.fail(theirs.claim()["id"])
    wait_until(lambda: beat(queue) and queue.get_group("a").held_by == "blocked")


def test_a_job_that_node_recovers_and_runs_gives_back_its_slot(queue, theirs, raw):
    add(queue, "a1 a2")
    abandon(raw, queue, *claim(queue))
    worker = theirs.worker(stalledInterval=50)
    wait_until(lambda: queue.get_job_state("1") == "completed")
    worker.close()
    assert rest_of(queue) == ["a2"]
    assert group_keys(raw, queue) == set()


@pytest.mark.parametrize("state", ["waiting", "delayed", "failed"])
def test_a_job_that_node_removes_holds_nothing(queue, theirs, raw, state):
    add(queue, "a1 a2")
    if state != "waiting":
        fail_next(queue, retry_in_ms=60_000 if state == "delayed" else None)
    theirs.remove("1")
    assert rest_of(queue) == ["a2"]
    assert (group_keys(raw, queue), nonzero_counts(queue)) == (set(), {"completed": 1})


def test_an_id_that_node_removes_and_uses_again_runs_once(queue, theirs):
    add(queue, "a1", job_id="same")
    theirs.remove("same")
    theirs.add("again", {}, {"jobId": "same"})
    assert names(claim(queue, 5)) == "again"
    assert nonzero_counts(queue) == {"active": 1}


def test_remove_orphaned_jobs_spares_ready_and_parked_ones(queue, theirs, raw):
    queue.pause_job_name("b1")
    add(queue, "b1")
    queue.add("b1")
    assert claim(queue) == []
    add(queue, "a1")
    add(queue, "a2", priority=1)
    assert theirs.removeOrphanedJobs() == 0
    queue.resume_job_name("b1")
    assert sorted(finish_all(queue)) == ["a1", "a2", "b1", "b1"]
    assert group_keys(raw, queue) == set()


@pytest.mark.parametrize("again", ["a", "b"])
def test_ids_that_come_again_after_nodes_obliterate_hold_nothing(queue, theirs, raw, again):
    add(queue, "a1")
    fail_next(queue, retry_in_ms=60_000)
    theirs.obliterate()
    queue.set_group_limits(ordered=True)
    add(queue, f"{again}2 a3")
    assert sorted(finish_all(queue)) == sorted([f"{again}2", "a3"])
    assert group_keys(raw, queue) == set()


def test_what_nodes_obliterate_leaves_goes_with_ours(queue, theirs, raw):
    add(queue, "a1 b1")
    theirs.obliterate()
    assert queue.obliterate() == 2
    assert not list(raw.scan_iter(f"{ops.ref(queue).base}*", count=10_000))
