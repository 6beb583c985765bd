import asyncio
import time
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from queuecore import ops
from queuecore.errors import InvalidInput, QueueNotFound
from queuecore.model.attempt_stats import MAX_NAMES, AttemptStats
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.attempt_reports import AttemptCounter, report_attempts
from queuecore.ops.consume.claims import exchange
from queuecore.ops.consume.leases import recover
from queuecore.ops.inspect.attempts import Position
from queuecore.worker import RetryLater, Worker
from queuedeck.duties import Turn, job_types
from queuedeck.models.job_types import AttemptBucket, AttemptMark, AttemptWindow
from queuedeck.services.charts.points import PERIODS
from queuedeck.services.job_types import store
from queuedeck.services.job_types.attempts import Attempts, recent_attempts
from queuedeck.services.job_types.window import StoredStats
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.job_types import SORTS, get_job_type, list_job_types
from tests.queuedeck.services.queries.attempts import count_attempts, stats_of, work
from tests.queuedeck.services.queries.helpers import now_ms
from tests.support import wait_until


def counts(caller, **options):
    count_attempts()
    rows = list_job_types(caller, limit=1000, **options).listing.items
    return {row.name: (row.completed, row.failed, row.retried) for row in rows}


def only_row(caller):
    count_attempts()
    (row,) = list_job_types(caller).listing.items
    return row


def run_in_node(node, queue, **options):
    worker = node.queue("jobs").worker("obey", **options)
    unfinished = ("waiting", "active", "delayed")
    wait_until(lambda: not any(n for state, n in queue.counts().items() if state in unfinished))
    worker.close()


def test_our_workers_count_every_attempt_of_jobs_that_leave_nothing(caller, queue, redis_url):
    gone = {"remove_on_complete": True, "remove_on_fail": True, "attempts": 3}
    queue.add_bulk([{"name": "fine", **gone}] * 4000)
    queue.add_bulk([{"name": "flaky", "data": {"failures": 1}, **gone}] * 30)
    queue.add_bulk([{"name": "broken", "data": {"failures": 9}, **gone}] * 5)
    count_attempts()
    work(redis_url, queue)

    expected = {"fine": (4000, 0, 0), "flaky": (30, 0, 30), "broken": (0, 5, 10)}
    assert counts(caller) == expected
    for period in PERIODS:
        assert counts(caller, period=period) == expected
    rows = list_job_types(caller, sort="failure_rate").listing.items
    assert [(row.failure_rate, row.sampled) for row in rows] == [(1, 0), (0.5, 0), (0, 0)]
    assert [sum(row.trend) for row in rows] == [15, 60, 4000]
    assert recent_attempts(["jobs"], 5) == {"jobs": Attempts(4030, 5, 40)}
    totals = StoredStats(AttemptMark.objects.get().totals)
    assert totals.get("fine").runs.counts_up_to([]) == [4000]


def test_redis_gets_sums_and_nothing_for_each_job(deck, queue, raw, redis_url):
    queue.add_bulk([{"name": "fine"}] * 2000)
    work(redis_url, queue)
    key = ops.ref(queue).key("ext:attempts")
    assert raw.memory_usage(key) < 10_000 and raw.pttl(key) > 0
    queue.obliterate()
    assert not raw.exists(key)


def test_an_attempt_that_is_not_spent_is_not_counted(caller, queue, redis_url, prefix):
    queue.add_bulk([{"name": "later"}, {"name": "cancelled"}])

    async def handle(job):
        if job.name == "later":
            raise RetryLater(60)
        await asyncio.to_thread(queue.cancel_job, job.id)

    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", handle)
    worker.run(burst=True)
    assert counts(caller) == {}


