"""A flow that takes several calls to add, and is stopped between two of them."""

import pytest

from queuecore import PartlyAdded, Queue, WrongState, ops
from queuecore.ops.produce import flow_adding
from tests.queuecore.ops.helpers import (
    complete_next,
    fail_next,
    finish_all,
    nonzero_counts,
    watched,
)
from tests.queuecore.transport.test_full import leave_room

LEAVES = 3000


def wide(**options):
    leaves = [{"name": str(n), "data": "x" * 1000, **options} for n in range(LEAVES)]
    return {"name": "root", "children": leaves}


def deep(**options):
    return {"name": "root", "children": [{**wide(**options), "name": "middle"}]}


@pytest.fixture
def queue(server):
    with Queue("jobs", server.url) as queue:
        yield queue


def add_until_full(queue, server, tree):
    leave_room(server, 4 << 20)
    with pytest.raises(PartlyAdded, match="memory limit.*Add the same flow again") as raised:
        queue.add_flow(tree)
    return raised.value.stored


@pytest.mark.parametrize("shape", [wide, deep])
@pytest.mark.parametrize("options", [{}, {"remove_on_complete": True, "on_failure": "ignore"}])
def test_the_parent_says_so_and_adding_again_completes_it(queue, server, shape, options):
    root, *stored = add_until_full(queue, server, shape(**options))
    for parent in queue.list_jobs("waiting-children").items:
        assert f"The first {len(stored) + 1} of" in parent.note
        assert "memory limit" in parent.note and root.id in parent.note
    assert queue.get_children(root.id).counts["pending"] == (len(stored) if shape is wide else 1)

    ran = [fail_next(queue).name] if options else []
    ran += finish_all(queue)
    assert queue.get_job_state(root.id) == "waiting-children"
    server.client().config_set("maxmemory", 0)
    queue.add_flow({**shape(**options), "job_id": root.id})
    assert [job.note for job in queue.list_jobs("waiting-children").items] in ([None], [None] * 2)
    parents = ["middle", "root"] if shape is deep else ["root"]
    assert ran + finish_all(queue) == [*map(str, range(LEAVES)), *parents]


def test_it_can_be_cancelled_while_redis_is_still_full(queue, server):
    stored = add_until_full(queue, server, deep())
    queue.cancel_job(stored[0].id)
    assert nonzero_counts(queue) == {"cancelled": len(stored)}
    server.client().config_set("maxmemory", 0)
    with pytest.raises(WrongState, match="is cancelled. Retry it first"):
        queue.add_flow({**deep(), "job_id": stored[0].id})


class ProducerDied(Exception):
    pass


def test_a_producer_that_dies_leaves_a_note_too(queue):
    def die(*_):
        if queue.get_job("root"):
            raise ProducerDied

    tree = {**wide(), "job_id": "root"}
    with pytest.raises(ProducerDied):
        watched(queue, flow_adding.add_flow(ops.ref(queue), tree), die)
    assert "not been added in full" in queue.get_job("root").note
    queue.add_flow(tree)
    assert nonzero_counts(queue) == {"waiting": LEAVES, "waiting-children": 1}


def test_no_child_is_added_once_its_parent_is_deleted(queue):
    def delete(*_):
        if queue.get_job("root"):
            queue.remove_job("root")

    watched(queue, flow_adding.add_flow(ops.ref(queue), {**deep(), "job_id": "root"}), delete)
    assert nonzero_counts(queue) == {}


def test_a_finished_flows_id_can_be_used_for_a_new_one(queue):
    tree = {"name": "root", "job_id": "nightly", "remove_on_complete": True}
    for result in (1, 2):
        queue.add_flow({**tree, "children": [{"name": "child"}]})
        complete_next(queue, result)
        assert list(queue.children_results("nightly").values()) == [result]
        complete_next(queue)
