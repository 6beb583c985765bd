"""A stop that lands inside `logging` leaves none of its locks held."""

import logging
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from queuecore import JobStopped
from queuecore.worker.executors.calling import interrupt_thread
from queuecore.worker.logging_locks import may_take_global_lock
from tests.support import wait_until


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


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="There logging takes it in a `with`.")
def test_a_stop_waits_until_the_handler_is_past_the_global_lock():
    attempt, is_stopped = SimpleNamespace(was_interrupted=False), threading.Event()
    holding, release = threading.Event(), threading.Event()

    class HoldingTheLock(logging.Logger):
        def __init__(self, name):
            holding.set()
            release.wait()
            super().__init__(name)

    def handler():
        try:
            logging.getLogger("tests.locks")
            while True:
                time.sleep(0.01)
        except JobStopped:
            is_stopped.set()

    holder = threading.Thread(target=logging.getLogger, args=["tests.locks.holder"])
    waiter = threading.Thread(target=handler, daemon=True)
    logging.setLoggerClass(HoldingTheLock)
    try:
        holder.start()
        holding.wait()
        waiter.start()
        attempt.thread_id = waiter.ident
        wait_until(lambda: sys._current_frames()[waiter.ident].f_code.co_name == "_acquireLock")
        interrupt_thread(attempt)
        assert not attempt.was_interrupted
    finally:
        logging.setLoggerClass(logging.Logger)
        release.set()
    wait_until(lambda: interrupt_thread(attempt) or attempt.was_interrupted)
    assert is_stopped.wait(10)


def test_a_stop_waits_until_the_handler_has_set_a_level():
    seen = []

    def note(frame, event, _):
        if event == "c_call" and frame.f_code.co_qualname.startswith("Manager."):
            seen.append(may_take_global_lock(frame))

    sys.setprofile(note)
    try:
        logging.getLogger("tests.locks").setLevel(logging.NOTSET)
    finally:
        sys.setprofile(None)
    assert seen and all(seen)
