import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuecore import ops
from queuecore.errors import InvalidInput, QueueNotFound
from queuecore.model.histogram import Histogram
from queuecore.ops.inspect.activity import observe
from queuedeck.duties import Turn, samples
from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.charts import store as chart_store
from queuedeck.services.charts.points import PERIODS, Drain, estimate_drain
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.charts import chart, sparklines
from tests.queuecore.ops.helpers import fill, finish_all, keys_of
from tests.queuedeck.services.queries.helpers import now_ms, store
from tests.support import wait_until

MINUTE = 60_000


def sample(*queues):
    for name in queues or ["jobs"]:
        remember(name)
    started = now_ms()
    wait_until(lambda: now_ms() > started + 1)
    samples.run(Turn())


def stored_total(field, queue="jobs"):
    rows = Sample.objects.filter(queue=queue, step=60)
    return sum(value or 0 for value in rows.values_list(field, flat=True))


def total(found, field):
    return sum(getattr(point, field) or 0 for point in found.points)


def finished_jobs(minute, count, wait=1000, run=200):
    end = minute + 30_000
    job = {"timestamp": end - run - wait, "processedOn": end - run, "finishedOn": end, "ats": 1}
    return {f"{minute}-{n}": job for n in range(count)}


def by_minute(found):
    return {int(point.time.timestamp() * 1000): point for point in found.points}


def test_a_node_queue_that_keeps_no_job_is_charted_from_its_events(caller, node, raw, queue):
    jobs = node.queue("jobs")
    gone = {"removeOnComplete": True, "removeOnFail": True}
    data = [{"sleep": 30}] * 6 + [{"error": "no"}] * 2
    jobs.addBulk([{"name": "n", "data": item, "opts": gone} for item in data])
    sample()
    assert chart(caller, "jobs").backlog == 8
    worker = jobs.worker("obey", concurrency=4)
    wait_until(lambda: not any(queue.counts().values()))
    worker.close()

    before = {
        key: raw.dump(ops.ref(queue).key(key)) for key in keys_of(raw, queue) - {"stalled-check"}
    }
    sample()
    sample()
    assert {
        key: raw.dump(ops.ref(queue).key(key)) for key in keys_of(raw, queue) - {"stalled-check"}
    } == before
    for found in (chart(caller, "jobs"), chart(caller)):
        assert (total(found, "completed"), total(found, "failed")) == (6, 2)
        assert (found.backlog, found.drain.trend) == (0, "empty")
        assert max(point.run_p95 or 0 for point in found.points) >= 27
        assert any(point.wait_p50 is not None for point in found.points)
        assert found.points[0].completed is None


