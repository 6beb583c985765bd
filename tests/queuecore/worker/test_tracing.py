"""OpenTelemetry, with the real SDK here and real bullmq-otel in Node."""

import json
import os
from collections import Counter

import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from queuecore import Connection, RetryLater
from queuecore.model.traces import trace_of
from queuecore.otel import Tracing
from tests.queuedeck.site.programs import run
from tests.support import find_program
from tests.support.node import DIRECTORY
from tests.support.tracing import Telemetry, trace_id


@pytest.fixture
def telemetry():
    return Telemetry(max_jobs_in_trace=5)


@pytest.fixture
def queue(redis_url, prefix, telemetry):
    with Connection(redis_url, prefix, middleware=telemetry.middleware) as connection:
        yield connection.queue("jobs")


@pytest.fixture
def work(make_worker, telemetry):
    def work(handler=lambda job: None, **options):
        worker = make_worker(middleware=telemetry.middleware)
        worker.register("jobs", handler, backoff=0, **options)
        worker.run(burst=True)
        return telemetry.spans("process")

    return work


@pytest.fixture
def in_node(redis_server, prefix):
    script = DIRECTORY / "traced.js"
    return lambda role: json.loads(
        run(find_program("node"), script, redis_server.port, prefix, role).stdout
    )


def fail_once(job):
    if job.attempt == 1:
        raise ValueError(f"Bad {job.data.get('password')}")


@pytest.mark.parametrize("is_async", [False, True])
def test_one_trace_runs_from_the_request_to_each_attempt(queue, telemetry, work, is_async):
    def handle(job):
        with telemetry.span(f"query for {baggage.get_baggage('tenant')}"):
            if job.attempt == 2:
                return
        fail_once(job)

    async def handle_async(job):
        handle(job)

    token = context.attach(baggage.set_baggage("tenant", "acme"))
    with telemetry.span("request") as request:
        job = queue.add("mail", {"password": "hunter2-secret"}, attempts=2)
    context.detach(token)
    first, second = work(handle_async if is_async else handle)

    [send] = telemetry.spans("send")
    assert (send.name, send.kind, send.parent) == ("send jobs", SpanKind.PRODUCER, request.context)
    assert send.attributes["messaging.message.id"] == job.id
    assert [one.parent.span_id for one in (first, second)] == [send.context.span_id] * 2
    queries = telemetry.spans("query for acme")
    assert [one.parent for one in queries] == [first.context, second.context]
    assert (second.name, second.kind) == ("process jobs", SpanKind.CONSUMER)
    assert dict(second.attributes) == {
        "messaging.system": "queuedeck",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "jobs",
        "messaging.message.id": job.id,
        "messaging.queuedeck.job.name": "mail",
        "messaging.queuedeck.job.attempt": 2,
    }
    assert (first.status.status_code, second.status.is_ok) == (StatusCode.ERROR, True)
    assert first.attributes["error.type"] == "ValueError"
    assert "hunter2" not in first.to_json()
    assert trace_of(queue.get_job(job.id)) == (trace_id(request), True)


def test_a_small_bulk_and_a_flow_stay_in_the_trace(queue, telemetry, work):
    with telemetry.span("request") as request:
        queue.add_bulk([{"name": "a"}, {"name": "b"}])
        queue.add_flow({"name": "parent", "children": [{"name": "child"}]})
    assert list(map(trace_id, work())) == [trace_id(request)] * 4
    assert [s.attributes["messaging.batch.message_count"] for s in telemetry.spans("send")] == [
        2,
        2,
    ]


@pytest.mark.parametrize("in_bulk", [True, False])
def test_a_fan_out_links_to_the_trace_and_does_not_swell_it(queue, telemetry, work, in_bulk):
    with telemetry.span("request") as request:
        if in_bulk:
            jobs = queue.add_bulk([{"name": "part", "attempts": 2}] * 8)
        else:
            jobs = [queue.add("part", attempts=2) for _ in range(13)][5:]
    spans = [span for span in work(fail_once) if trace_id(span) != trace_id(request)]
    assert {span.links[0].context.trace_id for span in spans} == {request.context.trace_id}
    shown = [trace_of(queue.get_job(job.id)).id for job in jobs]
    assert (len(set(shown)), sorted(map(trace_id, spans))) == (8, sorted(shown * 2))


def test_each_scheduled_run_has_a_trace_of_its_own(queue, telemetry, work):
    with telemetry.span("deploy") as deploy:
        queue.upsert_job_scheduler("often", every=3600)
    work()
    queue.promote_jobs()
    traces = list(map(trace_id, work()))
    assert len({*traces, trace_id(deploy)}) == 3
    assert {trace_of(job).id for job in queue.get_jobs(["completed"])} == set(traces)


def test_a_job_that_keeps_putting_itself_off_makes_no_endless_trace(queue, work):
    def handle(job):
        if job.attempts_started < 230:
            raise RetryLater(0)

    job = queue.add("poll")
    spans = work(handle)
    assert list(Counter(map(trace_id, spans)).values()) == [100, 100, 30]
    assert trace_of(queue.get_job(job.id)).id == trace_id(spans[-1])


def test_a_workflow_that_waits_is_no_error_and_stays_in_its_trace(queue, work):
    def handle(job):
        if job.name == "order":
            job.wait_for_children("parts", [{"name": "part"}])

    queue.add("order")
    spans = work(handle)
    assert (len(spans), len(set(map(trace_id, spans)))) == (3, 1)
    assert all(span.status.is_ok for span in spans)


def test_a_timeout_is_an_error_and_putting_a_job_off_is_not(queue, work):
    def handle(job):
        if job.name == "slow":
            job.sleep(60)
        raise RetryLater(3600)

    queue.add("slow", timeout=0.05)
    queue.add("later")
    assert [span.attributes.get("error.type") for span in work(handle)] == ["TimeoutError", None]


def test_an_isolated_job_exports_its_span_before_its_process_ends(queue, telemetry, work, tmp_path):
    with (tmp_path / "spans").open("w") as out:
        exporter = ConsoleSpanExporter(out=out, formatter=lambda span: f"{os.getpid()}\n")
        telemetry.provider.add_span_processor(BatchSpanProcessor(exporter, 10, 60_000, 10))
        job = queue.add("job")
        work(lambda job: os.getpid(), isolation="process")
        telemetry.provider.shutdown()
    assert str(queue.get_job(job.id).result) in (tmp_path / "spans").read_text().split()


@pytest.mark.parametrize("stored", [7, "{", '{"traceparent": 7}', '{"traceparent": "00-x"}'])
def test_a_context_that_cannot_be_read_starts_a_new_trace(connection, work, stored):
    job = connection.queue("jobs").add("job", opts={"tm": stored})
    [span] = work()
    assert trace_of(connection.queue("jobs").get_job(job.id)).id == trace_id(span)


def test_with_no_sdk_nothing_is_stored(redis_url, prefix):
    with Connection(redis_url, prefix, middleware=[Tracing]) as connection:
        assert connection.queue("jobs").add("job").opts == {"attempts": 0}


def test_a_trace_of_node_goes_on_here(in_node, work):
    request = in_node("add")["request"]
    spans = {span.attributes["messaging.queuedeck.job.name"]: span for span in work()}
    joined = {name: trace_id(span) == request for name, span in spans.items()}
    assert joined == {"single": True, "bulk": True, "omitted": False, "scheduled": False}


def test_a_trace_of_ours_goes_on_in_node(in_node, queue, telemetry):
    with telemetry.span("request") as request:
        queue.add("job")
    assert in_node("work")["handler"] == trace_id(request)
