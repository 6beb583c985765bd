"""Every kind of job, run in a batch beside a job that fails. It ends as it does when run alone."""

import inspect

import pytest

from queuecore import Worker
from tests.crossing import moves
from tests.crossing.kinds import KINDS
from tests.crossing.test_crossings import EXPECTED, state_of

RUN_BY_A_HANDLER = (
    "complete",
    "remove_on_complete",
    "fail",
    "back off",
    "remove_on_fail",
    "time out",
)


def work_in_a_batch(kind, redis_url, handler):
    async def answer(job):
        if job.name == "neighbour":
            return KeyError("Only the neighbour fails of this.")
        try:
            result = handler(job)
            return await result if inspect.isawaitable(result) else result
        except Exception as error:
            return error

    async def handle(jobs):
        sizes.append(len(jobs))
        return [await answer(job) for job in jobs]

    sizes, timeout = [], kind.job.timeout
    kind.make_ready()
    neighbour = kind.queue.add("neighbour", timeout=timeout, remove_on_fail=True)
    worker = Worker(redis_url, prefix=kind.queue.prefix)
    worker.handler(kind.queue.name, batch=2)(handle)
    worker.run(burst=True)
    assert (sizes[0], kind.queue.get_job(neighbour.id)) == (2, None)


@pytest.mark.parametrize("kind_name", KINDS)
@pytest.mark.parametrize("move_name", RUN_BY_A_HANDLER)
def test_crossing_in_a_batch(connection, raw, redis_url, monkeypatch, kind_name, move_name):
    monkeypatch.setattr(moves, "work", work_in_a_batch)
    kind, move = KINDS[kind_name](connection, raw), moves.MOVES[move_name]
    kind.configure()
    kind.add(**move.options)
    move.play(kind, redis_url)
    assert f"{state_of(kind)}, {kind.ties()}".removesuffix(", -") == EXPECTED[kind_name, move_name]
