"""Redis runs a command, and the connection is cut before its reply arrives."""

import pytest

from queuecore import ops
from queuecore.errors import JobNotFound, PartlyAdded, RedisUnavailable
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from queuecore.ops.inspect.events import read_events
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.status import exists
from queuecore.ops.manage.cleaning import clean_ids
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish, finish_all, nonzero_counts
from tests.queuecore.transport.helpers import working
from tests.support import wait_until
from tests.support.proxy import each_once

LARGE = "x" * (1 << 20)
YEARLY = "0 0 1 1 *"


def ids(jobs):
    return [job.id for job in jobs]


def complete_large(queue):
    (job,) = claim(queue)
    return finish(queue, outcomes.completed(job, LARGE)), queue.get_job(job.id).result == LARGE


def finish_and_claim(queue):
    (job,) = claim(queue)
    reply = ops.run(queue, exchange, [outcomes.completed(job, 1)], 2, 30_000, "test")
    return reply.refused, [(job.id, job.data, job.attempts_started) for job in reply.jobs]


def abandon(queue):
    claim(queue, 2, lease_ms=1)
    return wait_until(lambda: queue.recover().requeued)


def expire(queue):
    queue.add("brief", result_ttl=0.001)
    finish_all(queue)
    return wait_until(queue.apply_retention)


def change(action, *job_ids, **options):
    def run(queue):
        changes = queue.change_jobs(action, job_ids, **options)
        return changes.changed, list(changes.skipped)

    return run


def schedule_and(then):
    return lambda q: (q.upsert_job_scheduler("s", pattern=YEARLY).id, then(q))


# Each starts with job 1 failed, 2 to 4 waiting and 5 delayed.
CHANGES = {
    "add": lambda q: q.add("new").id,
    "add with an id": lambda q: (q.add("new", job_id="mine").state, q.get_job("mine").name),
    "add deduplicated": lambda q: [q.add("new", deduplication="d").id for _ in range(2)],
    "add large": lambda q: q.get_job(q.add("new", LARGE).id).data == LARGE,
    "add_bulk": lambda q: ids(fill(q, 1100)),
    "add_bulk with a key": lambda q: ids(q.add_bulk([{"name": "new"}], idempotency_key="k")),
    "add_flow": lambda q: (
        q.add_flow(
            {"name": "p", "job_id": "p", "children": [{"name": "c", "job_id": "c"}]}
        ).job.state
    ),
    "claim": lambda q: ids(claim(q, 2)),
    "finish and claim": finish_and_claim,
    "complete large": complete_large,
    "fail and back off": lambda q: q.get_job(fail_next(q, retry_in_ms=60_000).id).attempts_made,
    "recover": abandon,
    "retry": lambda q: q.retry_job("1").state,
    "retry all": lambda q: q.retry_jobs(),
    "cancel": lambda q: q.cancel_job("2").state,
    "cancel running": lambda q: q.cancel_job(claim(q)[0].id).state,
    "promote": lambda q: q.promote_job("5").state,
    "promote all": lambda q: q.promote_jobs(),
    "reschedule": lambda q: q.reschedule_job("1", delay=60).state,
    "prioritize": lambda q: q.change_priority("3", 5).state,
    "remove": lambda q: q.remove_job("3"),
    "bulk cancel": change("cancel", "1", "2", "5"),
    "bulk delete": change("delete", "1", "2", "9"),
    "edit": lambda q: q.update_data("2", {"new": 1}).data,
    "log": lambda q: (q.add_job_log("2", "line"), q.get_job_logs("2").lines),
    "pause": lambda q: (q.pause(), q.is_paused(), q.resume(), q.is_paused()),
    "limits": lambda q: (q.set_global_concurrency(2), q.remove_global_concurrency()),
    "rate limit": lambda q: (q.set_global_rate_limit(2, 60), ids(claim(q, 1)), ids(claim(q, 5))),
    "hold": lambda q: (q.rate_limit(60), claim(q), q.remove_rate_limit_key()),
    "groups": lambda q: (
        q.set_group_limits(ordered=True),
        q.drain(),
        ids(fill(q, 3, group="a")),
        fail_next(q).id,
        q.unblock_group("a"),
        q.pause_group("b"),
        ids(claim(q, 5)),
        [(group.name, group.backlog, group.running) for group in q.get_groups()],
    ),
    "pause a name": lambda q: (q.pause_job_name("1"), ids(claim(q)), q.resume_job_name("1")),
    "free a key": lambda q: (q.add("n", deduplication="d").id, q.remove_deduplication_key("d")),
    "clean": lambda q: ops.run(q, clean_ids, "waiting", limit=2),
    "drain": lambda q: q.drain(delayed=True),
    "retention": lambda q: (q.set_retention("failed", count=0), q.apply_retention()),
    "time to live": expire,
    "remove all": lambda q: q.stop_and_remove_all_jobs(),
    "obliterate": lambda q: (q.obliterate(), ops.run(q, exists)),
    "schedule": schedule_and(lambda q: q.get_job_scheduler("s").health),
    "next run": schedule_and(lambda q: (q.promote_jobs(), finish_all(q))),
    "run now": schedule_and(lambda q: q.run_job_scheduler("s").id),
    "pause a schedule": schedule_and(
        lambda q: (q.pause_job_scheduler("s").health, q.resume_job_scheduler("s").health)
    ),
    "unschedule": schedule_and(lambda q: q.remove_job_scheduler("s")),
}


