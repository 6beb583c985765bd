import pytest

from queuecore import JobFailed, JobNotFound, WaitTimeout, ops
from queuecore.model.backoff import backoff_ms
from queuecore.ops.consume import claims, outcomes
from queuecore.ops.consume.leases import renew_leases
from queuecore.ops.inspect.server import wait_for_marker
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    event_names,
    fail_next,
    fill,
    finish,
    finish_all,
    keys_of,
    nonzero_counts,
)
from tests.support import wait_until
from tests.support.progress import update_progress


def test_one_call_finishes_and_claims(queue):
    fill(queue, 3)
    first = claim(queue, 2)
    exchange = ops.run(
        queue, claims.exchange, [outcomes.completed(job, 1) for job in first], 2, 30_000, "w"
    )
    assert [job.id for job in exchange.jobs] == ["3"]
    assert nonzero_counts(queue) == {"completed": 2, "active": 1}
    done = queue.get_job("1")
    assert (done.result, done.attempts_made, done.attempts_started) == (1, 1, 1)


def test_failures_keep_each_attempts_trace(queue):
    queue.add("x", attempts=3)
    fail_next(queue, "first", retry_in_ms=0)
    fail_next(queue, "second", retry_in_ms=60_000)
    assert queue.get_job_state("1") == "delayed"
    queue.promote_job("1")
    fail_next(queue, "third")
    job = queue.get_job("1")
    assert (job.state, job.error, job.attempts_made) == ("failed", "third", 3)
    assert job.traces == ["trace of first", "trace of second", "trace of third"]
    assert event_names(queue)[-3:] == ["failed", "retries-exhausted", "drained"]


def test_backoff():
    exponential = {"type": "exponential", "delay": 100}
    assert [backoff_ms(exponential, made) for made in (1, 2, 4)] == [100, 200, 800]
    jittered = {backoff_ms({"delay": 1000, "jitter": 0.5}, 9) for _ in range(50)}
    assert len(jittered) > 1
    assert min(jittered) >= 500 and max(jittered) <= 1000


def test_a_delayed_job_starts_once_it_is_due(queue):
    due = queue.add("x", delay=0.05).run_at
    (job,) = wait_until(lambda: claim(queue))
    assert job.started_at >= due


def test_a_late_worker_cannot_finish_a_recovered_job(queue):
    queue.add("x")
    (stale,) = claim(queue, lease_ms=1)
    assert wait_until(lambda: queue.recover().requeued) == ["1"]
    (fresh,) = claim(queue)
    assert finish(queue, outcomes.completed(stale, "late")) == {"1": "lost"}
    assert ops.run(queue, renew_leases, [("1", stale.token)], 1000) == {"1": "lost"}
    assert finish(queue, outcomes.completed(fresh, "right")) == {}
    job = queue.get_job("1")
    assert (job.result, job.stalls, job.attempts_made) == ("right", 1, 1)


def test_expired_leases_are_listed_first_and_live_ones_are_not_recovered(queue, raw):
    fill(queue, 3)
    jobs = claim(queue, 3)
    raw.delete(ops.ref(queue).key("2:lock"))
    assert ops.run(queue, renew_leases, [("3", jobs[2].token)], 90_000) == {}
    leases = queue.get_leases()
    assert [(lease.job_id, lease.expired) for lease in leases] == [
        ("2", True),
        ("1", False),
        ("3", False),
    ]
    assert leases[2].expires_at > leases[1].expires_at
    assert queue.status().expired_leases == 1
    assert queue.recover().requeued == ["2"]


def test_a_job_abandoned_too_often_fails(queue, raw):
    queue.add("poison")
    for _ in range(2):
        claim(queue)
        raw.delete(ops.ref(queue).key("1:lock"))
        recovery = queue.recover(max_stalls=1)
    assert recovery.failed == ["1"]
    assert "stalled" in queue.get_job("1").error


def test_handing_back_and_postponing_spend_no_attempt(queue):
    fill(queue, 3)
    first, second = claim(queue, 2)
    finish(queue, outcomes.handed_back(first), outcomes.postponed(second, 60_000, "no handler"))
    assert (queue.get_job("2").note, queue.get_job("2").attempts_made) == ("no handler", 0)
    assert finish_all(queue) == ["0", "2"]


