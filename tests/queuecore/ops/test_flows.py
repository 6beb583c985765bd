import pytest

from queuecore import InvalidInput, WrongState, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.status import exists
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    fail_next,
    fill,
    finish,
    finish_all,
    nonzero_counts,
)


@pytest.fixture
def parts(connection):
    return connection.queue("parts")


def add_family(queue, **options):
    children = [{"name": name, "queue": "parts", "job_id": name, **options} for name in "ab"]
    return queue.add_flow({"name": "parent", "job_id": "p", "children": children})


def test_a_parent_waits_and_reads_its_childrens_results(queue, parts):
    flow = add_family(queue)
    assert [(node.job.queue, node.job.id) for node in flow.children] == [("parts", c) for c in "ab"]
    complete_next(parts, 1)
    assert claim(queue) == []
    assert queue.get_children("p").pending == [("parts", "b")]
    assert complete_next(parts, [2]).parent == ("jobs", "p")
    assert queue.children_results("p") == {ops.ref(parts).key("a"): 1, ops.ref(parts).key("b"): [2]}
    assert finish_all(queue) == ["parent"]


@pytest.mark.parametrize("ending", ["fail", "cancel"])
@pytest.mark.parametrize(
    ("option", "after_first", "after_both"),
    [
        (None, "waiting-children", "waiting-children"),
        ("fail_parent", "waiting", "waiting"),
        ("continue_parent", "waiting", "waiting"),
        ("ignore", "waiting-children", "waiting"),
        ("remove_dependency", "waiting-children", "waiting"),
    ],
)
def test_what_a_childs_failure_means(queue, parts, ending, option, after_first, after_both):
    add_family(queue, on_failure=option)
    fail_next(parts) if ending == "fail" else parts.cancel_job("a")
    assert queue.get_job_state("p") == after_first
    complete_next(parts)
    parent = queue.get_job("p")
    assert parent.state == after_both
    assert bool(parent.deferred_failure) == (option == "fail_parent")
    assert bool(queue.children_failures("p")) == (option in ("continue_parent", "ignore"))


def test_a_parent_cannot_complete_before_its_children(queue, parts):
    add_family(queue, on_failure="continue_parent")
    fail_next(parts)
    (parent,) = claim(queue)
    assert finish(queue, outcomes.completed(parent, 1)) == {"p": "children"}
    assert "children" in queue.get_job("p").error


def test_a_retried_child_is_waited_for_again(queue, parts):
    add_family(queue, on_failure="ignore")
    fail_next(parts)
    parts.retry_job("a")
    complete_next(parts)
    assert queue.get_job_state("p") == "waiting-children"
    complete_next(parts)
    assert len(queue.children_results("p")) == 2


def test_a_cancelled_parent_waits_again_when_retried(queue, parts):
    add_family(queue)
    queue.cancel_job("p")
    assert queue.retry_job("p").state == "waiting-children"
    finish_all(parts)
    assert finish_all(queue) == ["parent"]


def test_removing_a_parent_removes_its_tree_unless_a_child_runs(queue, parts):
    add_family(queue)
    (child,) = claim(parts)
    with pytest.raises(WrongState, match="child"):
        queue.remove_job("p")
    finish(parts, outcomes.completed(child, 1))
    queue.remove_job("p")
    assert nonzero_counts(queue) == nonzero_counts(parts) == {}


def test_a_flow_larger_than_one_call_is_whole(queue):
    leaves = [{"name": "leaf"} for _ in range(1500)]
    queue.add_flow({"name": "root", "children": [{"name": "branch", "children": leaves}]})
    assert finish_all(queue) == ["leaf"] * 1500 + ["branch", "root"]


def test_adding_the_same_flow_again_changes_nothing(queue, parts):
    add_family(queue)
    complete_next(parts)
    add_family(queue)
    assert finish_all(parts) == ["b"]
    assert finish_all(queue) == ["parent"]


def test_a_bad_node_is_named_and_nothing_is_added(queue):
    tree = {"name": "p", "children": [{"name": "a"}, {"name": "b", "children": [{"delay": 1}]}]}
    with pytest.raises(InvalidInput, match=r"children\[1\]\.children\[0\]: A job needs a name"):
        queue.add_flow(tree)
    assert not ops.run(queue, exists)


def test_cleaning_a_failed_child_does_not_let_its_parent_run(queue, parts):
    add_family(queue)
    fail_next(parts)
    assert parts.clean("failed") == 1
    complete_next(parts)
    parent = queue.get_job("p")
    assert parent.state == "failed"
    assert parent.error == f"child {ops.ref(parts).key('a')} was cleaned away before it completed"


def failed_family(queue):
    child = {"name": "child", "job_id": "c", "on_failure": "fail_parent"}
    queue.add_flow({"name": "parent", "job_id": "p", "children": [child]})
    fail_next(queue)
    fail_next(queue, queue.get_job("p").deferred_failure)


@pytest.mark.parametrize("ids", [None, ["c", "p"], ["p", "c"]])
def test_a_parent_that_is_retried_with_the_child_that_failed_it_waits_for_it(queue, ids):
    failed_family(queue)
    queue.change_jobs("retry", ids) if ids else queue.retry_jobs()
    assert nonzero_counts(queue) == {"waiting": 1, "waiting-children": 1}
    assert finish_all(queue) == ["child", "parent"]


def test_a_retried_parent_goes_on_once_its_failed_child_is_removed_by_id(queue):
    failed_family(queue)
    assert queue.retry_job("p").state == "waiting-children"
    queue.remove_job("c")
    assert finish_all(queue) == ["parent"]


@pytest.mark.parametrize(("run_at", "state"), [(1, "waiting"), (4_000_000_000_000, "delayed")])
def test_a_parent_keeps_its_run_at(queue, raw, run_at, state):
    tree = {"name": "p", "job_id": "p", "run_at": "2040-01-01T00:00Z", "children": [{"name": "c"}]}
    queue.add_flow(tree)
    raw.hset(ops.ref(queue).key("p"), "opts", f'{{"runAt":{run_at}}}')  # As if time had passed.
    complete_next(queue)
    parent = queue.get_job("p")
    assert parent.state == state
    assert state == "waiting" or parent.run_at.timestamp() * 1000 == run_at


@pytest.mark.parametrize(
    ("options", "state"),
    [({}, "waiting"), ({"priority": 1}, "prioritized"), ({"delay": 60}, "delayed")],
)
def test_a_drain_spares_the_parent_that_it_releases_and_no_other_job(queue, options, state):
    child = {"name": "child", "on_failure": "ignore"}
    queue.add_flow({"name": "parent", "job_id": "p", "children": [child], **options})
    fill(queue, 1200)
    assert queue.drain(delayed=True) == 1201
    assert (nonzero_counts(queue), queue.get_job_state("p")) == ({state: 1}, state)
    assert queue.drain(delayed=True) == 1