def test_a_report_that_is_sent_again_counts_once(caller, queue):
    queue.add("job")
    (job,) = ops.run(queue, exchange, [], 1, 30_000, "w").jobs
    counter, client = AttemptCounter(ops.ref(queue)), ops.client(queue)
    for _ in range(2):
        counter.add([outcomes.completed(job, None)], {}, now_ms())
        report = counter.next_report()
        client.run(report_attempts([counter]))
    counter.unanswered = report  # As if its reply had been lost.
    counter.add([outcomes.completed(job, None)], {}, now_ms())
    client.run(report_attempts([counter]))
    assert counts(caller) == {"job": (3, 0, 0)}


def test_a_wait_starts_when_the_job_is_due(caller, queue):
    made = datetime.now(UTC) - timedelta(hours=3)
    queue.add_bulk([{"name": "job", "delay": 3600, "opts": {"timestamp": made}}])
    (job,) = ops.run(queue, exchange, [], 1, 30_000, "w").jobs
    counter = AttemptCounter(ops.ref(queue))
    counter.add([outcomes.completed(job, None)], {}, int(job.fields["processedOn"]) + 5000)
    ops.client(queue).run(report_attempts([counter]))
    row = only_row(caller)
    assert (row.wait_p50, row.run_p95) == pytest.approx((7_200_000, 5000), rel=0.05)


def test_a_job_that_stalls_out_has_failed(caller, queue, raw):
    job = queue.add("crashes")
    ops.run(queue, exchange, [], 1, 30_000, "w")
    raw.delete(ops.ref(queue).key(f"{job.id}:lock"))
    ops.run(queue, recover, [job.id], 0)
    assert counts(caller) == {"crashes": (0, 1, 0)}


@pytest.mark.parametrize("package", ["bullmq", "bullmq5"])
@pytest.mark.parametrize("keep", [True, False])
def test_node_workers_are_counted_from_the_events(caller, peer, queue, package, keep):
    opts = {"attempts": 2, "removeOnComplete": not keep, "removeOnFail": not keep}
    jobs = [{"name": "fine", "data": {"sleep": 20}, "opts": opts}] * 6
    jobs += [{"name": "flaky", "data": {"error": "no", "failures": 1}, "opts": opts}] * 3
    jobs += [{"name": "broken", "data": {"error": "no"}, "opts": {**opts, "backoff": 10}}] * 2
    peer(package).queue("jobs").addBulk(jobs)
    count_attempts()
    run_in_node(peer(package), queue, concurrency=4)

    assert counts(caller) == {"fine": (6, 0, 0), "flaky": (3, 0, 3), "broken": (0, 2, 2)}
    (fine,) = list_job_types(caller, name="FIN").listing.items
    assert fine.run_p50 >= 18 and not fine.sampled


def test_a_node_attempt_may_span_several_looks(caller, node, queue):
    jobs = node.queue("jobs")
    jobs.add("slow", {}, {"removeOnComplete": True})
    job = jobs.claim()
    assert counts(caller) == {}
    jobs.complete(job["id"])
    assert counts(caller) == {"slow": (1, 0, 0)}


def test_a_queue_shared_with_node_counts_each_attempt_once(caller, node, queue, redis_url):
    flaky = {"name": "shared", "data": {"error": "no", "failures": 1}, "attempts": 2}
    queue.add_bulk([flaky] * 40)
    jobs = node.queue("jobs")
    for _ in range(15):
        jobs.fail(jobs.claim()["id"])
    count_attempts()
    work(redis_url, queue)
    queue.add_bulk([flaky] * 10)
    run_in_node(node, queue)
    assert counts(caller) == {"shared": (50, 0, 50)}
    assert not only_row(caller).sampled


def test_a_node_queue_that_outruns_its_events_says_that_it_is_a_sample(caller, node, queue):
    jobs = node.queue("jobs", streams={"events": {"maxLen": 300}})
    jobs.addBulk([{"name": "fast", "data": {}}] * 1000)
    count_attempts()
    run_in_node(node, queue, concurrency=20)
    row = only_row(caller)
    assert row.sampled and row.completed == pytest.approx(1000, rel=0.2)


