"""`--reload`, and Django's immediate backend."""

import os
import time
from decimal import Decimal
from uuid import UUID, uuid4

import pytest

from queuecore import Queue
from queuecore.worker import current_job
from queuedeck.tasks import InvalidCall, call, cancel, compat, enqueue_many
from tests.queuedeck.site.programs import QUEUEDECK, Program, processes
from tests.support import wait_until

HANDLER = """
from queuedeck.jobs import handler

@handler("jobs")
def answer(job):
    from library import words
    return words.WORD
"""


def test_reload_follows_edits_and_outlives_a_broken_file(tmp_path, redis_url, prefix):
    (tmp_path / "library").mkdir()
    handlers, words = tmp_path / "handlers.py", tmp_path / "library" / "words.py"
    handlers.write_text(HANDLER)
    words.write_text("WORD = 'first'")
    queue = Queue("jobs", redis_url, prefix)
    command = ("worker", "handlers", "--reload", "--redis", redis_url, "--prefix", prefix)

    def answer():
        return queue.wait_for_result(queue.add("ask").id, timeout=90)

    def edit(file, text):
        def is_noticed():
            os.utime(file)  # The reloader may not have looked at it before the edit.
            time.sleep(0.2)
            return worker.output.count("restarts") > before

        before = worker.output.count("restarts")
        file.write_text(text)
        wait_until(is_noticed, timeout=90)

    with Program(*QUEUEDECK, *command, "--data-dir", tmp_path / "data", cwd=tmp_path) as worker:
        assert answer() == "first"
        edit(handlers, "def broken(")
        worker.wait_for("SyntaxError")
        handlers.write_text(HANDLER)
        edit(words, "WORD = 'second one'")
        assert answer() == "second one"
        family = worker.family()
        worker.stop()
    wait_until(lambda: not family.keys() & processes().keys())


@pytest.fixture
def immediate(typed, settings):
    backend = f"{compat.PACKAGE}.backends.immediate.ImmediateBackend"
    settings.TASKS = {"default": {"BACKEND": backend}}


def test_a_task_has_a_current_job_under_the_immediate_backend(typed, immediate):
    assert typed.report.enqueue(1).return_value == [[[], "report", 0, 50], "report", 1, 50]
    assert current_job() is None


def test_calls_work_under_the_immediate_backend(typed, immediate):
    results = enqueue_many(call(typed.sync, n, "why").options(delay=60) for n in range(2))
    assert [result.return_value for result in results] == ["why", "why"]
    assert cancel(results[0]) is False


def test_our_immediate_backend_takes_and_returns_typed_values(typed, settings):
    settings.TASKS = {"default": {"BACKEND": "queuedeck.tasks.immediate.ImmediateBackend"}}
    order = uuid4()
    result = typed.total.enqueue(str(order), [typed.Line(Decimal("2.50"))])
    assert (result.task, result.return_value) == (typed.total, Decimal("2.50"))
    assert (result.args[0], typed.received[0][0]) == (str(order), order)
    assert call(typed.spread, typed.Size.LARGE).enqueue().return_value == [typed.Size.LARGE]
    assert typed.report.enqueue(0).return_value == [[], "report", 0, 50]
    assert typed.charge.enqueue(UUID(int=0)).errors[0].exception_class is KeyError
    with pytest.raises(InvalidCall, match="'order_id' of .*typed.charge"):
        typed.charge.enqueue("seven")


def test_a_worker_pays_nothing_for_the_immediate_backend(shop):
    assert len(compat.signals.task_started.receivers) == 1
