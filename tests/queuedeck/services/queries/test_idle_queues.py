"""The duties pass over idle queues, and still notice everything that happens to one."""

from collections import Counter

import pytest
from django.db.models import F

from queuecore import ops
from queuecore.ops.consume.heartbeats import beat
from queuecore.ops.inspect.attempts import Position
from queuecore.ops.inspect.glance import UNREADABLE, survey_queues
from queuedeck.duties import Turn, alerts, holds, job_types, memory, retention, samples, surveys
from queuedeck.duties.surveys import survey
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.models.job_types import AttemptMark, AttemptWindow
from queuedeck.models.memory import QueueMemory
from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.charts import idle
from queuedeck.services.charts.points import PERIODS
from queuedeck.services.job_types import store
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.charts import chart
from tests.queuecore.ops.helpers import claim, complete_next, fail_next, fill, finish_all
from tests.queuedeck.services.queries.attempts import stats_of, work
from tests.queuedeck.services.queries.helpers import now_ms
from tests.support import wait_until

MINUTE = 60_000


@pytest.fixture
def run_duties(deck, monkeypatch):
    monkeypatch.setattr(surveys, "SHARED_SECONDS", 0)  # Runs follow each other at once here.
    turns = {duty: Turn() for duty in (alerts, holds, job_types, memory, retention, samples)}

    def run(times=1):
        for _ in range(times):
            started = now_ms()
            wait_until(lambda started=started: now_ms() > started + 1, interval=0.001)
            for duty, turn in turns.items():
                duty.run(turn)

    return run


@pytest.fixture
def rested(queue, run_duties):
    """A queue that has run a job, and that the duties have since found to be idle."""
    queue.add("job")
    complete_next(queue)
    queue.upsert_job_scheduler("leap day", "0 0 29 2 *")
    remember("jobs")
    run_duties(4)
    return queue


def glance(connection):
    return ops.run(connection, survey_queues, ["jobs"]).queues["jobs"]


def test_an_idle_queue_costs_each_duty_no_more_than_the_glance(raw, rested, run_duties):
    def calls():
        return Counter({name: row["calls"] for name, row in raw.info("commandstats").items()})

    before = calls()
    run_duties()
    made = {name.removeprefix("cmdstat_"): count for name, count in (calls() - before).items()}
    assert made["evalsha_ro"] == 6
    assert not made.keys() & {"evalsha", "xinfo|stream", "memory|usage", "hgetall"}


def test_a_queue_that_turns_busy_is_met_by_every_duty_at_once(
    caller, redis_url, rested, run_duties
):
    AlertRule.objects.create(name="Backlog", when="backlog", above=0)
    rested.set_retention("completed", count=5)
    fill(rested, 9)
    work(redis_url, rested)
    rested.add("job")
    fail_next(rested)
    fill(rested, 2)
    run_duties()
    assert sum(point.completed or 0 for point in chart(caller, "jobs").points) == 10
    assert chart(caller, "jobs").backlog == 2
    assert AttemptWindow.objects.filter(queue="jobs").count() == len(PERIODS)
    assert "waiting" in QueueMemory.objects.get().states
    assert rested.counts()["completed"] == 5
    assert {"backlog", "new_cause"} <= set(Alert.objects.values_list("when", flat=True))


def test_a_failure_between_two_checks_of_an_idle_queue_raises_its_alert(rested, run_duties):
    for reason in ("The disk is full", "Nobody is home"):
        rested.add("job")
        fail_next(rested, reason)
        run_duties(3)
    assert Alert.objects.filter(when="new_cause").count() == 2


