import asyncio
import json
import logging
import threading
from contextlib import asynccontextmanager, contextmanager

import pytest

from queuecore import ops
from queuecore.ops.inspect.events import read_events
from queuecore.worker import JsonFormatter
from tests.queuecore.worker.helpers import actions, add_many
from tests.support import wait_until

log = logging.getLogger("shop")


def reports(job):
    for step in range(20):
        job.log(f"step {step}")
        job.update_progress({"step": step})


async def reports_without_awaiting(job):
    reports(job)


async def reports_and_awaits(job):
    for step in range(20):
        await job.log(f"step {step}")
        await job.update_progress({"step": step})


@pytest.mark.parametrize("handler", [reports, reports_without_awaiting, reports_and_awaits])
def test_logs_and_progress_arrive_in_order_before_the_result(worker, queue, handler):
    worker.register("jobs", handler)
    job = queue.add("job")
    worker.run(burst=True)
    assert queue.get_job_logs(job.id).lines == [f"step {step}" for step in range(20)]
    assert queue.get_job(job.id).progress == {"step": 19}
    events = [event.name for event in ops.run(queue, read_events) if event.name != "drained"]
    assert events[-21:] == ["progress"] * 20 + ["completed"]


def test_progress_that_is_not_json_is_the_handlers_error(worker, queue):
    worker.register("jobs", lambda job: job.update_progress(float("inf")))
    job = queue.add("job")
    worker.run(burst=True)
    assert "The progress is not valid JSON" in queue.get_job(job.id).error


def test_logging_goes_to_the_job_that_did_it(worker, queue, caplog):
    caplog.set_level(logging.DEBUG, "shop")

    @worker.handler("jobs", name="async", concurrency=10, capture_logs=True)
    async def chatty(job):
        await asyncio.sleep(0)
        log.debug("too fine")
        log.info("job %s", job.id)

    worker.register("jobs", lambda job: log.info("job %s", job.id), name="def", capture_logs=True)
    worker.register("jobs", lambda job: log.error("kept out"), name="quiet")
    jobs, quiet = add_many(queue, 5, "async") + add_many(queue, 5, "def"), queue.add("quiet")
    worker.run(burst=True)
    for job in jobs:
        assert queue.get_job_logs(job.id).lines == [f"INFO shop: job {job.id}"]
    assert queue.get_job_logs(quiet.id).lines == []


def test_json_logs_name_the_job(worker, queue, caplog):
    caplog.handler.setFormatter(JsonFormatter())
    worker.register("jobs", lambda job: log.warning("a\nb") or 1 / 0)
    job = queue.add("divide")
    worker.run(burst=True)
    own, failure = map(json.loads, caplog.text.splitlines())
    assert (own["message"], own["job_id"]) == ("a\nb", job.id)
    assert (failure["action"], failure["queue"], failure["attempt"]) == ("job_failed", "jobs", 1)
    assert "ZeroDivisionError" in failure["trace"]


def test_hooks_wrap_a_handler_in_its_own_thread_and_see_its_error(worker, queue):
    seen = []

    @worker.around_job
    @contextmanager
    def report_errors(job):
        try:
            yield
        except KeyError as error:
            seen.append((job.name, error.args[0] == threading.get_ident()))
            raise

    @asynccontextmanager
    async def span(job):
        seen.append(f"span {job.name}")
        yield

    def fail(job):
        raise KeyError(threading.get_ident())

    async def fail_async(job):
        fail(job)

    worker.around_job(span, only="async")
    worker.register("jobs", fail, name="def")
    worker.register("jobs", fail_async, name="async")
    queue.add_bulk([{"name": "def"}, {"name": "async"}])
    worker.run(burst=True)
    assert seen == [("def", True), "span async", ("async", True)]
    assert queue.counts()["failed"] == 2


def test_start_and_stop_hooks_bracket_the_jobs(worker, queue):
    seen = []
    worker.on_start(lambda: seen.append("start"))
    worker.on_stop(lambda: seen.append("stop"))
    worker.register("jobs", lambda job: seen.append("job"))
    queue.add("job")
    worker.run(burst=True)
    assert seen == ["start", "job", "stop"]


def test_a_periodic_duty_goes_on_after_an_error(worker, start, caplog):
    worker.register("jobs", lambda job: None)
    worker.every(0.01, lambda: 1 / 0)
    start(worker)
    wait_until(lambda: actions(caplog).count("duty_failed") >= 2)