def test_limits_are_exact_across_batches(queue):
    fill(queue, 20)
    queue.set_global_concurrency(3)
    jobs = claim(queue, 10)
    assert (len(jobs), claim(queue, 10), queue.is_maxed()) == (3, [], True)
    queue.remove_global_concurrency()
    queue.set_global_rate_limit(5, 60)
    assert [len(claim(queue, 3)) for _ in range(3)] == [3, 2, 0]
    assert 0 < ops.run(queue, claims.exchange, [], 1, 1000, "w").wait_ms <= 60_001
    assert queue.status().rate_limited_for


def test_a_manual_rate_limit_needs_no_maximum(queue):
    queue.add("x")
    assert queue.get_rate_limit_ttl() == -2
    queue.rate_limit(60)
    assert claim(queue) == []
    assert queue.remove_rate_limit_key() == 1
    assert len(claim(queue)) == 1


def test_a_paused_queue_starts_nothing(connection, queue):
    queue.pause()
    queue.add("x")
    assert (claim(queue), nonzero_counts(queue)) == ([], {"waiting": 1})
    queue.resume()
    assert ops.run(connection, wait_for_marker, ["other", "jobs"], 5) == "jobs"
    assert finish_all(queue) == ["x"]


def test_logs_and_progress(queue):
    queue.add("x", keep_logs=2)
    assert [queue.add_job_log("1", line) for line in "abc"] == [1, 2, 2]
    assert queue.get_job_logs("1").lines == ["b", "c"]
    ops.run(queue, update_progress, "1", {"done": 3})
    assert queue.get_job("1").progress == {"done": 3}
    with pytest.raises(JobNotFound):
        queue.add_job_log("9", "line")


def test_a_jobs_retention_options(queue, raw):
    queue.add("gone", remove_on_complete=True)
    queue.add_job_log("1", "line")
    complete_next(queue)
    assert not {"1", "1:logs", "completed"} & keys_of(raw, queue)
    fill(queue, 5, remove_on_fail=2)
    finish_all(queue, failing=True)
    assert [job.name for job in queue.list_jobs("failed").items] == ["4", "3"]


def test_a_result_ttl_removes_only_its_own_job(queue):
    queue.add("theirs")
    queue.add("brief", result_ttl=0.001)
    queue.add("lasting", result_ttl=3600)
    finish_all(queue)
    assert wait_until(queue.apply_retention) == 1
    assert {job.name for job in queue.get_jobs("completed")} == {"theirs", "lasting"}


def test_a_retention_policy(queue):
    fill(queue, 1200)
    finish_all(queue)
    assert queue.apply_retention() == 0
    queue.set_retention("completed", count=10, age=3600)
    assert queue.apply_retention() == 1190
    queue.set_retention("completed", age=0.001)
    assert wait_until(queue.apply_retention)
    assert nonzero_counts(queue) == {}


def test_waiting_for_a_result(queue):
    fill(queue, 2)
    queue.add("removed", remove_on_complete=True)
    with pytest.raises(WaitTimeout, match="still waiting"):
        queue.wait_for_result("1", 0.02)
    complete_next(queue, "kept")
    fail_next(queue, "broke")
    complete_next(queue, "only in its event")
    assert queue.wait_for_result("1", 1) == "kept"
    with pytest.raises(JobFailed, match="broke"):
        queue.wait_for_result("2", 1)
    assert queue.wait_for_result("3", 1) == "only in its event"
    with pytest.raises(JobNotFound):
        queue.wait_for_result("4", 1)


def test_following_events(queue):
    queue.add("before")
    events = queue.events()
    queue.add("after")
    first = next(events)
    assert (first.name, first.job_id, next(events).name) == ("added", "2", "waiting")


def test_many_bulky_jobs_are_claimed_whole_and_in_order(queue):
    texts = [f"{number}" * (9000 if number % 3 else 9) for number in range(150)]
    queue.add_bulk([{"name": "job", "data": text} for text in texts])
    jobs = claim(queue, 150)
    assert [job.data for job in jobs] == texts
    assert {(job.name, job.attempts_started) for job in jobs} == {("job", 1)}
