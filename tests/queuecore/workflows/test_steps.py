"""Steps: stored by name under the lease, skipped on a replay, and deleted with their job."""

import asyncio
import os

import pytest

from queuecore import InvalidInput, UnreadableJob, WrongState, ops
from queuecore.model import workflow
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.workflows import storing
from tests.queuecore.worker.helpers import add_many, wait_for
from tests.support import wait_until


def outline(queue, job):
    return [(step.name, step.status) for step in queue.get_job(job.id).steps]


def test_a_later_attempt_skips_the_stored_steps(queue, worker, handle, ran):
    def ship(attempt):
        ran("ship")
        if attempt == 1:
            raise OSError("No van.")
        return "shipped"

    def flow(job):
        charge = yield job.step("charge", ran, "charge", result=(1, {"big": 2**70}))
        assert charge == [1, {"big": 2**70}]  # The first run sees what a replay will.
        return [charge, (yield job.step("ship", ship, job.attempt))]

    handle(flow, attempts=2)
    job = queue.add("order")
    worker.run(burst=True)
    done = queue.get_job(job.id)
    assert done.result == [[1, {"big": 2**70}], "shipped"]
    assert ran.counts() == {"charge": 1, "ship": 2}
    assert [(s.name, s.result, s.details.get("tries")) for s in done.steps] == [
        ("charge", [1, {"big": 2**70}], None),
        ("ship", "shipped", 2),
    ]


def test_a_repeated_name_is_counted_also_inside_other_steps(queue, worker, ran):
    @worker.handler("jobs", attempts=2)
    def loop(job):
        seen = [job.step("poll", ran, "poll", n) for n in range(2)]
        seen.append(job.step("poll#2", ran, "poll", 2))
        seen.append(job.step("outer", lambda: job.step("poll", ran, "poll", 3)))
        seen.append(job.step("poll", ran, "poll", 4))
        assert job.attempt == 2
        return seen

    job = queue.add("loop")
    worker.run(burst=True)
    assert (queue.get_job(job.id).result, ran.counts()) == ([0, 1, 2, 3, 4], {"poll": 5})


def test_a_deploy_may_reorder_add_and_retype_steps(queue, worker, ran):
    @worker.handler("jobs", attempts=2)
    def deployed(job):
        if job.attempt == 1:
            job.step("a", ran, "a", "A"), job.step("b", ran, "b", "B"), job.wait("c", 0)
            raise OSError
        return [job.step(name, ran, name, name) for name in ("new", "c", "b", "a")]

    job = queue.add("order")
    worker.run(burst=True)
    assert queue.get_job(job.id).result == ["new", "c", "B", "A"]


class Declined(Exception):
    def __init__(self, code, *, bank):
        super().__init__(f"Declined with {code}")
        self.bank = bank


def test_an_error_that_was_handled_before_a_wait_is_replayed(queue, worker, handle, ran):
    def charge():
        ran("charge")
        raise Declined(51, bank="north")

    def flow(job):
        try:
            yield job.step("charge", charge)
        except Declined as error:
            return [str(error), error.bank, (yield job.wait_for("new-card"))]

    handle(flow)
    job = queue.add("order")
    worker.run(burst=True)
    queue.signal(job.id, "new-card", 7)
    worker.run(burst=True)
    assert queue.get_job(job.id).result == ["Declined with 51", "north", 7]
    assert ran.counts() == {"charge": 1}


@pytest.mark.parametrize("how", ["cancelled", "lost"])
def test_a_step_is_stored_only_under_the_lease(queue, worker, handle, start, raw, ran, how):
    def take_away(job):
        if how == "cancelled":
            queue.cancel_job(job.id)
        else:
            raw.set(f"{queue.prefix}:jobs:{job.id}:lock", "another worker's")
        return "late"

    def flow(job):
        yield job.step("first", str)
        try:
            yield job.step("second", lambda: take_away(job) and ran("second"))
        except Exception:
            ran("swallowed")
        yield job.step("third", ran, "third")

    handle(flow)
    job = queue.add("order")
    ended = start(worker)
    wait_until(ran.counts)
    worker.stop()
    ended.result(30)
    assert (outline(queue, job), ran.counts()) == ([("first", "completed")], {"second": 1})


@pytest.mark.parametrize(
    ("flow", "reason"),
    [
        (lambda job: job.step("s", object), "The result of step 's' is not valid JSON"),
        (lambda job: job.step("s", lambda: "x" * 300_000), "over the limit of 262,144"),
        (lambda job: [job.step("s", lambda: "x" * 250_000) for _ in range(9)], "2,097,152"),
        (lambda job: [job.step("s", int) for _ in range(1001)], "limit of 1,000 steps"),
        (lambda job: job.step("s" * 201, int), "limit of 200 characters"),
        (lambda job: job.step("s", 5), "needs a function"),
        (lambda job: job.step("s", job.wait, "w", 1), "inside the step 's'"),
        (lambda job: job.wait("w", -1), "The duration of a wait"),
        (lambda job: job.wait_for(), "from 1 to 20 names"),
        (lambda job: job.wait_for_children("c", [{"data": 1}]), "needs a name"),
    ],
)
def test_a_mistake_fails_the_job_at_once_and_says_why(queue, worker, flow, reason):
    worker.register("jobs", flow, attempts=5)
    job = queue.add("order")
    worker.run(burst=True)
    failed = queue.get_job(job.id)
    assert (failed.state, failed.attempts_made) == ("failed", 1)
    assert reason in failed.error


