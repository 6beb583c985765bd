"""A suspended job of a group holds no slot, and keeps its place in an ordered one."""

import pytest

from tests.queuecore.ops.helpers import nonzero_counts
from tests.support import wait_until
from tests.support.groups import add


def test_a_suspended_job_frees_its_groups_slot(queue, worker, start):
    queue.set_group_limits(concurrency=1)
    add(queue, "a1 a2")
    worker.register("jobs", lambda job: job.name == "a1" and job.wait_for("approved"))
    start(worker)
    wait_until(lambda: nonzero_counts(queue) == {"delayed": 1, "completed": 1})


def test_a_head_keeps_its_place_while_it_waits_for_a_signal_and_children(queue, worker, start):
    ended = []

    def handle(job):
        if job.name == "a1":
            job.wait_for("approved")
            job.wait_for_children("parts", [{"name": "part"}])
        ended.append(job.name)

    queue.set_group_limits(ordered=True)
    add(queue, "a1 a2 b1")
    worker.register("jobs", handle, concurrency=5)
    start(worker)
    wait_until(lambda: nonzero_counts(queue) == {"delayed": 1, "waiting": 1, "completed": 1})
    queue.signal("1", "approved")
    wait_until(lambda: len(ended) == 4)
    assert ended == ["b1", "part", "a1", "a2"]


def test_children_in_the_same_group_and_then_their_head_run_before_later_jobs(queue, worker, start):
    ended = []

    def handle(job):
        if job.name == "a1":
            job.wait_for_children("parts", [{"name": name, "group": "a"} for name in "xy"])
        ended.append(job.name)

    queue.set_group_limits(ordered=True)
    add(queue, "a1 a2")
    worker.register("jobs", handle, concurrency=5)
    start(worker)
    wait_until(lambda: len(ended) == 4)
    assert ended == ["x", "y", "a1", "a2"]


@pytest.mark.parametrize("limited", ["group", "queue"])
@pytest.mark.parametrize("is_tree", [False, True])
def test_parents_that_fill_a_maximum_size_still_get_their_children(queue, worker, limited, is_tree):
    leaf = {"name": "part", "group": "a"}
    parts, sizes = [leaf, {**leaf, "children": [leaf]} if is_tree else leaf, leaf], []

    def handle(job):
        if job.name != "part":
            job.wait_for_children("parts", parts)
        sizes.append(sum(n for state, n in queue.counts().items() if state != "completed"))

    queue.set_group_limits(ordered=True, max_size=2 if limited == "group" else None)
    queue.set_max_size(2 if limited == "queue" else None)
    add(queue, "a1 a2")
    worker.register("jobs", handle)
    for _ in range(8):
        worker.run(burst=True)
        queue.promote_jobs()
    assert nonzero_counts(queue) == {"completed": 10 if is_tree else 8}
    assert max(sizes) == (5 if is_tree else 3)
