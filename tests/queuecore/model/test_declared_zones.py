from zoneinfo import ZoneInfo

from queuedeck import jobs
from queuedeck.worker.schedules import ScheduleSync


def test_a_declared_est_goes_on_where_it_is_stored_and_is_refused_elsewhere(
    deck, queue, monkeypatch, caplog
):
    monkeypatch.setattr(jobs, "schedules", {})
    queue.upsert_job_scheduler("old", "0 9 * * *", tz=ZoneInfo("EST"))
    for name, tz in {"old": "EST", "new": "EST", "meant": ZoneInfo("EST"), "city": "tokyo"}.items():
        jobs.schedule(name, "jobs", pattern="0 10 * * *", tz=tz)
    ScheduleSync(["jobs"])()
    stored = {one.id: (one.pattern, one.tz) for one in queue.get_job_schedulers()}
    zones = {"old": "EST", "meant": "EST", "city": "Asia/Tokyo"}
    assert stored == {name: ("0 10 * * *", tz) for name, tz in zones.items()}
    assert "'new' of queue 'jobs' is not stored" in caplog.text
    assert "America/New_York" in caplog.text
