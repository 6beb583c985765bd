"""What a handler's tasks raise counts the same when a task group has wrapped it."""

import asyncio

import pytest

from queuecore import DoNotRetry, RetryLater


async def in_a_group(*errors):
    async def part(error):
        raise error

    async with asyncio.TaskGroup() as group:
        for error in errors:
            group.create_task(part(error))


@pytest.mark.parametrize(
    ("errors", "state", "attempts", "words"),
    [
        ([DoNotRetry("blocked")], "failed", 1, "blocked"),
        ([ExceptionGroup("inner", [DoNotRetry("blocked")])], "failed", 1, "blocked"),
        ([RetryLater(600, "closed"), RetryLater(600, "shut")], "delayed", 0, "closed"),
        ([ValueError("no such day")], "failed", 2, "no such day"),
        ([RetryLater(600), ValueError()], "failed", 2, "unhandled errors in a TaskGroup"),
    ],
)
def test_errors_of_one_class_stand_for_their_group(worker, queue, errors, state, attempts, words):
    @worker.handler("jobs", attempts=2)
    async def handler(job):
        await in_a_group(*errors)

    job = queue.add("job")
    worker.run(burst=True)
    job = queue.get_job(job.id)
    assert (job.state, job.attempts_made) == (state, attempts)
    assert (job.error or job.note).startswith(words)


def test_a_handler_can_tell_that_a_group_ends_its_job(worker, queue):
    group = ExceptionGroup("wrapped", [DoNotRetry()])
    worker.register("jobs", lambda job: job.is_ended_by(group), attempts=2)
    job = queue.add("job")
    worker.run(burst=True)
    assert queue.get_job(job.id).result is True
