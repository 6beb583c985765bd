"""Tasks in the worker that a project starts: threads, results and logging."""

import json

import pytest

from tests.support import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def run_worker(manage, *arguments, **variables):
    with manage("queuedeck_worker", "--burst", *arguments, variables=variables) as worker:
        assert worker.process.wait(90) == 0
        return worker.output


def test_async_tasks_each_have_a_thread_for_the_orm(shop, manage):
    results = [shop.meet_in_a_thread.enqueue() for _ in range(3)]
    run_worker(manage)
    wait_until(lambda: all(result.refresh() or result.is_finished for result in results))
    assert len({result.return_value for result in results}) == 3


@pytest.mark.parametrize("kind", ["set", "nan"])
def test_a_result_that_cannot_be_stored_fails_the_task_once(shop, work, kind):
    result = shop.unstorable.enqueue(kind)
    work()
    result.refresh()
    assert (result.status, result.attempts, shop.calls) == ("FAILED", 1, [kind])


LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"own": {"format": "own: %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "own"}},
    "loggers": {"shop": {"handlers": ["console"], "level": "INFO"}},
}


@pytest.mark.parametrize("arguments", [(), ("--log-format=json",)])
def test_the_projects_logging_holds_and_each_line_shows_once(shop, manage, arguments):
    shop.chatter.enqueue()
    output = run_worker(manage, *arguments, TEST_LOGGING=json.dumps(LOGGING))
    assert (output.count("from the shop"), output.count("from a library")) == (1, 0)
    assert ("own: from the shop" in output) == (not arguments)
    assert (output.count("Traceback"), output.count("has ended: drained")) == (1, 1)


def test_a_project_without_logging_sees_its_lines_and_a_failure_once(shop, manage):
    shop.chatter.enqueue()
    output = run_worker(manage)
    assert (output.count("from the shop"), output.count("Traceback")) == (1, 1)
