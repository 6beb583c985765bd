from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from django.contrib.auth.models import Group
from django.db import transaction

from queuecore import ops
from queuecore.errors import InvalidInput
from queuecore.ops.inspect.status import exists
from queuedeck import jobs as declared
from queuedeck.jobs import get_queue
from queuedeck.tasks import call, cancel, enqueue_many
from queuedeck.testing import capture_jobs
from tests.queuedeck.tasks.test_tasks import heard  # noqa: F401


@pytest.fixture
def jobs(shop, deck, tmp_path):
    deck(REDIS_URL=f"unix://{tmp_path}/none")
    with capture_jobs() as captured:
        yield captured


def test_asserting_on_what_was_enqueued(shop, jobs):
    shop.note.enqueue("a", times=2)
    get_queue("parcels").add("ship", {"order": 7}, delay=60)
    assert (len(jobs), jobs[1].opts["delay"], shop.calls) == (2, 60_000, [])
    jobs.assert_task(shop.note, "a", times=2)
    jobs.assert_job("parcels", "ship", {"order": 7})
    with pytest.raises(AssertionError, match=r'found 0(.|\n)*"times":2'):
        jobs.assert_task(shop.note, "a")


def test_a_rolled_back_job_is_not_there(shop, jobs):
    with suppress(KeyError), transaction.atomic():
        shop.note.enqueue("undone")
        raise KeyError
    assert (list(jobs), jobs.run()) == ([], [])


def test_running_inline_follows_the_jobs_that_jobs_add(shop, jobs):
    shop.chain.enqueue()
    result = shop.note_later.enqueue("async")
    assert jobs.run() == [None, "async", ["chained"], "shipped 7"]
    assert jobs.run() == []
    result.refresh()
    assert result.return_value == "async"


def test_children_run_before_their_parent(shop, jobs):
    child = {"name": "ship", "queue": "parcels", "data": {"order": 1}}
    parent = {"name": shop.note.module_path, "data": {"args": ["last"]}, "children": [child]}
    get_queue("default").add_flow(parent)
    assert jobs.run() == ["shipped 1", ["last"]]


def test_a_failure_is_raised(shop, jobs):
    result = shop.flaky.enqueue(3)
    with pytest.raises(shop.OutOfStock):
        jobs.run()
    result.refresh()
    assert result.errors[0].exception_class is shop.OutOfStock


def test_retries_and_delays_take_no_time(shop, jobs):
    late = call(shop.note, "late").options(delay=timedelta(days=2)).enqueue()
    call(shop.flaky, 2).options(backoff=3600).enqueue()
    assert jobs.run(within=0) == []
    assert [attempt for attempt, *_ in jobs.run(within=timedelta(days=1))] == [3]
    assert jobs.run() == [["late"]]
    late.refresh()
    assert late.started_at - late.enqueued_at > timedelta(days=2, seconds=-1)


def test_typed_values_and_any_spelling_of_a_call(typed, jobs):
    order, lines = uuid4(), [typed.Line(Decimal("2.50"), tags={"a", "b", "c"})]
    typed.total.enqueue(order, lines)
    jobs.assert_task(typed.total, lines=lines, order_id=order, at=None)
    assert repr(jobs.run()) == "[Decimal('2.50')]"


def test_a_rolled_back_job_holds_no_unique_key(typed, jobs):
    with suppress(KeyError), transaction.atomic():
        typed.sync.enqueue(1, "undone")
        raise KeyError
    assert typed.sync.enqueue(1, "first").id == typed.sync.enqueue(1, "second").id
    assert jobs.run() == ["first"]


def test_a_cancel_is_announced(shop, jobs, heard):  # noqa: F811
    assert cancel(shop.note.enqueue("never")) is True
    assert jobs.run() == []
    assert heard[1:] == [("finished", "note", "FAILED")]


def test_an_async_task_sees_the_tests_transaction(shop, jobs):
    Group.objects.create(name="uncommitted")
    shop.query_async.enqueue()
    assert jobs.run() == [Group.objects.count()]


