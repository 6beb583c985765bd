"""`task_finished` for every ending of a task, and the middleware of the settings."""

import logging
import os
import time

import pytest
from django.contrib.auth.models import Group
from django.core.checks import run_checks
from django.db import transaction

from queuecore import ops
from queuecore.ops.consume.claims import exchange
from queuecore.worker import current_job
from queuedeck.jobs import get_queue
from queuedeck.tasks import call, cancel, compat, enqueue_many
from queuedeck.worker.building import build_worker, choose
from queuedeck.worker.declarations import find_handlers
from tests.queuedeck.tasks.test_outbox import commit_without_relay, sweep
from tests.support import sentry
from tests.support.tracing import Telemetry, trace_id

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def finished():
    heard = []

    def listen(task_result, **_):
        heard.append(task_result)

    compat.signals.task_finished.connect(listen)
    yield heard
    compat.signals.task_finished.disconnect(listen)


def test_task_finished_is_sent_once_for_every_ending(shop, finished, raw, caplog):
    class Interfering:
        def around(self, job):
            if job.name.endswith("query_isolated"):
                os._exit(9)
            if job.data["args"] == ["cancelled while it runs"]:
                queue.cancel_job(current_job().id)
                job.sleep(30)
            yield

    queue = get_queue("default")
    stalled = shop.note.enqueue("stalled")
    [job] = ops.run(queue, exchange, [], 1, 60_000, "gone").jobs
    raw.delete(f"{queue.prefix}:default:{job.id}:lock")
    cancel(cancelled := shop.note.enqueue("cancelled"))
    failures = [
        stalled,
        cancelled,
        call(shop.note, "expired").options(expires=0.001).enqueue(),
        shop.note.enqueue("cancelled while it runs"),
        shop.query_isolated.enqueue(),
        shop.flaky.enqueue(3),
        shop.hang.enqueue(),
    ]
    parent = {"name": shop.note.module_path, "data": {"args": ["parent"]}, "job_id": "parent"}
    child = {"name": shop.not_a_number.module_path, "job_id": "child", "on_failure": "fail_parent"}
    queue.add_flow({**parent, "children": [child]})
    fine = shop.note.enqueue("fine")
    time.sleep(0.002)
    handlers = choose(find_handlers(), ["default"])
    build_worker(handlers, max_stalls=0, lease=3, middleware=[Interfering]).run(burst=True)

    failed = [*(result.id for result in failures), "default:parent", "default:child"]
    assert sorted((result.id, result.status) for result in finished) == sorted(
        [(fine.id, "SUCCESSFUL"), *((result_id, "FAILED") for result_id in failed)]
    )
    assert all(result.errors for result in finished if result.status == "FAILED")
    errors = [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]
    assert not any(cancelled.id in message for message in errors)


def test_with_no_receiver_no_ending_is_noted(shop, work, raw):
    cancel(shop.note.enqueue("cancelled"))
    work()
    assert not raw.hexists(f"{get_queue('default').prefix}:default:meta", "ext.listeners")


def test_a_project_s_middleware_reaches_every_hook(shop, deck, manage):
    deck(MIDDLEWARE=["tests.queuedeck.tasks.shop.middleware.Announcing"])
    with transaction.atomic():
        shop.query_isolated.enqueue()
    with manage("queuedeck_worker", "--burst") as worker:
        assert worker.process.wait(60) == 0
        output = worker.output
    assert (output.count("started\n"), output.count("forked")) == (1, 2)
    assert "around acme 0" in output
    assert Group.objects.filter(name="completed for acme").exists()


@pytest.mark.parametrize("path", ["shop.nowhere.Tenancy", "collections.Counter"])
def test_check_names_a_wrong_middleware(deck, path):
    deck(MIDDLEWARE=[path])
    [problem] = [one for one in run_checks(tags=["queuedeck"]) if one.is_serious()]
    assert "MIDDLEWARE" in problem.msg


def test_one_trace_runs_from_the_request_through_the_outbox(shop, deck, work):
    deck(MIDDLEWARE=(telemetry := Telemetry()).middleware)
    with telemetry.span("request") as request:
        commit_without_relay(lambda: shop.flaky.enqueue(1))
        with transaction.atomic():
            enqueue_many([call(shop.note, 1), call(shop.note_later, 2)])
    sweep()
    work()
    assert list(map(trace_id, telemetry.spans("process"))) == [trace_id(request)] * 4
    assert len(telemetry.spans("send")) == 2


@pytest.mark.parametrize("version", sentry.PATHS)
def test_a_task_s_final_failure_is_one_sentry_event_named_for_it(shop, manage, tmp_path, version):
    failing = [shop.flaky.enqueue(3), shop.hang.enqueue(), shop.sign_in.enqueue("ann", "hunter22")]
    cancel(shop.note.enqueue("cancelled"))
    shop.flaky.enqueue(1)
    variables = {"TEST_SENTRY_FILE": tmp_path / "events", "PYTHONPATH": sentry.PATHS[version]}
    module = "tests.queuedeck.tasks.shop.monitored"
    with manage("queuedeck_worker", module, "--burst", variables=variables) as worker:
        assert worker.process.wait(60) == 0
        assert worker.output.count("finished") == 5
    events = sentry.read_events(tmp_path / "events", version)
    assert sorted(event["transaction"] for event in events) == sorted(
        result.task.module_path for result in failing
    )
    assert not any("hunter22" in event["exception"]["values"][-1]["value"] for event in events)