def test_what_time_alone_brings_is_noticed(connection, queue):
    queue.add("brief", result_ttl=0.05)
    complete_next(queue)
    queue.add("late", delay=0.05)
    wait_until(lambda: glance(connection).is_under_way and glance(connection).is_retention_due)


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        (lambda queue: queue.add("job") and claim(queue), "is_under_way"),
        (lambda queue: queue.upsert_job_scheduler("now", every=60), "is_under_way"),
        (lambda q: ops.client(q).run(beat("w", [(ops.ref(q), "unwell", "{}")])), "is_under_way"),
        (lambda queue: queue.rate_limit(60), "needs_tidying"),
        (lambda queue: queue.set_retention("completed", count=0), "is_retention_due"),
    ],
)
def test_a_glance_says_what_a_queue_needs(connection, queue, change, flag):
    queue.add("job")
    complete_next(queue)
    assert not any(glance(connection)[1:])
    change(queue)
    assert getattr(glance(connection), flag)


def test_a_corrupt_queue_never_counts_as_unchanged(raw, connection, queue):
    queue.add("job")
    raw.set(ops.ref(queue).key("failed"), "x")
    assert glance(connection) == UNREADABLE
    assert not UNREADABLE.is_unchanged(UNREADABLE.stamp)


def test_duties_share_a_survey_but_never_get_the_same_one_twice(deck, queue, monkeypatch):
    monkeypatch.setattr(surveys, "SHARED_SECONDS", 600)
    first, second = Turn(), Turn()
    survey(first, "")
    shared = survey(second, "")
    assert survey(first, "") is shared
    assert survey(first, "") is not shared


@pytest.mark.parametrize("minutes", [1, 3, 200])
def test_idle_time_is_charted_as_zero_and_counted_once(deck, connection, minutes):
    for name, backlog in (("empty", 0), ("waiting", 3), ("moved", 0)):
        fill(connection.queue(name), 1)
        finish_all(connection.queue(name))
        fill(connection.queue(name), backlog)
        remember(name)
    samples.run(Turn())
    rests = {
        mark.queue: idle.Idle(mark.time, mark.backlogs[-1][1], True)
        for mark in SampleMark.objects.all()
    }
    SampleMark.objects.filter(queue="moved").update(time=F("time") + 1)

    def known_ms(queue):
        return sum(row.completed_ms for row in Sample.objects.filter(queue=queue, step=900))

    before = {name: known_ms(name) for name in rests}
    now = max(rest.time for rest in rests.values()) + minutes * MINUTE
    done = [name for name in rests if idle.extend({name: rests[name]}, now)[0]]
    assert sorted(done) == ["empty", "waiting"]
    assert known_ms("moved") == before["moved"]
    for name in done:
        assert known_ms(name) - before[name] == now - rests[name].time
        newest = Sample.objects.filter(queue=name, step=60).latest("start")
        assert (newest.start, newest.completed) == (now // MINUTE * 60, 0)
        assert newest.backlog == rests[name].backlog
    assert idle.extend(rests, now) == ([], set())


def test_the_chart_of_a_resting_queue_goes_on_in_the_next_minute(rested, run_duties, monkeypatch):
    def later(turn, alias):
        return survey(turn, alias)._replace(time=now)

    now = now_ms() + MINUTE
    monkeypatch.setattr(samples, "survey", later)
    run_duties()
    assert SampleMark.objects.get().time == now
    newest = Sample.objects.filter(step=60, start=now // MINUTE * 60)
    assert dict(newest.values_list("queue", "backlog")) == {"jobs": 0, "": 0}


def test_idle_windows_move_on_together_just_as_they_would_singly(deck):
    earlier, now = now_ms() - 40 * MINUTE, now_ms()
    for queue in ("single", "together", "also"):
        minutes = (earlier // MINUTE * 60 - ago for ago in (0, 1800))
        found = {minute: {"job": stats_of(2, 1)} for minute in minutes}
        store.record(AttemptMark(queue=queue), found, Position(), earlier)
    store.record(AttemptMark.objects.get(queue="single"), {}, Position(), now)
    assert sorted(store.outdated(now)) == ["also", "together"]
    store.move_on(store.outdated(now), now)

    def windows(queue):
        rows = AttemptWindow.objects.filter(queue=queue).order_by("step").values()
        return [row | {"id": 0, "queue": ""} for row in rows]

    assert windows("together") == windows("also") == windows("single")
    assert windows("also")[0]["completed"] == "[2]"
