"""Handlers as people write them: with fallbacks, branches, deploys and ids of their own."""

import asyncio
from contextlib import suppress

import pytest

from queuecore import RetryLater
from queuecore.worker.workflows import replay


@pytest.fixture
def flaky(raw, prefix):
    """Fails the first time for each name. It counts where `ran` does."""

    def run(name):
        if raw.hincrby(f"{prefix}-ran", name) == 1:
            raise OSError(name)

    return run


def run_to_end(queue, worker):
    job = queue.add("order")
    worker.run(burst=True)
    return queue.get_job(job.id)


@pytest.mark.parametrize("notifies", [False, True])
def test_a_step_that_was_tried_again_is_not_repeated_by_a_later_failure(
    queue, worker, handle, ran, flaky, notifies
):
    def flow(job):
        for _ in range(3):
            with suppress(OSError):
                yield job.step("charge", flaky, "charge")
                break
        try:
            yield job.step("ship", flaky, "ship")
        except OSError:
            if notifies:
                yield job.step("notify", int)
            raise

    handle(flow, attempts=2, backoff=0)
    assert run_to_end(queue, worker).state == "completed"
    assert ran.counts() == {"charge": 2, "ship": 2}


@pytest.mark.parametrize("error", [RuntimeError("Some failed."), RetryLater(0)])
def test_the_handler_s_own_error_tries_the_caught_steps_again(
    queue, worker, handle, ran, flaky, error
):
    def flow(job):
        failed = []
        for name, send in (("a", flaky), ("b", ran), ("c", flaky)):
            try:
                yield job.step(name, send, name)
            except OSError:
                failed.append(name)
        if failed:
            raise error

    handle(flow, attempts=2, backoff=0)
    assert run_to_end(queue, worker).state == "completed"
    assert ran.counts() == {"a": 2, "b": 1, "c": 2}


@pytest.mark.parametrize("isolation", [None, "process"])
def test_a_wait_lets_a_branch_get_past_other_awaits(queue, worker, ran, isolation):
    async def flow(job):
        async def ask():
            await asyncio.sleep(0.02)
            await job.step("ask", ran, "ask")

        await asyncio.gather(job.wait_for("answer"), ask())

    worker.register("jobs", flow, isolation=isolation)
    assert run_to_end(queue, worker).waiting_for.signals == ("answer",)
    assert ran.counts() == {"ask": 1}


def test_a_task_that_never_ends_does_not_prevent_a_suspension(queue, worker, monkeypatch):
    monkeypatch.setattr(replay, "BRANCH_SECONDS", 0.02)

    @worker.handler("jobs")
    async def flow(job):
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.Event().wait())
            await job.wait_for("answer")

    assert run_to_end(queue, worker).waiting_for.signals == ("answer",)


def test_a_deploy_may_add_a_name_to_a_wait_that_is_over(queue, worker):
    names = ["approved"]

    @worker.handler("jobs")
    def flow(job):
        answers = [job.wait_for(names).data for _ in range(2)]
        return [*answers, job.wait_for("paid"), job.wait_for("approved")]

    job = queue.add("order")
    queue.signal(job.id, "approved", 1)
    worker.run(burst=True)
    names.append("rejected")
    for name, data in (("approved", 2), ("paid", 3), ("approved", 4)):
        queue.signal(job.id, name, data)
        worker.run(burst=True)
    assert queue.get_job(job.id).result == [1, 2, 3, 4]


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_a_child_whose_id_has_ended_badly_is_not_awaited_for_ever(queue, worker, flaky, ending):
    children = [{"name": "mail", "job_id": "mail-7"}]
    worker.register("jobs", lambda job: job.wait_for_children("mail", children), name="order")
    worker.register("jobs", lambda job: ending == "failed" and flaky("mail"), name="mail")
    queue.add("mail", job_id="mail-7")
    queue.cancel_job("mail-7") if ending == "cancelled" else worker.run(burst=True)
    job = run_to_end(queue, worker)
    assert job.state == "failed"
    queue.retry_job(job.id)
    worker.run(burst=True)
    assert queue.get_job(job.id).state == "completed"


def test_a_job_cannot_be_its_own_child(queue, worker):
    @worker.handler("jobs")
    def flow(job):
        job.wait_for_children("mail", [{"name": "mail", "job_id": job.id}])

    queue.add("order", job_id="order-7")
    worker.run(burst=True)
    assert "'order-7' is used twice" in queue.get_job("order-7").error


def test_a_child_that_another_job_has_fails_the_job_at_once(queue, worker):
    children = [{"name": "mail", "job_id": "mail-7", "queue": "other"}]
    worker.register("jobs", lambda job: job.wait_for_children("mail", children), attempts=5)
    assert run_to_end(queue, worker).state == "waiting-children"
    job = run_to_end(queue, worker)
    assert (job.state, job.attempts_made) == ("failed", 1)
    assert "has another parent" in job.error
