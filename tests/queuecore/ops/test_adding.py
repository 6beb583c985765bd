import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from queuecore import (
    AsyncQueue,
    Connection,
    InvalidInput,
    LimitExceeded,
    Limits,
    Queue,
    WrongState,
    ops,
)
from queuecore.ops.inspect.status import exists
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    event_names,
    fill,
    finish_all,
    keys_of,
    nonzero_counts,
)


def test_a_job_is_stored_in_bullmqs_six_fields(queue, raw):
    job = queue.add("welcome", {"user": 7}, attempts=3, backoff=1.5)
    assert raw.hgetall(ops.ref(queue).key(job.id)) == {
        "name": "welcome",
        "data": '{"user":7}',
        "opts": '{"attempts":3,"backoff":{"type":"fixed","delay":1500}}',
        "timestamp": job.fields["timestamp"],
        "delay": "0",
        "priority": "0",
    }
    assert (job.id, job.state, job.data) == ("1", "waiting", {"user": 7})
    assert event_names(queue) == ["added", "waiting"]


def test_order_of_service(queue):
    queue.add("priority 5", priority=5)
    queue.add("priority 1", priority=1)
    queue.add("priority 5, later", priority=5)
    queue.add("plain")
    queue.add("lifo", lifo=True)
    queue.add("delayed", delay=60)
    assert finish_all(queue) == ["lifo", "plain", "priority 1", "priority 5", "priority 5, later"]


def test_jobs_due_in_one_millisecond_keep_their_order(queue):
    due = datetime.now(UTC) + timedelta(hours=1)
    fill(queue, 12, run_at=due)
    assert [job.name for job in queue.get_delayed()] == [str(n) for n in range(12)]


def test_run_at(queue):
    job = queue.add("later", run_at="2040-01-01T09:00:00+11:00")
    assert job.run_at == queue.get_job(job.id).run_at == datetime(2039, 12, 31, 22, tzinfo=UTC)
    assert queue.add("past", run_at=datetime(2001, 1, 1, tzinfo=UTC)).state == "waiting"


def test_a_taken_id_leaves_the_old_job_alone(queue):
    queue.add("first", {"n": 1}, job_id="order/7")
    assert queue.add("second", {"n": 2}, job_id="order/7").id == "order/7"
    assert queue.get_job("order/7").data == {"n": 1}
    assert nonzero_counts(queue) == {"waiting": 1}


@pytest.mark.parametrize(
    ("job_id", "cause"),
    [
        ("2", "integer"),
        ("meta", "own keys"),
        ("completed", "own keys"),
        ("a:b", "colon"),
        ("ext:a:b", "reserved"),
        ("repeat:a:1", "reserved"),
        ("", "empty"),
    ],
)
def test_ids_that_clash_are_refused(queue, raw, job_id, cause):
    with pytest.raises(InvalidInput, match=cause):
        queue.add("x", job_id=job_id)
    with pytest.raises(InvalidInput, match=cause):
        queue.add_bulk([{"name": "x", "opts": {"jobId": job_id}}])
    with pytest.raises(InvalidInput, match=cause):
        queue.add_flow({"name": "x", "job_id": job_id})
    assert keys_of(raw, queue) == set()


@pytest.mark.parametrize("job_id", ["meta", "completed", "1:logs", "ext:cancelled"])
def test_no_action_reaches_a_queues_own_key(queue, raw, job_id):
    queue.add("x")
    queue.add_job_log("1", "kept")
    queue.pause()
    for action in (queue.remove_job, queue.get_job, queue.cancel_job, queue.retry_job):
        with pytest.raises(InvalidInput):
            action(job_id)
    with pytest.raises(InvalidInput):
        queue.update_data(job_id, {})
    assert list(queue.change_jobs("delete", [job_id]).skipped) == [job_id]
    assert queue.is_paused()
    assert queue.get_job_logs("1").lines == ["kept"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"delay": -1}, "delay cannot be negative"),
        ({"delay": "soon"}, "delay must be"),
        ({"run_at": datetime(2030, 1, 1)}, "no UTC offset"),
        ({"run_at": "tomorrow"}, "ISO 8601"),
        ({"delay": 1, "run_at": "2030-01-01T00:00Z"}, "either"),
        ({"priority": 2_097_152}, "2,097,151"),
        ({"priority": "urgent"}, "highest"),
        ({"attempts": True}, "whole number"),
        ({"backoff": {"type": "linear", "delay": 1}}, "fixed or exponential"),
        ({"backoff": {"delay": 1, "jitter": 2}}, "jitter"),
        ({"atempts": 3}, "Did you mean attempts"),
        ({"repeat": {"every": 1}}, "upsertJobScheduler"),
        ({"opts": {"repeat": {"every": 1}}}, "upsertJobScheduler"),
        ({"size_limit": 1}, "size limit"),
    ],
)
def test_bad_options_name_their_cause(queue, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        queue.add("x", {}, **options)
    assert not ops.run(queue, exists)


@pytest.mark.parametrize("bad", [{"name": "x", "data": float("nan")}, {"name": "x", "band": "no"}])
@pytest.mark.parametrize("good", [2, 2500])
def test_one_bad_item_adds_nothing(queue, good, bad):
    with pytest.raises(InvalidInput, match=f"Item {good}: ") as raised:
        queue.add_bulk([{"name": "ok"}] * good + [bad])
    assert raised.value.index == good
    assert not ops.run(queue, exists)


def test_a_large_add_keeps_its_order(queue):
    jobs = fill(queue, 2500)
    assert [job.id for job in jobs] == [str(n) for n in range(1, 2501)]
    assert finish_all(queue) == [job.name for job in jobs]


def test_an_idempotency_key_outlasts_its_jobs(queue):
    items = [{"name": "pay", "remove_on_complete": True}]
    (first,) = queue.add_bulk(items, idempotency_key="k")
    complete_next(queue)
    assert queue.add_bulk(items, idempotency_key="k")[0].id == first.id
    assert claim(queue) == []
    with pytest.raises(WrongState, match="different jobs"):
        queue.add_bulk([{"name": "other"}], idempotency_key="k")


def test_limits_just_under_and_over(redis_url, prefix):
    queue = Connection(redis_url, prefix, Limits(data_bytes=1000, nesting=5)).queue("small")
    queue.add("x", "a" * 998)
    queue.add("x", [[[[["[[[[[["]]]]])
    with pytest.raises(LimitExceeded, match="1,000 bytes"):
        queue.add("x", "ü" * 500)
    with pytest.raises(LimitExceeded, match="5 levels"):
        queue.add("x", [[[[[[]]]]]])
    circular = []
    circular.append(circular)
    with pytest.raises(LimitExceeded, match="5 levels"):
        queue.add("x", circular)
    assert nonzero_counts(queue) == {"waiting": 2}


def test_the_version_of_an_existing_queue_is_kept(queue, connection, raw):
    raw.hset(ops.ref(queue).meta, "version", "bullmq:5.81.6")
    queue.add("x")
    assert queue.get_version() == "bullmq:5.81.6"
    ours = connection.queue("ours")
    ours.add("x")
    assert ours.get_version().startswith("queuedeck:")


def test_the_async_client_works_across_event_loops(redis_url, prefix):
    queue = AsyncQueue("jobs", redis_url, prefix)

    async def add_many():
        async with queue:
            return await asyncio.gather(*(queue.add("x", n) for n in range(200)))

    ids = {job.id for _ in range(2) for job in asyncio.run(add_many())}
    assert len(ids) == Queue("jobs", redis_url, prefix).counts()["waiting"] == 400
