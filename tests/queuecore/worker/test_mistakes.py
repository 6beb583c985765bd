"""Set-ups that could only go wrong later, or silently, are refused where they are made."""

import asyncio

import pytest

from queuecore import InvalidInput, WrongState


async def coroutine(*_):
    pass


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.on_start(coroutine), "on_start hook must be a plain def"),
        (lambda w: w.on_stop(coroutine), "on_stop hook must be a plain def"),
        (lambda w: w.on_fork(None), "on_fork hook must be callable"),
        (lambda w: w.every(1, coroutine), "duty must be a plain def"),
        (lambda w: w.around_job(coroutine), "around_job hook must be a plain def"),
        (lambda w: w.register("jobs", print, validate=coroutine), "validate must be a plain def"),
        (lambda w: w.register("jobs", print, backoff=coroutine), "backoff must be a plain def"),
        (lambda w: w.only("jobs"), "queues must be a list"),
    ],
)
def test_a_mistake_is_named(worker, call, message):
    with pytest.raises(InvalidInput, match=message):
        call(worker)


def test_run_inside_an_event_loop_points_to_serve(worker):
    worker.register("jobs", print)

    async def main():
        worker.run(burst=True)

    with pytest.raises(WrongState, match="await worker.serve"):
        asyncio.run(main())
