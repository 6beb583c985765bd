"""A forecast says what the action then does, on random flows in random conditions."""

import random
from collections import Counter

import pytest

from queuecore import InvalidInput, ops
from queuecore.model.job import JobRef
from queuecore.model.states import FINISHED, STATES
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.forecast import forecast
from queuecore.ops.inspect.listing import list_ids
from tests.queuecore.ops.helpers import claim, fill, finish, watched

QUEUES = ("jobs", "parts")
ACTIONS = ("delete", "cancel", "clean", "drain", "obliterate", "retention")
ON_FAILURE = (None, None, "fail_parent", "continue_parent", "ignore", "remove_dependency")


def random_flow(rng, refs, depth=0):
    ref = JobRef(rng.choice(QUEUES), f"j{len(refs)}")
    refs.append(ref)
    node = {"name": "x", "queue": ref.queue, "job_id": ref.id}
    if depth:
        node["on_failure"] = rng.choice(ON_FAILURE)
    count = rng.randint(depth == 0, 3 - depth)
    node["children"] = [random_flow(rng, refs, depth + 1) for _ in range(count)]
    if count and rng.random() < 0.2:
        node["remove_on_fail"] = True
    return node


def fail_doomed(queues, raw, refs):
    """Does what a worker would with each parent that a child has sent to fail."""
    for _ in range(4):
        for ref in refs:
            queue = queues[ref.queue]
            if (
                raw.hexists(ops.ref(queue).key(ref.id), "defa")
                and queue.get_job_state(ref.id) == "waiting"
            ):
                queue.change_priority(ref.id, 0, lifo=True)
                (job,) = claim(queue)
                finish(queue, outcomes.failed(job, job.deferred_failure, "", None))


def random_progress(rng, queues, raw, refs):
    for _ in range(rng.randint(0, 8)):
        queue = queues[rng.choice(QUEUES)]
        for job in claim(queue):
            roll = rng.random()
            if roll < 0.4:
                finish(queue, outcomes.completed(job, None))
            elif roll < 0.85:
                finish(queue, outcomes.failed(job, "boom", "", None))
        fail_doomed(queues, raw, refs)


def choose(rng, queue, action):
    """The ids that the action will take, and the action."""

    def ids_in(*states):
        return [job_id for state in states for job_id in ops.run(queue, list_ids, state).items]

    if action in ("delete", "cancel"):
        ids = rng.sample(everything := ids_in(*STATES), min(len(everything), rng.randint(1, 4)))
        return ids, lambda: queue.change_jobs(action, ids)
    if action == "clean":
        state = rng.choice(["waiting", "failed", "waiting-children", "completed"])
        return ids_in(state), lambda: queue.clean(state)
    if action == "drain":
        return ids_in("waiting"), queue.drain
    if action == "obliterate":
        return ids_in(*STATES), lambda: queue.obliterate(force=True)
    queue.set_retention("failed", count=0)
    return ids_in("failed"), queue.apply_retention


@pytest.mark.parametrize("action", ACTIONS)
def test_the_forecast_is_what_then_happens(connection, raw, action):
    seen = Counter()
    for seed in range(40):
        rng, refs = random.Random(f"{action} {seed}"), []
        queues = {name: connection.queue(name) for name in QUEUES}
        for _ in range(2):
            queues["jobs"].add_flow(random_flow(rng, refs))
        random_progress(rng, queues, raw, refs)
        ids, act = choose(rng, queues["jobs"], action)

        def states(queues=queues, refs=refs):
            return {ref: queues[ref.queue].get_job_state(ref.id) for ref in refs}

        before, expected = states(), queues["jobs"].forecast(action, ids)
        assert states() == before
        result = act()
        fail_doomed(queues, raw, refs)
        after = states()

        moved = {ref for ref in refs if before[ref] != after[ref]}
        moved -= {JobRef("jobs", job_id) for job_id in ids}
        fates = {ref: fate for ref, fate in expected.parents.items() if fate != "waits"}
        assert moved == {*expected.taken, *fates}, seed
        for ref in expected.taken:
            assert after[ref] == {"delete": "unknown", "cancel": "cancelled"}[action]
        for ref, fate in expected.parents.items():
            right = {"runs": ["waiting"], "fails": ["failed", "unknown"]}.get(fate)
            assert after[ref] in (right or ["waiting-children"]), seed
        if action in ("delete", "cancel"):
            assert result.descendants == expected.descendants, seed
            skipped = {i for i in result.skipped if before["jobs", i] not in FINISHED}
            assert skipped <= {ref.id for ref in expected.refused} <= set(result.skipped), seed
        seen.update([*expected.parents.values(), *["taken"] * len(expected.taken)])
        for queue in queues.values():
            queue.obliterate(force=True)
    assert seen["waits"] and seen["runs" if action == "delete" else "fails"]
    assert bool(seen["taken"]) == (action in ("delete", "cancel"))


def test_jobs_in_no_flow_cost_one_call_a_slice(queue):
    ids, calls = [job.id for job in fill(queue, 2000)], []
    expected = watched(
        queue, forecast(ops.ref(queue), "delete", ids), lambda *call: calls.append(call)
    )
    assert (expected.descendants, expected.parents, expected.refused) == ({}, {}, [])
    assert [replies for _, replies in calls] == [[[]]] * 4


def test_an_unknown_action_is_refused(queue):
    with pytest.raises(InvalidInput, match="one of delete, cancel"):
        queue.forecast("retry", [])