def test_a_job_that_nothing_handles_raises(shop, jobs):
    for queue in ("parcels", "unheard-of"):
        get_queue(queue).add("unknown")
        with pytest.raises(InvalidInput, match="No handler for 'unknown'"):
            jobs.run()
    assert jobs.run() == []


def test_more_jobs_than_the_bound_on_endless_ones(shop, jobs, monkeypatch):
    monkeypatch.setattr("queuedeck.testing.running.MAX_RUNS", 5)
    enqueue_many(call(shop.note, n) for n in range(20))
    assert len(jobs.run()) == 20


def test_nothing_reaches_redis_even_from_a_queue_that_was_made_before(shop):
    queue = get_queue("parcels")
    with capture_jobs() as jobs:
        queue.pause()
        queue.set_global_concurrency(2)
        queue.upsert_job_scheduler("nightly", "0 3 * * *", name="ship", data={"order": 1})
        assert queue.pause_job_scheduler("nightly").paused
        queue.run_job_scheduler("nightly")
        assert [one.pattern for one in queue.all_job_schedulers()] == ["0 3 * * *"]
        assert jobs.run() == []
        queue.resume()
        assert jobs.run() == ["shipped 1"]
        with pytest.raises(NotImplementedError, match="obliterate"):
            queue.obliterate()
    assert not ops.run(queue, exists)


def scenario(queue):
    """Adds jobs that meet most of what decides an outcome."""

    def flow(name, rule):
        children = [{"name": "ok", "data": 1}, {"name": "bad", "on_failure": rule}]
        children = [{**one, "job_id": f"{name}-{one['name']}"} for one in children]
        queue.add_flow({"name": "gather", "job_id": name, "children": children})

    for rule in (None, "ignore", "fail_parent", "remove_dependency"):
        flow(f"parent-{rule}", rule)
    queue.add("ok", 2, job_id="twice")
    queue.add("ok", 3, job_id="twice")
    queue.add("ok", 4, job_id="owner", deduplication="key")
    queue.add("ok", 5, job_id="duplicate", deduplication="key")
    queue.add("ok", 6, job_id="later", priority=9)
    queue.add("ok", 7, job_id="sooner", priority=2)
    queue.add("ok", 8, job_id="front", lifo=True)
    queue.add("bad", job_id="retried", attempts=3)
    queue.add("ok", 9, job_id="expired", expires=1, opts={"timestamp": 10**12})
    queue.add("ok", 10, job_id="replaced", delay=60, deduplication={"id": "r", "replace": True})
    queue.add("ok", 11, job_id="replacing", deduplication={"id": "r", "replace": True})
    for _ in range(2):
        queue.add_bulk([{"name": "ok", "data": 12, "job_id": "once"}], idempotency_key="k")
    flow("cancelled", None)
    queue.cancel_job("cancelled")


@pytest.mark.django_db(transaction=True)
def test_it_ends_as_a_real_worker_on_redis_does(shop, work, monkeypatch):
    order = []

    def handle(job):
        order.append(job.id)
        job.log(f"Attempt {job.attempt}")
        job.update_progress(job.attempt)
        if job.name == "bad":
            raise shop.OutOfStock("None left")
        return job.children_results() if job.name == "gather" else job.data

    def outcome():
        ran, order[:] = order[:], []
        return ran, {
            job.id: (job.state, job.result, job.error, job.error_class, job.attempts_made)
            + (job.progress, queue.get_job_logs(job.id), queue.children_failures(job.id))
            for job in queue.get_jobs()
        }

    monkeypatch.setattr(declared, "handlers", [declared.Declared("mixed", handle, {})])
    queue = get_queue("mixed")
    with capture_jobs() as jobs:
        scenario(queue)
        jobs.run(raise_errors=False)
        ran, captured = outcome()
    scenario(queue)
    work()
    really_ran, real = outcome()
    assert captured == real
    # A real worker claims ahead, so only the jobs that were ready from the start keep their order.
    from_start = [one for one in dict.fromkeys(ran) if one.count("-") != 1]
    assert [one for one in dict.fromkeys(really_ran) if one.count("-") != 1] == from_start