def test_the_first_look_fills_the_week_from_the_finished_jobs(caller, raw, queue):
    minute = now_ms() // MINUTE * MINUTE
    recent, old = minute - 10 * MINUTE, minute - 3 * 1440 * MINUTE
    slow = {f"slow{n}": job for n, job in enumerate(finished_jobs(recent, 2, run=9000).values())}
    store(raw, queue, finished_jobs(recent, 18) | slow | finished_jobs(old, 120), "completed")
    sample()
    points = by_minute(chart(caller, "jobs"))
    point = points[recent]
    assert (point.completed, point.failed, point.backlog, point.partial) == (20, 0, None, False)
    assert [point.wait_p50, point.run_p50, point.run_p95] == pytest.approx([1000, 200, 9000], 0.05)
    assert (points[recent - MINUTE].completed, points[recent - MINUTE].run_p50) == (0, None)
    for queue_name in ("jobs", None):
        week = chart(caller, queue_name, "week")
        assert by_minute(week)[old // 7_200_000 * 7_200_000].completed == 1
        assert week.points[0].completed is None


def test_what_retention_has_taken_is_a_gap(caller, raw, queue):
    minute = now_ms() // MINUTE * MINUTE - 20 * MINUTE
    store(raw, queue, finished_jobs(minute, 3) | finished_jobs(minute + 2 * MINUTE, 5), "completed")
    raw.set(ops.ref(queue).key("id"), 5000)
    sample()
    points = by_minute(chart(caller, "jobs"))
    completed = [points[minute + n * MINUTE].completed for n in range(-1, 4)]
    assert completed == [None, None, 0, 5, None]
    assert {point.failed for point in points.values()} == {None}
    assert sparklines(caller, ["jobs"])["jobs"].completed.count(None) == 28


def test_the_counters_stand_in_when_the_events_are_gone(deck, raw, queue):
    fill(queue, 300, remove_on_complete=True)
    sample()
    finish_all(queue)
    raw.xtrim(ops.ref(queue).key("events"), maxlen=50, approximate=False)
    sample()
    assert stored_total("completed") == pytest.approx(300)


def test_with_no_source_at_all_the_time_is_unknown(raw, queue):
    def look(edges, mark=None):
        return ops.run(queue, observe, edges, {"completed": 0, "failed": 0}, mark)

    fill(queue, 5, remove_on_complete=True)
    start = now_ms()
    _, mark = look([start - 1000, start])
    finish_all(queue)
    raw.xtrim(ops.ref(queue).key("events"), maxlen=0, approximate=False)
    (span,), _ = look([start, now_ms() + 1], mark)
    assert span.counts == {"completed": None, "failed": None}


def test_a_queue_that_never_had_a_job_is_known_to_be_idle(deck, raw, queue):
    store(raw, queue, {})
    sample()
    assert stored_total("completed_ms") == 0
    sample()
    assert stored_total("completed_ms") > 0


def test_a_cancelled_job_is_no_failure_and_a_retry_erases_none(deck, queue):
    queue.cancel_job(fill(queue, 4)[0].id)
    finish_all(queue, failing=True)
    queue.retry_jobs()
    sample()
    assert stored_total("failed") == 3


def test_the_overall_chart_has_only_the_queues_of_the_caller(
    caller, caller_for, make_user, connection
):
    for name, count in [("mail", 2), ("billing", 5)]:
        fill(connection.queue(name), count)
        finish_all(connection.queue(name))
        fill(connection.queue(name), count)
    sample("mail", "billing")
    limited = caller_for(make_user("viewer", queues=["mail"]))
    assert (total(chart(caller), "completed"), chart(caller).backlog) == (7, 7)
    assert (total(chart(limited), "completed"), chart(limited).backlog) == (2, 2)
    assert list(sparklines(limited, ["mail", "billing"])) == ["mail"]
    with pytest.raises(QueueNotFound):
        chart(limited, "billing")
    with pytest.raises(InvalidInput, match="period"):
        chart(caller, period="year")


def test_storage_is_bounded(deck, raw, queue):
    store(raw, queue, finished_jobs(now_ms() - 20_000 * MINUTE, 1), "completed")
    sample()
    assert Sample.objects.count() == 2 * sum(period.buckets for period in PERIODS.values())
    chart_store.prune(now_ms() + 8 * 1440 * MINUTE)
    assert not Sample.objects.exists()
    assert not SampleMark.objects.exists()


def test_a_corrupt_queue_does_not_stop_the_rest(caller, raw, connection):
    for name in ("bad", "good"):
        fill(connection.queue(name), 1)
    for key in ("events", "completed"):
        raw.set(ops.ref(connection.queue("bad")).key(key), "x")
    sample("bad", "good")
    assert chart(caller).backlog == 2


@pytest.mark.parametrize(
    ("backlogs", "drain"),
    [
        ([900, 800, 700], Drain("draining", 70)),
        ([0, 0, 1000, 500], Drain("draining", 10)),
        ([5, 0], Drain("empty", 0)),
        ([100, 200], Drain("growing")),
        ([900, *[500] * 10], Drain("steady")),
        ([100], Drain("unknown")),
    ],
)
def test_time_to_drain(backlogs, drain):
    history = [[10_000 * n, backlog] for n, backlog in enumerate(backlogs)]
    assert estimate_drain([history]) == estimate_drain([history, [[0, 0]]]) == drain


@given(st.lists(st.integers(0, 10**8), min_size=1), st.lists(st.integers(0, 10**8)))
def test_percentiles_of_merged_histograms_are_within_five_percent(some, more):
    merged, other = Histogram(), Histogram()
    merged.add(some)
    other.add(more)
    merged.merge(Histogram(str(other)))
    durations = sorted(some + more)
    true = durations[-(-len(durations) * 95 // 100) - 1]
    assert abs(merged.percentile(95) - true) <= 0.05 * true + 0.5
