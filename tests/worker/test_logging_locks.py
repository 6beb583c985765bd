"""A stop that lands inside `logging` leaves none of its locks held."""

import logging
import time

import pytest


@pytest.fixture
def log_handler():
    logger, handler = logging.getLogger("tests.locks"), logging.Handler()
    logger.addHandler(handler)
    yield handler
    logger.removeHandler(handler)
    handler.createLock()


@pytest.mark.parametrize("style", ["def", "async"])
def test_a_stopped_handler_gives_up_the_lock(worker, start, queue, log_handler, style):
    def stopped_with_the_lock(job):
        log_handler.acquire()
        while True:
            time.sleep(0.01)

    async def on_the_loop(job):
        stopped_with_the_lock(job)

    worker.register("jobs", stopped_with_the_lock if style == "def" else on_the_loop, timeout=0.05)
    queue.add("job")
    start(worker, burst=True).result(30)
    assert log_handler.lock.acquire(timeout=10)
    log_handler.release()
