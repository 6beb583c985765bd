"""An ordered group's order, where its jobs have descendants or move to another queue."""

import pytest

from queuecore import ops
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.manage.moving import Move
from tests.queuecore.ops.helpers import claim, complete_next, finish, finish_all
from tests.support.groups import add, add_in_every_state, group_keys


@pytest.fixture(autouse=True)
def ordered(queue):
    queue.set_group_limits(ordered=True)


def add_child(queue, name, parent, **options):
    link = {"id": parent.id, "queue": ops.ref(queue).base[:-1]}
    return queue.add(name, group="a", opts={"parent": link}, **options)


def test_a_move_keeps_the_order(queue, connection, raw):
    other = connection.queue("other")
    other.set_group_limits(ordered=True)
    expected = add_in_every_state(queue)
    for state in ("waiting", "prioritized", "delayed"):  # As a bulk move goes.
        Move(queue, other, state).run(ops.run(queue, list_ids, state).items)
    other.promote_jobs()
    assert finish_all(other) == expected
    assert group_keys(raw, queue) == group_keys(raw, other) == set()


@pytest.mark.parametrize("options", [{}, {"priority": 2}])
def test_descendants_and_then_their_head_run_before_later_jobs(queue, raw, options):
    add(queue, "a1 a2")
    (head,) = claim(queue)
    add_child(queue, "first", head, **options)
    add_child(queue, "second", head)
    finish(queue, outcomes.handed_back(head))
    (child,) = claim(queue, 5)
    add_child(queue, "grandchild", child)
    add_child(queue, "third", head, **options)
    finish(queue, outcomes.handed_back(child))
    assert finish_all(queue) == ["grandchild", "first", "second", "third", "a1", "a2"]
    assert group_keys(raw, queue) == set()


def test_a_child_passes_a_parent_that_has_yet_to_start(queue):
    _, parent, _ = add(queue, "a1 a2 a3")
    complete_next(queue)
    add_child(queue, "child", parent)
    assert finish_all(queue) == ["child", "a2", "a3"]


@pytest.mark.parametrize("ending", ["completed", "cancelled"])
def test_a_head_that_ends_after_it_made_way_holds_nothing(queue, raw, ending):
    add(queue, "a1 a2")
    (head,) = claim(queue)
    queue.remove_job(add_child(queue, "child", head, on_failure="remove_dependency").id)
    if ending == "completed":
        assert finish(queue, outcomes.completed(head, None)) == {}
    else:
        queue.cancel_job(head.id)
        assert queue.get_job("2").held_reason == "The group 'a' is ordered, and waits for job 1."
        queue.resume_group("a")
    assert (finish_all(queue), group_keys(raw, queue)) == (["a2"], set())


def test_a_delayed_job_that_waited_for_its_duplicate_keeps_its_place(queue):
    rule = {"id": "sync", "keep_last_if_active": True}
    add(queue, "a1", deduplication=rule)
    (running,) = claim(queue)
    add(queue, "a2", deduplication=rule, delay=60)
    finish(queue, outcomes.completed(running, None))
    add(queue, "a3")
    assert claim(queue) == []
    queue.promote_jobs()
    assert finish_all(queue) == ["a2", "a3"]
