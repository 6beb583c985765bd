import asyncio
import dataclasses
import datetime
import sys

import msgspec
import pydantic
import pytest

from queuecore import DoNotRetry, RateLimited, RetryLater, ops
from tests.queuecore.worker.helpers import actions, add_many, wait_for
from tests.support import ROOT, wait_until


def boom(job):
    raise ValueError(f"boom {job.attempt}")


async def boom_async(job):
    boom(job)


def run_one(worker, queue, handler, policy=None, data=None, **options):
    worker.register("jobs", handler, **(policy or {}))
    job = queue.add("job", data, **options)
    worker.run(burst=True)
    return queue.get_job(job.id)


def raising(error):
    async def handler(job):
        raise error

    return handler


@pytest.mark.parametrize("handler", [boom, boom_async])
def test_each_attempt_keeps_its_trace(worker, queue, handler, caplog):
    job = run_one(worker, queue, handler, attempts=3)
    assert (job.state, job.error, job.attempts_made) == ("failed", "boom 3", 3)
    assert [trace.splitlines()[-1] for trace in job.traces] == [
        f"ValueError: boom {n}" for n in (1, 2, 3)
    ]
    assert str(ROOT / "queuecore") not in job.traces[0]
    assert actions(caplog) == ["job_retrying", "job_retrying", "job_failed"]


@pytest.mark.parametrize(("options", "made"), [({}, 4), ({"attempts": 1}, 1), ({"attempts": 6}, 6)])
def test_a_jobs_attempts_win_over_its_handlers(worker, queue, options, made):
    assert run_one(worker, queue, boom, {"attempts": 4}, **options).attempts_made == made


@pytest.mark.parametrize(
    ("policy", "options", "seconds"),
    [
        (60, {}, 60),
        (60, {"backoff": 500}, 500),
        (lambda job, error: 100 * job.attempt + len(str(error)), {}, 106),
        (lambda job, error: 100, {"backoff": 500}, 500),
        (lambda job, error: 100, {"opts": {"backoff": {"type": "mine"}}}, 100),
    ],
)
def test_backoff(worker, queue, policy, options, seconds):
    job = run_one(worker, queue, boom, {"attempts": 2, "backoff": policy}, **options)
    assert (job.state, job.fields["delay"]) == ("delayed", str(seconds * 1000))


def test_a_broken_backoff_still_retries(worker, queue, caplog):
    job = run_one(worker, queue, boom, {"attempts": 2, "backoff": lambda job, error: 1 / 0})
    assert (job.attempts_made >= 1, job.error[:4]) == (True, "boom")
    assert actions(caplog)[:2] == ["backoff_failed", "job_retrying"]


def test_do_not_retry(worker, queue):
    job = run_one(worker, queue, raising(DoNotRetry("no such user")), attempts=5)
    assert (job.state, job.error, job.attempts_made) == ("failed", "no such user", 1)


def test_retry_later_spends_no_attempt(worker, queue):
    job = run_one(worker, queue, raising(RetryLater(600, "not ready")))
    assert (job.state, job.note, job.attempts_made) == ("delayed", "not ready", 0)


def test_rate_limited_holds_the_queue_and_keeps_the_jobs_place(worker, start, queue):
    ran = []

    @worker.handler("jobs")
    def call_api(job):
        ran.append(job.id)
        if len(ran) == 1:
            raise RateLimited(600)

    first, second = add_many(queue, 2)
    start(worker)
    wait_until(lambda: ran and queue.counts()["waiting"] == 2)
    assert ran == [first.id]
    assert queue.status().rate_limited_for > datetime.timedelta(seconds=500)
    queue.remove_rate_limit_key()
    wait_for(queue, second, "completed")
    assert ran == [first.id, first.id, second.id]
    assert queue.get_job(first.id).attempts_made == 1