@pytest.mark.parametrize(("names", "expected"), [("aa", "a"), ("ab", "(unknown)")])
def test_a_node_job_that_leaves_no_trace_of_its_name(caller, node, queue, raw, names, expected):
    node.queue("jobs").addBulk([{"name": n, "opts": {"removeOnComplete": True}} for n in names])
    count_attempts()
    raw.xtrim(ops.ref(queue).key("events"), maxlen=0, approximate=False)  # As under a backlog.
    run_in_node(node, queue)
    row = only_row(caller)
    assert (row.name, row.completed, row.sampled) == (expected, 2, True)


def test_names_with_ids_in_them_count_as_other(caller, queue, redis_url):
    queue.add_bulk([{"name": f"order-{number}"} for number in range(400)] + [{"name": "real"}] * 5)
    queue.add("x" * 300)
    work(redis_url, queue)
    found = counts(caller)
    assert len(found) == MAX_NAMES + 1 and found["real"] == (5, 0, 0)
    assert sum(completed for completed, _, _ in found.values()) == 406


def test_a_report_that_cannot_be_read_costs_only_itself(caller, queue, raw, redis_url):
    for text in ("[", '{"a": 1}', '{"a": [1, 0, 0, 0, 0, 0, "x", ""]}'):
        raw.xadd(ops.ref(queue).key("ext:attempts"), {"names": text})
    queue.add("job")
    work(redis_url, queue)
    assert counts(caller) == {"job": (1, 0, 0)}


