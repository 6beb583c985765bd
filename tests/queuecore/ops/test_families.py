"""Actions on whole trees, and what is left of a parent whose child has gone."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from queuecore import JobFailed, Queue, WrongState, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.events import read_events
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.manage import jobs
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    fail_next,
    fill,
    finish,
    finish_all,
    nonzero_counts,
    watched,
)
from tests.support.node import NodeError
from tests.support.redis_server import RedisServer


@pytest.fixture
def parts(connection):
    return connection.queue("parts")


def tree(job_id, *children, **options):
    return {"name": job_id, "job_id": job_id, "children": children, **options}


def part(job_id, *children, **options):
    return tree(job_id, *children, queue="parts", **options)


def hours_ahead(job):
    return round((job.run_at - datetime.now(UTC)) / timedelta(hours=1))


def test_a_cancel_takes_every_unfinished_descendant(queue, parts):
    queue.add_flow(tree("p", *(part(f"c{n}") for n in range(102)), tree("m", part("leaf"))))
    complete_next(parts)
    (running,) = claim(parts)
    assert queue.change_jobs("cancel", ["p"]).descendants == {"parts": 102, "jobs": 1}
    assert nonzero_counts(parts) == {"completed": 1, "cancelled": 102}
    assert finish(parts, outcomes.completed(running, None)) == {running.id: "cancelled"}


def test_a_cancel_reaches_past_a_parent_that_has_failed_early(queue, parts):
    queue.add_flow(tree("p", tree("m", part("a", on_failure="fail_parent"), part("b"))))
    fail_next(parts)
    fail_next(queue, queue.get_job("m").deferred_failure)
    queue.cancel_job("p")
    assert parts.get_job_state("b") == "cancelled"


def test_a_retry_brings_back_only_what_was_cancelled_with_the_parent(queue, parts):
    children = part("alone"), part("later", delay=7200), part("vital", on_failure="fail_parent")
    queue.add_flow(tree("p", tree("m", *children)))
    parts.cancel_job("alone")
    queue.cancel_job("p")
    assert queue.change_jobs("retry", ["p"]).descendants == {"jobs": 1, "parts": 2}
    assert nonzero_counts(queue) == {"waiting-children": 2}
    assert nonzero_counts(parts) == {"cancelled": 1, "delayed": 1, "waiting": 1}
    assert hours_ahead(parts.get_job("later")) == 2


def test_a_rescheduled_parent_waits_for_its_children_and_then_for_its_time(queue, parts):
    queue.add_flow(tree("p", part("c")))
    queue.cancel_job("p")
    assert queue.reschedule_job("p", delay=7200).state == "waiting-children"
    complete_next(parts)
    assert hours_ahead(queue.get_job("p")) == 2


@pytest.mark.parametrize("action", ["delete", "cancel"])
def test_a_parent_that_is_named_after_its_child_is_never_released(queue, action):
    queue.add_flow(tree("p", tree("a", on_failure="ignore"), tree("b", on_failure="ignore")))
    others = [job.id for job in fill(queue, 600)]
    done = queue.change_jobs(action, ["a", "b", *others, "p"])
    assert (len(done.changed), done.skipped, done.descendants) == (603, {}, {})
    assert "waiting" not in [
        e.name for e in ops.run(queue, read_events, limit=10_000) if e.job_id == "p"
    ]


def test_a_drain_fails_a_parent_in_its_own_queue_and_ends_the_wait_for_it(queue):
    queue.add_flow(tree("top", tree("p", tree("c"), on_failure="fail_parent")))
    assert queue.drain() == 1
    with pytest.raises(JobFailed, match=f"child {ops.ref(queue).key('c')} was drained"):
        queue.wait_for_result("p", 5)
    assert queue.get_job("top").deferred_failure == f"child {ops.ref(queue).key('p')} failed"


def test_a_failure_climbs_the_deepest_flow_whose_jobs_remove_themselves(queue, parts):
    below = part("leaf")
    for level in range(190):
        below = tree(f"m{level}", below, queue="jobs", remove_on_fail=True)
    queue.add_flow(tree("p", below))
    parts.drain()
    assert nonzero_counts(queue) == {"failed": 1}


def test_a_parent_that_has_lost_a_child_runs_again_only_once_it_is_added_again(queue, parts):
    flow = tree("p", part("a"), part("b"))
    queue.add_flow(flow)
    complete_next(parts, "first")
    parts.drain()
    with pytest.raises(WrongState, match="needs a child that has been deleted"):
        queue.retry_job("p")
    fill(queue, 1500)
    finish_all(queue, failing=True)
    assert queue.retry_jobs() == 1500
    assert ops.run(queue, list_ids, "failed").items == ["p"]
    queue.drain()

    queue.add_flow(flow)
    assert queue.retry_job("p").state == "waiting-children"
    complete_next(parts, "second")
    assert sorted(queue.children_results("p").values()) == ["first", "second"]
    assert finish_all(queue) == ["p"]


def test_node_cannot_complete_a_parent_that_has_lost_a_child(queue, parts, node):
    node_queue = node.queue(queue.name)
    queue.add_flow(tree("p", part("c")))
    parts.drain()
    node_queue.job("p").retry()
    node_queue.claim()
    with pytest.raises(NodeError, match="failed child"):
        node_queue.complete("p")


def test_a_child_that_deduplication_replaces_fails_its_parent(queue, parts):
    rule = {"id": "d", "replace": True}
    parts.add("c", job_id="c", delay=60, deduplication=rule)
    queue.add_flow(tree("p", part("c")))
    parts.add("newer", delay=60, deduplication=rule)
    assert "was replaced by another job" in queue.get_job("p").error


def test_a_running_parent_that_loses_a_child_cannot_complete(queue, parts):
    parent = queue.add("p")
    (running,) = claim(queue)
    parts.add("c", opts={"parent": {"id": parent.id, "queue": ops.ref(queue).base[:-1]}})
    parts.drain()
    assert finish(queue, outcomes.completed(running, None)) == {parent.id: "children"}
    assert queue.get_job_state(parent.id) == "failed"


def test_siblings_finish_after_their_parent_has_failed_and_is_removed(queue, parts, raw):
    queue.add_flow(tree("p", part("a", on_failure="fail_parent"), part("b"), remove_on_fail=True))
    first, second = claim(parts, 2)
    finish(parts, outcomes.failed(first, "boom", "", None))
    fail_next(queue, queue.get_job("p").deferred_failure)
    assert finish(parts, outcomes.completed(second, 1)) == {}
    assert list(raw.scan_iter(ops.ref(queue).key("p*"), count=10_000)) == []


def test_a_completed_flow_that_is_retried_runs_children_first(queue):
    queue.add_flow(tree("p", tree("m", tree("c"))))
    finish_all(queue)
    assert queue.retry_jobs("completed") == 3
    assert nonzero_counts(queue) == {"waiting": 1, "waiting-children": 2}
    assert finish_all(queue) == ["c", "m", "p"]


def test_parents_deep_in_a_list_wait_for_their_retried_children_too(queue, parts):
    for n in range(600):
        queue.add_flow(tree(f"p{n}", part(f"c{n}", on_failure="ignore")))
    finish_all(parts, failing=True)
    parts.change_jobs("retry", ["c300"])
    assert len(finish_all(queue)) == 599
    assert queue.get_job_state("p300") == "waiting-children"
    complete_next(parts)
    assert finish_all(queue) == ["p300"]


def test_a_large_family_leaves_the_middle_of_a_long_list_in_one_pass():
    with RedisServer() as server, server.client() as raw, Queue("jobs", server.url) as queue:
        fill(queue, 8000)
        queue.add_flow({"name": "p", "job_id": "p", "children": [{"name": "c"}] * 12_000})
        fill(queue, 8000)
        raw.config_resetstat()
        assert queue.remove_job("p") == {"jobs": 12_000}
        # Each LREM scans the list, so each must take out a large group.
        assert raw.info("commandstats")["cmdstat_lrem"]["calls"] < 40
        assert nonzero_counts(queue) == {"waiting": 16_000}


def test_none_is_missed_while_the_list_moves(queue):
    ids = [job.id for job in fill(queue, 12_000)]
    chosen = random.Random(1).sample(ids, 1500)

    def move(*_):
        fill(queue, 20)
        claim(queue, 20)

    done = watched(queue, jobs.change_jobs(ops.ref(queue), "cancel", [*chosen, "absent"]), move)
    assert (done.changed, list(done.skipped)) == (chosen, ["absent"])
    assert not set(chosen) & set(ops.run(queue, list_ids, "waiting", limit=10_000).items)
