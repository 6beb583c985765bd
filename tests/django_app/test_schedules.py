import pytest
from django.core.exceptions import ImproperlyConfigured

from queuecore.errors import InvalidInput
from queuedeck import jobs
from queuedeck.jobs import get_queue, schedule
from queuedeck.worker.schedules import MARK, ScheduleSync, sync_schedules

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def nothing_declared(shop, monkeypatch):
    monkeypatch.setattr(jobs, "schedules", {})


def ids(queue):
    return sorted(scheduler.id for scheduler in get_queue(queue).get_job_schedulers())


def test_tasks_and_jobs_run_on_their_schedules(shop, work, settings):
    settings.TIME_ZONE = "Europe/Warsaw"
    schedule("tick", shop.note, pattern="0 3 1 1 *", immediately=True, args=["tick"])
    schedule("ship", "parcels", pattern="0 3 1 1 *", immediately=True, data={"order": 1})
    sync_schedules()
    work()
    (run,) = get_queue("default").get_jobs(["completed"])
    assert shop.note.get_result(f"default:{run.id}").return_value == ["tick"]
    assert get_queue("parcels").get_jobs(["completed"])[0].result == "shipped 1"
    assert get_queue("default").get_job_scheduler("tick").tz == "Europe/Warsaw"


def test_a_pause_and_the_next_run_outlast_a_deploy(shop):
    queue = get_queue("default")
    schedule("paused", shop.note, pattern="0 3 * * *")
    schedule("hourly", shop.note, every=3600)
    sync_schedules()
    queue.pause_job_scheduler("paused")
    pending = queue.get_job_scheduler("hourly").pending_job_id
    sync_schedules()
    assert queue.get_job_scheduler("paused").paused
    assert queue.get_job_scheduler("hourly").pending_job_id == pending


def test_only_a_schedule_whose_declaration_was_deleted_is_removed(shop):
    queue = get_queue("default")
    schedule("deleted", shop.note, every=60)
    sync_schedules()
    queue.upsert_job_scheduler("by-an-operator", every=60)
    queue.upsert_job_scheduler("module-gone", every=60, opts={MARK: "tests.django_app.shop.old"})
    queue.upsert_job_scheduler(
        "not-loaded", every=60, opts={MARK: "tests.django_app.shop.early_query"}
    )
    queue.upsert_job_scheduler("other-project", every=60, opts={MARK: "billing.tasks"})
    jobs.schedules.clear()
    sync_schedules(["default"])
    assert ids("default") == ["by-an-operator", "not-loaded", "other-project"]


def test_the_sync_is_tried_again_if_redis_was_down(deck, redis_url, tmp_path):
    schedule("late", "parcels", every=60)
    sync = ScheduleSync([])
    deck(REDIS_URL=f"unix://{tmp_path}/none")
    sync()
    deck(REDIS_URL=redis_url)
    sync()
    assert ids("parcels") == ["late"]


def test_mistakes_show_where_they_are_declared():
    with pytest.raises(InvalidInput):
        schedule("bad", "parcels", pattern="61 * * * *")
    schedule("twice", "parcels", every=60)
    with pytest.raises(ImproperlyConfigured, match="declared twice"):
        schedule("twice", "parcels", every=30)