def test_a_wait_that_is_not_awaited_does_not_pass_for_done(queue, worker, recwarn):
    @worker.handler("jobs")
    async def forgetful(job):
        job.wait_for("approved").close()

    job = queue.add("order")
    worker.run(burst=True)
    assert queue.get_job(job.id).error == "The handler never awaited 'approved'."


def test_steps_of_concurrent_jobs_share_round_trips(queue, worker, monkeypatch):
    calls, send = [], storing.STEPS
    monkeypatch.setattr(storing, "STEPS", lambda *args: calls.append(1) or send(*args))

    @worker.handler("jobs", concurrency=200)
    async def five(job):
        for number in range(5):
            await job.step("step", asyncio.sleep, 0, number)

    add_many(queue, 400)
    worker.run(burst=True)
    assert queue.counts()["completed"] == 400
    assert len(calls) < 400


def test_node_deletes_steps_and_signals_with_the_job(queue, worker, node, raw):
    worker.register("jobs", lambda job: (job.step("s", str, "kept"), job.wait_for("go")))
    job = queue.add("order", job_id="order-1")
    worker.run(burst=True)
    queue.signal(job.id, "other", idempotency_key="k")
    assert raw.keys(f"{queue.prefix}:*order-1*") == [f"{queue.prefix}:jobs:order-1"]
    node.queue("jobs").remove("order-1")
    assert queue.add("order", job_id="order-1").state
    assert not [name for name in queue.get_job("order-1").fields if name.startswith("ext.")]


def test_a_listing_leaves_large_steps_in_redis(queue, worker):
    worker.register("jobs", lambda job: [len(job.step("s", lambda: "x" * 200_000)) for _ in "ab"])
    job = queue.add("order")
    worker.run(burst=True)
    [listed] = ops.run(queue, read_jobs, [job.id], 1000)
    assert listed.omitted["steps"] > 400_000 > 100 * sum(map(len, listed.fields.values()))
    with pytest.raises(UnreadableJob):
        listed.steps  # noqa: B018
    assert [len(step.result) for step in queue.get_job(job.id).steps] == [200_000] * 2


def test_a_spoiled_step_is_not_run_again_unasked(queue, worker, raw, ran):
    worker.register("jobs", lambda job: job.step("s", ran, "s"))
    job = queue.add("order")
    worker.run(burst=True)
    raw.hset(f"{queue.prefix}:jobs:{job.id}", workflow.STEP + "s", "{")
    queue.retry_job(job.id)
    worker.run(burst=True)
    assert "The step 's' of job 1 cannot be read" in queue.get_job(job.id).error
    queue.retry_from_step(job.id, None)
    worker.run(burst=True)
    assert (queue.get_job_state(job.id), ran.counts()) == ("completed", {"s": 2})


@pytest.mark.parametrize(("first", "runs"), [("c", "112"), ("b", "122"), (None, "222")])
def test_retry_from_a_step(queue, worker, ran, first, runs):
    worker.register("jobs", lambda job: [job.step(name, ran, name) for name in "abc"])
    job = queue.add("order")
    with pytest.raises(WrongState):
        queue.retry_from_step(job.id, first)
    worker.run(burst=True)
    with pytest.raises(InvalidInput, match="no step 'z'"):
        queue.retry_from_step(job.id, "z")
    assert len(queue.retry_from_step(job.id, first).steps) == runs.count("1")
    worker.run(burst=True)
    assert ran.counts() == dict(zip("abc", map(int, runs), strict=True))


def test_a_killed_process_repeats_only_the_step_that_it_was_in(queue, worker, start, ran):
    def die(attempt):
        ran("second")
        if attempt == 1:
            os._exit(9)

    @worker.handler("jobs", isolation="process", attempts=2)
    def flow(job):
        job.step("first", ran, "first")
        job.step("second", die, job.attempt)

    job = queue.add("order")
    start(worker)
    wait_for(queue, job, "completed")
    assert ran.counts() == {"first": 1, "second": 2}


def test_a_secret_from_a_step_of_this_run_stays_out_of_the_log(queue, worker, caplog):
    @worker.handler("jobs")
    def flow(job):
        key = job.step("api_key", str, "k-90210-top")
        assert [step.name for step in job.steps] == ["api_key"]
        raise OSError(f"Refused {key}")

    queue.add("order")
    worker.run(burst=True)
    assert "Refused" in caplog.text and "Refused k-90210" not in caplog.text
