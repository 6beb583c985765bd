"""Schedules declared in code. A release is played by a ScheduleSync made from its declarations."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured

from queuecore import ops
from queuecore.errors import InvalidInput
from queuecore.ops.schedulers.declared import OLD_MARK
from queuedeck import jobs
from queuedeck.jobs import get_queue, schedule
from queuedeck.worker import schedules
from queuedeck.worker.schedules import ScheduleSync
from tests.queuecore.ops.helpers import complete_next, finish_all

pytestmark = pytest.mark.django_db(transaction=True)

YEARLY = "0 3 1 1 *"


@pytest.fixture(autouse=True)
def nothing_declared(shop, monkeypatch):
    monkeypatch.setattr(jobs, "schedules", {})
    # No survey then serves a later call.
    monkeypatch.setattr(schedules, "INTERVAL_SECONDS", 0.001)


@pytest.fixture
def parcels(shop):
    return get_queue("parcels")


@pytest.fixture
def age(parcels, raw):
    """Makes the schedule have been undeclared for so many minutes longer."""

    def shift(scheduler_id, minutes):
        key = ops.ref(parcels).key(f"repeat:{scheduler_id}")
        missed = parcels.get_job_scheduler(scheduler_id).declaration["missed"]
        record = raw.hget(key, "ext.declared")
        earlier = f'"missed":{missed - minutes * 60_000}'
        raw.hset(key, "ext.declared", record.replace(f'"missed":{missed}', earlier))

    return shift


def start(modules=(), **declared):
    """Starts a worker of the release that declares these schedules on `parcels`."""
    jobs.schedules.clear()
    for scheduler_id, options in declared.items():
        schedule(scheduler_id, "parcels", **options)
    sync = ScheduleSync(["parcels"], modules)
    sync()
    return sync


def ids(queue):
    return sorted(scheduler.id for scheduler in queue.get_job_schedulers())


def stored(queue, raw):
    ours = [key for key in raw.scan_iter(ops.ref(queue).key("*")) if "ext:declarers" not in key]
    with raw.pipeline(transaction=False) as pipeline:
        for key in sorted(ours):
            pipeline.execute_command("DUMP", key, NEVER_DECODE=True)
        return pipeline.execute()


def test_tasks_and_jobs_run_on_their_schedules(shop, work, settings):
    settings.TIME_ZONE = "Europe/Warsaw"
    schedule("tick", shop.note, pattern=YEARLY, immediately=True, args=["tick"])
    schedule("ship", "parcels", pattern=YEARLY, immediately=True, data={"order": 1})
    ScheduleSync([])()
    work()
    (run,) = get_queue("default").get_jobs(["completed"])
    assert shop.note.get_result(f"default:{run.id}").return_value == ["tick"]
    assert get_queue("parcels").get_jobs(["completed"])[0].result == "shipped 1"
    assert get_queue("default").get_job_scheduler("tick").tz == "Europe/Warsaw"


def test_an_unchanged_declaration_changes_nothing(parcels, raw):
    declared = {
        "now": {"pattern": YEARLY, "immediately": True},
        "once": {"every": 60, "limit": 1},
        "paused": {"pattern": "H H * * *"},
        "edited": {"pattern": YEARLY, "data": [1]},
    }
    start(**declared)
    assert sorted(finish_all(parcels)) == ["now", "once"]
    parcels.pause_job_scheduler("paused")
    parcels.edit_job_scheduler("edited", data=[2])
    before = stored(parcels, raw)
    for _ in range(3):
        start(**declared)()
    assert stored(parcels, raw) == before

    start(**declared, another={"pattern": YEARLY})
    assert finish_all(parcels) == []
    assert parcels.get_job_scheduler("paused").paused
    assert parcels.get_job_scheduler("edited").data_text == "[2]"


def test_a_changed_declaration_keeps_the_pause_the_next_run_and_the_count(parcels):
    start(paused={"pattern": YEARLY}, hourly={"every": 3600}, once={"every": 60, "limit": 1})
    finish_all(parcels)
    parcels.pause_job_scheduler("paused")
    pending = parcels.get_job_scheduler("hourly").pending_job_id
    once = {"every": 60, "limit": 1, "data": [2]}
    start(paused={"pattern": "@daily"}, hourly={"every": 3600, "data": [2]}, once=once)
    assert parcels.get_job_scheduler("paused").paused
    assert parcels.get_job(pending).data == [2]
    assert parcels.get_job_scheduler("once").health == "ended"
    start(once={**once, "every": 30})
    assert finish_all(parcels) == ["once"]


def test_a_schedule_that_is_over_is_stored_as_ended(parcels):
    yesterday = datetime.now(UTC) - timedelta(days=1)
    start(sale={"every": 60, "end": yesterday, "data": [1]}, live={"pattern": YEARLY})
    sale = parcels.get_job_scheduler("sale")
    assert (sale.health, sale.data_text, parcels.next_runs("sale")) == ("ended", "[1]", [])
    assert [job.name for job in parcels.get_jobs(["delayed", "waiting"])] == ["live"]


def test_the_newer_release_holds_until_it_is_rolled_back(parcels):
    first = {"report": {"pattern": YEARLY, "immediately": True, "data": ["old"]}}
    second = {"report": {**first["report"], "data": ["new"]}}
    old = start(**first)
    assert complete_next(parcels).data == ["old"]
    new = start(**second)
    assert complete_next(parcels).data == ["new"]
    old.leave()
    old = start(**first)
    old()
    assert parcels.get_job_scheduler("report").data_text == '["new"]'
    new.leave()
    old()
    assert parcels.get_job_scheduler("report").data_text == '["old"]'
    start(**second)
    assert parcels.get_job_scheduler("report").data_text == '["new"]'
    assert finish_all(parcels) == []


def test_a_time_computed_at_each_start_does_not_make_an_old_release_new(parcels):
    def release(data, days):
        end = datetime.now(UTC) + timedelta(days=days)
        sale = {"pattern": YEARLY, "immediately": True, "end": end}
        start(report={"pattern": YEARLY, "data": data}, sale=sale)
        return end.date()

    release(["old"], 400)
    release(["new"], 401)
    release(["old"], 402)
    assert parcels.get_job_scheduler("report").data_text == '["new"]'
    finish_all(parcels)
    assert release(["new"], 403) == parcels.get_job_scheduler("sale").end.date()
    assert finish_all(parcels) == []


def test_workers_that_start_together_make_one_first_run(parcels):
    schedule("warm-up", "parcels", pattern=YEARLY, immediately=True)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda sync: sync(), [ScheduleSync([]) for _ in range(8)]))
    assert finish_all(parcels) == ["warm-up"]


def test_after_an_outage_the_newer_release_is_not_taken_for_dead(parcels, raw):
    old = start(report={"pattern": YEARLY, "data": ["old"]})
    start(report={"pattern": YEARLY, "data": ["new"]})
    key = ops.ref(parcels).key("ext:declarers")
    raw.hdel(key, *(name for name in raw.hkeys(key) if name.startswith("worker")))
    old()
    assert parcels.get_job_scheduler("report").data_text == '["new"]'
    old()
    assert parcels.get_job_scheduler("report").data_text == '["old"]'


def test_a_schedule_goes_only_when_nobody_has_declared_it_for_minutes(parcels, age):
    old = start()
    new = start(added={"pattern": YEARLY})
    start()
    assert "missed" not in parcels.get_job_scheduler("added").declaration
    new.leave()
    old()
    age("added", 4)
    new = start(added={"pattern": YEARLY})
    new.leave()
    old()
    age("added", 4)
    old()
    assert ids(parcels) == ["added"]
    age("added", 1)
    old()
    assert (ids(parcels), sum(parcels.counts().values())) == ([], 0)


def test_a_worker_that_loads_other_modules_removes_nothing(parcels):
    exec("schedule('s', 'parcels', every=60)", {"__name__": "billing.jobs", "schedule": schedule})
    theirs = ScheduleSync([], ["billing.jobs"])
    theirs()
    theirs.leave()
    start(modules=["shipping.jobs"])
    assert "missed" not in parcels.get_job_scheduler("s").declaration
    start(modules=["billing.jobs"])
    assert "missed" in parcels.get_job_scheduler("s").declaration


def test_schedules_of_the_first_version_are_adopted(parcels, age):
    def store(scheduler_id, module, **options):
        options.setdefault("pattern", YEARLY)
        parcels.upsert_job_scheduler(scheduler_id, opts={OLD_MARK: module}, **options)

    kept = {"pattern": YEARLY, "immediately": True, "tz": "UTC"}
    store("kept", __name__, **kept)
    store("paused", __name__)
    store("deleted", __name__)
    store("module-gone", "tests.queuedeck.tasks.shop.old")
    store("not-loaded", "tests.queuedeck.tasks.shop.early_query")
    store("other-project", "billing.tasks")
    parcels.upsert_job_scheduler("by-an-operator", YEARLY)
    finish_all(parcels)
    parcels.pause_job_scheduler("paused")
    pending = parcels.get_job_scheduler("kept").pending_job_id

    sync = start(kept=kept, paused={"pattern": YEARLY})
    adopted = parcels.get_job_scheduler("kept")
    assert (adopted.pending_job_id, adopted.opts, adopted.count) == (pending, {}, 2)
    assert parcels.get_job_scheduler("paused").paused
    for scheduler_id in ("deleted", "module-gone"):
        age(scheduler_id, 5)
    store("kept", __name__, pattern="@daily")  # A worker of that version restarts.
    sync()
    assert ids(parcels) == ["by-an-operator", "kept", "not-loaded", "other-project", "paused"]
    assert parcels.get_job_scheduler("kept").pattern == YEARLY


def test_a_deleted_schedule_comes_back_and_obliterate_leaves_nothing(parcels, raw):
    sync = start(report={"pattern": YEARLY})
    parcels.remove_job_scheduler("report")
    sync()
    assert ids(parcels) == ["report"]
    parcels.obliterate()
    assert list(raw.scan_iter(ops.ref(parcels).key("*"))) == []


def test_what_redis_refuses_is_logged_once_and_stops_no_other(parcels, caplog):
    sync = start(banded={"every": 60, "band": "vip"}, plain={"every": 60})
    sync()
    (line,) = caplog.messages
    assert "'banded'" in line and "vip" in line
    assert ids(parcels) == ["plain"]


def test_the_sync_is_tried_again_if_redis_was_down(deck, redis_url, tmp_path):
    deck(REDIS_URL=f"unix://{tmp_path}/none")
    sync = start(late={"every": 60})
    deck(REDIS_URL=redis_url)
    sync()
    assert ids(get_queue("parcels")) == ["late"]


def test_idle_queues_add_no_cost(shop, raw):
    def commands_in_an_interval(queues):
        sync = ScheduleSync([f"idle-{number}" for number in range(queues)])
        sync()
        before = raw.info("commandstats")["cmdstat_evalsha"]["calls"]
        sync()
        return raw.info("commandstats")["cmdstat_evalsha"]["calls"] - before

    assert commands_in_an_interval(3000) == commands_in_an_interval(100) == 100


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("parcels", {"pattern": "61 * * * *"}, "61"),
        ("parcels", {"every": 60, "atempts": 3}, "Did you mean attempts"),
        ("parcels", {"every": 60, "data": {1, 2}}, "no JSON form"),
        ("parcels", {"every": 60, "job_id": "x"}, "cannot have an id"),
        ("", {"every": 60}, "queue name"),
        (print, {"every": 60}, "must be a task"),
    ],
)
def test_mistakes_show_where_they_are_declared(target, options, cause):
    with pytest.raises(InvalidInput, match=f"'bad' in {__name__} .*{cause}"):
        schedule("bad", target, **options)


def test_an_id_is_declared_once():
    schedule("twice", "parcels", every=60)
    with pytest.raises(ImproperlyConfigured, match="declared twice"):
        schedule("twice", "parcels", every=30)