def prepared(queue):
    fill(queue, 4)
    fail_next(queue)
    queue.add("later", delay=3600)
    return queue


def outcome(queue):
    events = [(event.name, event.job_id) for event in ops.run(queue, read_events, limit=10_000)]
    return queue.counts(), ops.run(queue, list_ids, "waiting", limit=10_000).items, events


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_whose_replies_are_lost_equals_one_whose_are_not(name, connection, connect, proxy):
    plain, troubled = prepared(connection.queue("plain")), prepared(connection.queue("troubled"))
    expected = CHANGES[name](plain)
    proxy.drop_reply = each_once()

    assert CHANGES[name](connect(proxy.url).queue("troubled")) == expected
    assert outcome(troubled) == outcome(plain)
    assert proxy.dropped > 0


def test_a_refusal_stays_a_refusal(connect, proxy):
    proxy.drop_reply = each_once()
    with pytest.raises(JobNotFound):
        connect(proxy.url).queue("jobs").cancel_job("7")


def test_an_add_that_is_never_answered_says_it_may_have_run_and_ran_once(connect, proxy, queue):
    queue.add("first")
    proxy.drop_reply = lambda command: command[0] == b"EVALSHA"
    with pytest.raises(RedisUnavailable) as raised:
        connect(proxy.url, retry_for=0.05).queue("jobs").add("second")
    assert raised.value.may_have_run
    assert proxy.dropped > 1
    assert nonzero_counts(queue) == {"waiting": 2}


def test_an_add_is_not_resent_once_its_receipt_may_be_gone(connect, proxy, queue, monkeypatch):
    monkeypatch.setattr("queuecore.transport.delivery.RESEND_WITHIN", 0)
    proxy.drop_reply = each_once()
    with pytest.raises(RedisUnavailable) as raised:
        connect(proxy.url, retry_for=3600).queue("jobs").add("job")
    assert raised.value.may_have_run


def test_a_large_add_names_the_slice_in_doubt_and_its_key_completes_it(connect, proxy, queue):
    items = [{"name": f"job {n}"} for n in range(2500)]
    proxy.drop_reply = lambda command: b"job 1000" in command
    troubled = connect(proxy.url, retry_for=0).queue("jobs")
    with pytest.raises(PartlyAdded) as raised:
        troubled.add_bulk(items, idempotency_key="import")
    assert (len(raised.value.stored), raised.value.uncertain) == (1000, 1000)

    proxy.drop_reply = lambda command: False
    jobs = troubled.add_bulk(items, idempotency_key="import")
    assert ids(jobs) == ops.run(queue, list_ids, "waiting", limit=10_000).items


@pytest.mark.parametrize("kind", ["def", "async"])
def test_a_worker_that_loses_every_first_reply_runs_each_job_once(kind, proxy, queue, prefix):
    jobs = fill(queue, 100)
    proxy.drop_reply = each_once()
    # With so long a lease, a lost claim would not come back in time.
    with working(proxy.url, prefix, "jobs", kind=kind, lease=3600) as runs:
        wait_until(lambda: queue.counts()["completed"] == 100)
    assert sorted(runs) == sorted(("jobs", job.id) for job in jobs)


def test_a_worker_gets_the_jobs_that_it_claimed_before_a_long_outage(proxy, queue, prefix):
    claim(queue)  # Loads the script.
    fill(queue, 5)
    proxy.drop_reply = lambda command: command[0] == b"EVALSHA"
    with working(proxy.url, prefix, "jobs", lease=3600) as runs:
        wait_until(lambda: queue.counts()["active"] == 5 and proxy.dropped > 60)
        proxy.drop_reply = lambda command: False
        wait_until(lambda: queue.counts()["completed"] == 5)
    assert len(runs) == 5
