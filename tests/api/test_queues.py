import threading

import pytest

from queuecore import ops
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    fail_next,
    fill,
    finish_all,
    nonzero_counts,
)
from tests.support import wait_until
from tests.support.progress import update_progress


def test_queues_are_listed_with_counts_age_and_url(api, queue, connection):
    fill(queue, 3)
    connection.queue("other").add("later", delay=60)
    first, second = api.get("/queues")["results"]
    assert (first["name"], first["counts"]["waiting"], first["paused"]) == ("jobs", 3, False)
    assert first["oldest_ready_age_ms"] >= 0
    assert [blocker["code"] for blocker in first["blockers"]] == ["no_workers"]
    assert first["url"] == "http://testserver/api/v1/queues/jobs"
    assert (second["counts"]["delayed"], second["oldest_ready_age_ms"]) == (1, None)
    assert api.get(second["url"])["name"] == "other"
    assert [row["name"] for row in api.everything("/queues", limit=1)] == ["jobs", "other"]


def test_pause_and_resume_need_no_body(api, queue):
    fill(queue, 1)
    assert api.post("/queues/jobs/pause")["paused"] is True
    assert claim(queue) == []
    # Django's client sends an empty form when it is given nothing.
    assert api.client.post("/api/v1/queues/jobs/resume").json()["paused"] is False
    assert len(claim(queue)) == 1


def test_clean_spares_the_young_and_reports_the_count(api, queue):
    fill(queue, 3)
    finish_all(queue)
    young = api.post("/queues/jobs/clean", {"state": "completed", "grace_ms": 3_600_000})
    assert young["removed"] == 0
    cleaned = api.post("/queues/jobs/clean", {"state": "completed", "grace_ms": 0})
    assert (cleaned["removed"], cleaned["queue"]["counts"]["completed"]) == (3, 0)


def test_drain_takes_delayed_jobs_only_when_asked(api, queue):
    fill(queue, 2)
    queue.add("later", delay=60)
    assert api.post("/queues/jobs/drain")["removed"] == 2
    assert api.post("/queues/jobs/drain", {"delayed": True})["removed"] == 1


def test_obliterate_needs_force_while_a_job_runs(api, queue):
    fill(queue, 2)
    claim(queue)
    assert api.delete("/queues/jobs", 409)["code"] == "wrong_state"
    api.delete("/queues/jobs?force=true&reason=retired")
    api.get("/queues/jobs", 404)
    assert api.get("/audit")["results"][0]["reason"] == "retired"


def test_expired_leases_are_listed_and_recovered(api, queue):
    fill(queue, 2)
    [lost], [held] = claim(queue, lease_ms=1), claim(queue)
    wait_until(lambda: api.get("/leases")["results"][0]["expired"])
    first, second = api.everything("/leases", queue="jobs", limit=1)
    assert (first["job_id"], second["job_id"], second["worker"]) == (lost.id, held.id, "test")
    assert second["expires_at"] > second["started_at"]
    assert api.get(second["job_url"])["state"] == "active"
    assert api.post("/queues/jobs/recover")["recovered"] == 1
    assert nonzero_counts(queue) == {"waiting": 1, "active": 1}


@pytest.mark.parametrize(
    ("setting", "body", "field", "shown", "unset"),
    [
        ("concurrency", {"concurrency": 4}, "concurrency", 4, None),
        ("rate-limit", {"max": 5, "duration_ms": 1500}, "rate_limit", ..., None),
        ("default-priority", {"priority": "high"}, "default_priority", 20, None),
        ("bands", {"bands": [{"name": "vip", "bandwidth": 10}]}, "bands", ["vip"], []),
    ],
)
def test_a_setting_is_put_and_deleted(api, queue, setting, body, field, shown, unset):
    fill(queue, 1)
    url = f"/queues/jobs/{setting}"
    assert api.put(url, body)[field] == (body if shown is ... else shown)
    assert "DELETE" in api.put(url, {}, 400)["detail"]
    assert api.get("/queues/jobs")[field] != unset
    api.delete(url)
    assert api.get("/queues/jobs")[field] == unset


def test_a_hold_stops_jobs_until_it_is_lifted(api, queue):
    fill(queue, 1)
    held = api.put("/queues/jobs/hold", {"duration_ms": 600_000})
    assert 0 < held["rate_limited_for_ms"] <= 600_000
    assert claim(queue) == []
    api.delete("/queues/jobs/hold")
    assert len(claim(queue)) == 1


def test_bands_give_priorities_and_list_their_counts(api, queue):
    fill(queue, 1)
    bands = [{"name": "vip", "bandwidth": 1000}, {"name": "pro", "bandwidth": 50}]
    api.put("/queues/jobs/bands", {"bands": bands})
    assert [api.add(band=band)["priority"] for band in ("vip", "pro")] == [1, 1001]
    listed = api.get("/queues/jobs/bands")["results"]
    assert [(row["name"], row["offset"], row["count"]) for row in listed] == [
        ("vip", 0, 1),
        ("pro", 1000, 1),
    ]


def test_retention_is_set_and_removed_by_state(api, queue):
    fill(queue, 1)
    policy = {"age_ms": 60_000, "count": 2}
    answer = api.put("/queues/jobs/retention", {"state": "failed", **policy})
    assert answer["retention"] == {"failed": policy}
    assert api.put("/queues/jobs/retention", {"state": "failed"})["retention"] == {}


def test_events_are_followed_from_where_the_last_page_ended(api, queue):
    job = queue.add("work")
    page = api.get("/queues/jobs/events")
    assert [(row["event"], row["job_id"]) for row in page["results"]] == [
        ("added", job.id),
        ("waiting", job.id),
    ]
    assert api.get(page["next"])["results"] == []
    complete_next(queue, {"sent": 1})
    later = {row["event"]: row for row in api.get(page["next"])["results"]}
    assert "added" not in later
    assert later["completed"]["result"] == {"sent": 1}


def test_a_wait_for_events_ends_with_the_first(api, queue):
    fill(queue, 1)
    start = api.get("/queues/jobs/events", after="now")
    assert start["results"] == []
    pausing = threading.Timer(0.05, queue.pause)
    pausing.start()
    events = api.get(f"{start['next']}&timeout_ms=30000")["results"]
    pausing.join()
    assert [row["event"] for row in events] == ["paused"]


def test_events_keep_secrets_even_once_their_job_is_gone(api, queue):
    jobs = [queue.add("work", {"password": "hunter22"}) for _ in range(2)]
    ops.run(queue, update_progress, jobs[0].id, {"at": "hunter22"})
    complete_next(queue, {"token": "abc123", "echo": "hunter22"})
    fail_next(queue, "login hunter22 refused")
    before = api.send("GET", "/queues/jobs/events").text
    for job in jobs:
        queue.remove_job(job.id)
    after = api.send("GET", "/queues/jobs/events").text
    assert "login [masked] refused" in before
    for text in (before, after):
        assert '"failed"' in text
        assert "hunter22" not in text
        assert "abc123" not in text


def test_events_of_jobs_that_the_hook_hides_are_left_out(api, queue, deck):
    deck(AUTHORIZE=lambda user, action, queue, job: job is None or job.name != "private")
    queue.add("private")
    shown = queue.add("public")
    assert {row["job_id"] for row in api.get("/queues/jobs/events")["results"]} == {shown.id}
