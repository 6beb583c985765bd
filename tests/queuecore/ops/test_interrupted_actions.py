"""An action on a parent whose process dies midway is finished by others, or by its repeat."""

from contextlib import suppress
from itertools import count

import pytest

from queuecore import JobNotFound, Worker, WrongState, ops
from queuecore.ops.manage import jobs, pending_actions
from tests.queuecore.ops.helpers import claim, nonzero_counts
from tests.support import wait_until

ENDS = {
    "cancel": [{"cancelled": 3}, {"cancelled": 4}],
    "delete": [{}, {}],
    "retry": [{"waiting-children": 3}, {"waiting": 4}],
}


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(pending_actions, "SLICE_JOBS", 3)
    monkeypatch.setattr(pending_actions, "MAX_WAIT_MS", 0)


@pytest.fixture
def parts(connection):
    return connection.queue("parts")


def add_tree(queue):
    leaves = [{"name": "leaf", "queue": "parts"}] * 2
    branches = [{"name": "branch", "children": leaves}] * 2
    queue.add_flow({"name": "root", "job_id": "root", "children": branches})


def die_after(queue, action, calls=None, until=lambda: False):
    """Returns whether the action was cut off."""

    def cut_off():
        steps, replies = jobs.change_one(ops.ref(queue), action, "root"), None
        with suppress(StopIteration):
            for made in count():
                if made == calls or until():
                    return True
                replies = yield steps.send(replies)
        return False

    return ops.client(queue).run(cut_off())


@pytest.mark.parametrize("how", ["repeated", "left to others"])
@pytest.mark.parametrize("action", ENDS)
def test_after_any_call_it_is_all_or_nothing(queue, parts, raw, action, how):
    for calls in count(1):
        add_tree(queue)
        if action == "retry":
            queue.cancel_job("root")
        before = [nonzero_counts(queue), nonzero_counts(parts)]
        if not die_after(queue, action, calls):
            break
        has_begun = nonzero_counts(queue) != before[0]
        if how == "repeated":
            is_done = not raw.keys(ops.ref(queue).key("ext:pending-*")) and has_begun
            with suppress(*[WrongState, JobNotFound] * is_done):
                ops.run(queue, jobs.change_one, action, "root")
        ops.run(queue, jobs.finish_interrupted)
        expected = ENDS[action] if has_begun or how == "repeated" else before
        assert [nonzero_counts(queue), nonzero_counts(parts)] == expected
        assert not raw.keys(ops.ref(queue).key("ext:pending-*"))
        queue.obliterate()
        parts.obliterate()
        queue.resume()
    assert calls > 10


def test_a_worker_finishes_it(queue, parts, redis_url, prefix):
    add_tree(queue)
    die_after(queue, "delete", until=lambda: not queue.get_job("root"))
    worker = Worker(redis_url, prefix=prefix)
    worker.register(queue.name, print)
    worker.every(0.01, lambda: nonzero_counts(parts) or worker.stop())
    worker.run()
    assert not nonzero_counts(queue)


def test_a_retry_of_the_parent_ends_its_cancel(queue, parts):
    add_tree(queue)
    die_after(queue, "cancel", until=lambda: "cancelled" in nonzero_counts(queue))
    queue.retry_job("root")
    ops.run(queue, jobs.finish_interrupted)
    assert [nonzero_counts(queue), nonzero_counts(parts)] == ENDS["retry"]


def test_a_delete_waits_for_a_child_that_has_started_and_spares_a_new_job(queue, parts, raw):
    children = [{"name": name, "job_id": name, "queue": "parts"} for name in ("first", "second")]
    queue.add_flow({"name": "root", "job_id": "root", "children": children})
    die_after(queue, "delete", until=lambda: not queue.get_job("root"))
    died_at = parts.status().now
    [running] = claim(parts)
    parts.remove_job("second")
    wait_until(lambda: parts.status().now > died_at)
    parts.add("unrelated", job_id="second", delay=60)
    ops.run(queue, jobs.finish_interrupted)
    assert nonzero_counts(parts) == {"active": 1, "delayed": 1}
    parts.cancel_job(running.id)
    ops.run(queue, jobs.finish_interrupted)
    assert nonzero_counts(parts) == {"delayed": 1}


def test_obliterate_forgets_it(queue, raw):
    add_tree(queue)
    die_after(queue, "cancel", until=lambda: "cancelled" in nonzero_counts(queue))
    queue.obliterate()
    assert not raw.keys(ops.ref(queue).key("ext:pending-*"))
