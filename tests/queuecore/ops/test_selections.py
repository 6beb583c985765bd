"""Clean, drain and obliterate, held to a set of jobs that was fixed beforehand."""

import random

import pytest

from queuecore import ops
from queuecore.errors import Conflict, InvalidInput
from queuecore.model.states import STATES
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.status import exists
from queuecore.ops.manage import cleaning, teardown
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish_all, nonzero_counts
from tests.support import wait_until


def ids_in(queue, *states):
    return {
        job_id for state in states for job_id in ops.run(queue, list_ids, state, limit=10_000).items
    }


def next_millisecond(raw):
    start = raw.time()
    wait_until(lambda: (raw.time()[0] - start[0]) * 1e6 + raw.time()[1] - start[1] > 2000)


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(cleaning, "SLICE_JOBS", 3)
    monkeypatch.setattr(cleaning, "SLICE_READ", 4)


@pytest.mark.parametrize("seed", range(12))
def test_exactly_the_selected_jobs_that_are_still_there_go(queue, small_slices, seed):
    rng = random.Random(seed)

    def stir():
        for _ in range(40):
            options = rng.choice([{}, {}, {"lifo": True}, {"priority": 3}, {"delay": 3600}])
            queue.add("job", **options)
            if rng.random() < 0.25 and ids_in(queue, "waiting", "prioritized"):
                fail_next(queue)
            action, state = rng.choice([("retry", "failed"), ("promote", "delayed")])
            if rng.random() < 0.3 and (ids := sorted(ids_in(queue, state))):
                queue.change_jobs(action, [rng.choice(ids)])

    stir()
    states = ("waiting", "prioritized", "delayed")[: 2 + seed % 2]
    selection = queue.select_drain(delayed=bool(seed % 2))
    assert set(selection) == ids_in(queue, *states)
    stir()
    before, doomed = ids_in(queue, *STATES), set(selection) & ids_in(queue, *states)
    assert queue.drain(delayed=bool(seed % 2), only=selection) == len(doomed) > 0
    assert ids_in(queue, *STATES) == before - doomed


def test_a_job_that_failed_again_or_an_id_used_again_is_spared(queue, raw, small_slices):
    fill(queue, 10)
    finish_all(queue, failing=True)
    queue.add("old", job_id="a")
    queue.add("old", job_id="b")
    failed, waiting = queue.select_clean("failed"), queue.select_clean("waiting")
    next_millisecond(raw)
    queue.remove_job("a")
    queue.add("new", job_id="a")
    assert queue.clean("waiting", only=waiting) == 1
    queue.retry_job("4")
    finish_all(queue, failing=True)
    assert queue.clean("failed", only=failed) == 9
    assert ids_in(queue, *STATES) == {"a", "4"}


def test_a_job_that_a_worker_promotes_is_spared(queue, raw):
    queue.add("due soon", delay=3600)
    fill(queue, 3)
    selection = queue.select_drain()
    raw.zadd(ops.ref(queue).key("delayed"), {"1": 0})
    claim(queue)
    assert queue.drain(only=selection) == 2
    assert ids_in(queue, "waiting") == {"1"}


def test_a_selection_has_the_limit_and_may_be_empty(queue, small_slices):
    fill(queue, 9)
    finish_all(queue)
    assert queue.clean("completed", only=queue.select_clean("completed", grace=3600)) == 0
    assert queue.clean("completed", only=queue.select_clean("completed", limit=7)) == 7
    with pytest.raises(InvalidInput, match="select_clean"):
        queue.clean("completed", only=["8"])
    assert nonzero_counts(queue) == {"completed": 2}


def test_obliterate_refuses_a_queue_that_has_gained_a_job(queue, small_slices):
    fill(queue, 8)
    queue.upsert_job_scheduler("s", every=3600)
    selection = queue.select_all()
    queue.add("late", job_id="late")
    with pytest.raises(Conflict, match="1 more job has arrived"):
        queue.obliterate(only=selection)
    assert not queue.is_paused()
    queue.remove_job("late")
    fail_next(queue)
    assert queue.obliterate(only=selection) == len(selection) == 9
    assert not ops.run(queue, exists)


def test_a_job_that_arrives_during_an_obliterate_stays(queue, monkeypatch):
    def pause_as_one_arrives(ref):
        queue.add("late")
        yield from pause(ref)

    pause = teardown.pause
    monkeypatch.setattr(teardown, "pause", pause_as_one_arrives)
    fill(queue, 3)
    with pytest.raises(teardown.StillArriving, match="3 jobs were deleted"):
        queue.obliterate(only=queue.select_all())
    assert ids_in(queue, *STATES) == {"4"}


def test_an_id_that_is_not_utf8_shields_no_other_job(queue, raw):
    fill(queue, 3)
    raw.rpush(ops.ref(queue).key("wait"), b"\xff")
    assert queue.drain(only=queue.select_drain()) == 3
