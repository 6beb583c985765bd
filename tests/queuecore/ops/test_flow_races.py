"""A flow that is cancelled, deleted or cleaned in several calls is taken whole."""

import pytest

from queuecore import ops
from queuecore.errors import QueueError
from queuecore.ops.manage import cleaning, jobs
from queuecore.ops.produce import adding, flow_adding
from tests.queuecore.ops.helpers import nonzero_counts, watched


def nested(width, **options):
    middle = {"name": "middle", "children": [{"name": "leaf", "queue": "parts"}] * 3, **options}
    return {"name": "root", "job_id": "root", "children": [middle] * width}


def one_call(queue, steps, replies):
    """Makes the next round trip of an operation that is under way."""

    def call():
        return (yield steps.send(replies))

    return ops.client(queue).run(call())


@pytest.mark.parametrize("head_start", [0, 1, 3])
@pytest.mark.parametrize("lag", range(1, 9))
@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_no_job_escapes_while_the_flow_is_being_added(
    connection, queue, raw, monkeypatch, action, head_start, lag
):
    monkeypatch.setattr(adding, "SLICE_JOBS", 4)
    producer, replies, calls = flow_adding.add_flow(ops.ref(queue), nested(6)), None, 0

    def produce(count):
        nonlocal producer, replies
        try:
            for _ in range(count if producer else 0):
                replies = one_call(queue, producer, replies)
        except (QueueError, RuntimeError):  # It was refused, or has ended.
            producer = None

    def race(*_):
        nonlocal calls
        calls += 1
        produce(2 if calls >= lag else 0)

    while producer and not raw.exists(ops.ref(queue).key("root")):
        produce(1)
    produce(head_start)
    assert "not been added in full" in queue.get_job("root").note
    report = watched(queue, jobs.change_jobs(ops.ref(queue), action, ["root"]), race)
    produce(20)

    counts = [nonzero_counts(one) for one in (queue, connection.queue("parts"))]
    if action == "delete":
        assert counts == [{}, {}]
        assert not raw.keys(f"{queue.prefix}:*orphans*")
    else:
        assert {state for one in counts for state in one} == {"cancelled"}
        cancelled = sum(one.get("cancelled", 0) for one in counts)
        assert cancelled == 1 + sum(report.descendants.values())


@pytest.mark.parametrize("on_failure", [None, "ignore", "fail_parent"])
@pytest.mark.parametrize("asked", [False, True])
def test_a_clean_deletes_nested_parents_in_any_order(queue, raw, monkeypatch, on_failure, asked):
    monkeypatch.setattr(cleaning, "SLICE_JOBS", 2)
    queue.add_flow(nested(5, on_failure=on_failure))
    # As after a retry, or by its id within one millisecond, the root is behind its children.
    raw.zincrby(ops.ref(queue).key("waiting-children"), 1000, "root")
    only = queue.select_clean("waiting-children") if asked else None
    assert queue.clean("waiting-children", only=only) == 6
    assert nonzero_counts(queue) == {}


def test_a_parent_that_is_cleaned_too_is_not_said_to_fail(queue):
    queue.add_flow(nested(2))
    selection = queue.select_clean("waiting-children")
    assert queue.forecast("clean", selection.children).parents == {}