def test_two_processes_that_look_at_once_add_once(caller, queue):
    queue.add("job")
    found = {now_ms() // 60_000 * 60: {"job": stats_of(completed=2)}}
    results = [store.record(AttemptMark(queue="jobs"), found, Position(), now_ms()) for _ in "ab"]
    assert results == [True, False] and counts(caller) == {"job": (2, 0, 0)}


def test_a_window_is_always_the_sum_of_the_buckets_of_its_period(deck):
    random, now, added = Random(1), now_ms(), []
    for _ in range(60):
        now += random.choice([5, 70, 1000, 30_000, 200_000]) * 1000
        minute = now // 60_000 * 60 - random.choice([0, 0, 60, 4000])
        names = random.sample("abcde", random.randint(0, 3))
        new = {
            name: stats_of(random.randint(1, 9), run_ms=random.randint(0, 999)) for name in names
        }
        added.append((minute, new))
        mark = AttemptMark.objects.first() or AttemptMark(queue="jobs")
        store.record(mark, {minute: new} if new else {}, Position(), now)
        for period in PERIODS.values():
            expected = {}
            for start, stats in added:
                for name in stats if start >= period.starts(now).start else ():
                    expected.setdefault(name, AttemptStats()).merge(stats[name])
            window = AttemptWindow.objects.filter(step=period.step).first()
            stored = StoredStats(window.stats if window else "").all()
            assert summary(stored) == summary(expected)
            assert AttemptBucket.objects.filter(step=period.step).count() <= period.buckets


def summary(stats):
    return {name: (own.total, own.runs.percentile(95)) for name, own in stats.items()}


def test_an_idle_queue_leaves_the_hour_and_stays_in_the_day(caller, queue):
    queue.add("job")
    earlier = now_ms() - 65 * 60_000
    found = {earlier // 60_000 * 60: {"job": stats_of(completed=2)}}
    store.record(AttemptMark(queue="jobs"), found, Position(), earlier)
    assert (counts(caller), counts(caller, period="day")) == ({}, {"job": (2, 0, 0)})


def test_the_rows_of_a_queue_that_has_been_gone_for_a_week_are_deleted(deck):
    long_ago = now_ms() - 8 * 86_400_000
    found = {long_ago // 60_000 * 60: {"job": stats_of(completed=2)}}
    store.record(AttemptMark(queue="gone"), found, Position(), long_ago)
    job_types.run(Turn())
    assert not any(model.objects.exists() for model in (AttemptBucket, AttemptWindow, AttemptMark))


@pytest.fixture
def several(deck, connection):
    random = Random(2)
    for name in ("mail", "mail-eu", "video"):
        connection.queue(name).add("job")
        remember(name)
        stats = {
            f"task-{number}": stats_of(*random.sample(range(1, 99), 3), random.randint(1, 9999))
            for number in range(7)
        }
        found = {now_ms() // 60_000 * 60: stats}
        store.record(AttemptMark(queue=name), found, Position(), now_ms())


@pytest.mark.parametrize("sort", SORTS)
def test_pages_follow_each_other_in_order(caller, several, sort):
    rows, cursor = [], None
    while cursor or not rows:
        listing = list_job_types(caller, sort=sort, cursor=cursor, limit=4).listing
        rows, cursor = rows + listing.items, listing.next
    values = [getattr(row, sort) for row in rows]
    assert len({(row.queue, row.name) for row in rows}) == len(rows) == 21
    assert values == sorted(values, reverse=sort not in ("name", "queue"))


def test_a_limited_user_sees_only_their_queues(several, make_user, caller_for):
    caller = caller_for(make_user("viewer", queues=["mail*"]))
    found = list_job_types(caller)
    assert found.total == 14 and {row.queue for row in found.listing.items} == {"mail", "mail-eu"}
    with pytest.raises(QueueNotFound):
        list_job_types(caller, "video")
    with pytest.raises(QueueNotFound):
        get_job_type(caller, "video", "task-1")


@pytest.mark.parametrize("wrong", [{"sort": "stats"}, {"period": "year"}, {"cursor": "Wy0xXQ"}])
def test_bad_input_is_named(caller, wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        list_job_types(caller, **wrong)


def test_groups_batches_waits_and_expiry_each_count_as_what_they_are(
    caller, queue, redis_url, prefix
):
    queue.add_bulk([{"name": "grouped", "group": f"g{n % 3}"} for n in range(9)])
    queue.add_bulk([{"name": "batched", "data": n} for n in range(6)])
    queue.add("waits")
    late = datetime.now(UTC) - timedelta(hours=1)
    queue.add_bulk([{"name": "expired", "expires": 1, "opts": {"timestamp": late}}])

    def store_all(jobs):
        return [ValueError("odd") if job.data % 2 else None for job in jobs]

    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", lambda job: None)
    worker.register("jobs", store_all, name="batched", batch=6)
    worker.register("jobs", lambda job: job.wait("rest", 3600), name="waits")
    worker.run(burst=True)
    assert (queue.counts()["delayed"], queue.counts()["cancelled"]) == (1, 1)
    assert counts(caller) == {"grouped": (9, 0, 0), "batched": (3, 3, 0)}


def test_any_text_can_be_a_name(caller, connection):
    names = ["", "null", "Mail", "mail", "a\0b", "\ud83d", "日本 😀", '"],[']
    for queue in ("Case", "case"):
        connection.queue(queue).add("job")
        remember(queue)
        found = {now_ms() // 60_000 * 60: {name: stats_of(completed=1) for name in names}}
        store.record(AttemptMark(queue=queue), found, Position(), now_ms())
    rows = list_job_types(caller, sort="run_p95").listing.items
    assert len({(row.queue, row.name) for row in rows}) == 2 * len(names)
    assert all(get_job_type(caller, row.queue, row.name).figures == row for row in rows)


def test_a_busy_duty_lets_a_queue_with_many_names_wait_longer(deck, queue, redis_url, monkeypatch):
    turn, names = Turn(), [f"task-{number}" for number in range(2 * job_types.USUAL_NAMES)]

    def counted_after(seconds):
        queue.add_bulk([{"name": name} for name in names])
        work(redis_url, queue)
        with monkeypatch.context() as patched:
            patched.setattr(job_types, "local_ms", lambda: round((began + seconds) * 1000))
            job_types.run(turn)
        return recent_attempts(["jobs"], 5)["jobs"].completed // len(names)

    remember("jobs")
    began = time.time()
    monkeypatch.setattr(job_types, "USUAL_CPU_SECONDS", -1)
    assert [counted_after(seconds) for seconds in (0, 45, 61)] == [1, 1, 3]