@pytest.mark.parametrize(("result", "cause"), [(float("nan"), "NaN"), ({"a": {1}}, "type set")])
def test_a_result_that_is_not_json_fails_clearly_and_once(worker, queue, result, cause):
    job = run_one(worker, queue, lambda job: result, attempts=3)
    assert (job.state, job.result_text, job.attempts_made) == ("failed", None, 1)
    assert cause in job.error


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (SystemExit(3), "3"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
        (asyncio.CancelledError(), "CancelledError"),
        (KeyError("user"), "KeyError: 'user'"),
        (ValueError(421, "busy"), "ValueError: (421, 'busy')"),
        (Unprintable(), "Unprintable"),
        (ValueError("\ud83d" + "x" * 100_000), "xxx"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_exception_fails_only_its_job(worker, queue, caplog, error, reason):
    # pytest-xdist cannot pass on a captured log that holds a lone surrogate.
    caplog.set_level("CRITICAL", "queuecore.worker")
    job = run_one(worker, queue, raising(error))
    assert job.state == "failed"
    assert reason in job.error


def test_exit_in_a_thread_fails_only_its_job(worker, queue):
    assert run_one(worker, queue, lambda job: sys.exit("bye")).error == "SystemExit: bye"


@pytest.mark.parametrize(
    ("field", "value", "cause"), [("data", '{"n":NaN}', "not valid JSON"), ("defa", "doom", "doom")]
)
def test_a_corrupt_or_doomed_job_fails_unrun(worker, queue, raw, field, value, cause):
    ran = []
    worker.register("jobs", lambda job: ran.append(job.id))
    bad, good = add_many(queue, 2, attempts=3)
    raw.hset(ops.ref(queue).key(bad.id), field, value)
    worker.run(burst=True)
    bad = queue.get_job(bad.id)
    assert (ran, bad.state, bad.attempts_made) == ([good.id], "failed", 1)
    assert cause in bad.error


def test_an_unknown_name_waits_for_a_worker_that_knows_it(make_worker, start, queue):
    old, new = make_worker(), make_worker()
    old.register("jobs", boom, name="old")
    new.register("jobs", lambda job: "ran", name="new")
    job = queue.add("new")
    old.run(burst=True)
    waiting = queue.get_job(job.id)
    assert (waiting.state, waiting.attempts_made) == ("delayed", 0)
    assert "No handler for 'new'" in waiting.note
    assert "24 h" in waiting.note
    start(new)
    assert wait_for(queue, job, "completed").note is None


def test_an_unknown_name_fails_after_the_stated_time(make_worker, start, queue, raw):
    worker = make_worker(unhandled_timeout=0.3)
    worker.register("jobs", boom, name="old")
    job = queue.add("new", attempts=5)
    raw.hset(ops.ref(queue).key(job.id), "timestamp", 1)  # Its age must not count.
    start(worker)
    job = wait_for(queue, job, "failed")
    assert job.error == "No handler for 'new' turned up within 0.3 s."
    assert job.attempts_started > 1


class Model(pydantic.BaseModel, strict=True):
    day: datetime.date


class Struct(msgspec.Struct):
    day: datetime.date


@dataclasses.dataclass
class Plain:
    day: datetime.date

    def __post_init__(self):
        self.day = datetime.date.fromisoformat(self.day)


def by_hand(data):
    return Plain(data["day"])


@pytest.mark.parametrize("schema", [Model, pydantic.TypeAdapter(Model), Struct, Plain, by_hand])
def test_validation_transforms_good_data_and_names_the_bad_field(worker, queue, schema):
    worker.register("jobs", lambda job: job.data.day.year, validate=schema)
    good = queue.add("job", {"day": "2030-01-02"})
    bad = queue.add("job", {}, attempts=3)
    worker.run(burst=True)
    assert queue.get_job(good.id).result == 2030
    bad = queue.get_job(bad.id)
    assert (bad.state, bad.attempts_made) == ("failed", 1)
    assert bad.error.startswith("Invalid payload")
    assert "day" in bad.error


def test_a_validation_error_does_not_quote_the_data(worker, queue):
    job = run_one(worker, queue, boom, {"validate": Model}, {"password": "hunter2"})
    assert "hunter2" not in job.error + job.traces[0]
