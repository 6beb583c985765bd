from datetime import datetime
from zoneinfo import ZoneInfo

from queuecore import ops
from queuedeck.models import AuditEntry
from tests.api.client import ids
from tests.queuecore.ops.helpers import complete_next, nonzero_counts

URL = "/queues/jobs/schedulers/morning"
MORNING = {"pattern": "0 9 * * *", "tz": "Europe/Warsaw", "name": "digest", "data": {"n": 1}}


def hours(times):
    return [datetime.fromisoformat(at).astimezone(ZoneInfo("Europe/Warsaw")).hour for at in times]


def test_put_creates_and_then_replaces(api, queue):
    made = api.put(URL, MORNING, 201)
    assert (made["health"], made["data"], hours(made["next_runs"])) == ("ok", {"n": 1}, [9] * 5)
    assert len(api.get(made["url"], runs=12)["next_runs"]) == 12
    changed = api.put(URL, {"every_ms": 3_600_000})
    assert (changed["every_ms"], changed["pattern"], changed["data"]) == (3_600_000, None, {"n": 1})
    assert sum(queue.counts().values()) == 1
    api.delete(URL)
    assert nonzero_counts(queue) == {}
    api.delete(URL, 404)


def test_schedulers_are_paged_over_queues(api):
    for place in ("a/schedulers/1st", "a/schedulers/2nd", "b/schedulers/3rd"):
        api.put(f"/queues/{place}", MORNING, 201)
    assert ids(api.everything("/schedulers", limit=2)) == ["1st", "2nd", "3rd"]
    assert ids(api.everything("/queues/b/schedulers")) == ["3rd"]


def test_pause_resume_and_run_now(api, queue):
    api.put(URL, MORNING, 201)
    assert api.post(f"{URL}/pause")["paused"] is True
    assert nonzero_counts(queue) == {}
    assert api.post(f"{URL}/resume")["health"] == "ok"
    run = api.post(f"{URL}/run", status=201)
    assert (run["name"], run["state"]) == ("digest", "waiting")
    complete_next(queue)
    assert [row["state"] for row in api.get(URL)["recent_runs"]] == ["completed"]


def test_a_lost_run_is_flagged_and_repaired(api, queue, raw):
    pending = api.put(URL, MORNING, 201)["pending_job_id"]
    raw.delete(ops.ref(queue).key(pending), ops.ref(queue).key("delayed"))
    assert api.get(URL)["health"] == "lost"
    assert api.post(f"{URL}/repair")["health"] == "ok"


def test_a_template_is_masked_until_it_is_revealed(api):
    assert api.put(URL, {**MORNING, "data": {"token": "abc123"}}, 201)["masked"]
    assert "abc123" not in api.send("GET", "/schedulers").text
    assert api.post(f"{URL}/reveal")["data"] == {"token": "abc123"}


def test_a_preview_has_words_and_times_and_saves_nothing(api):
    preview = api.get("/schedulers/preview", pattern="0 9 * * *", tz="Europe/Warsaw", limit=3)
    assert "09:00" in preview["description"]
    assert hours(preview["next_runs"]) == [9] * 3
    assert api.get("/schedulers")["results"] == []


def test_a_put_keeps_what_it_leaves_out_and_null_removes_a_bound(api):
    bounds = {"start": "2090-01-01T00:00:00Z", "end": "2095-01-01T00:00:00Z", "limit": 3}
    made = api.put(URL, {**MORNING, **bounds, "opts": {"attempts": 2}}, 201)
    kept = ("tz", "name", "data", "opts", *bounds)
    changed = api.put(URL, {"pattern": "0 8 * * *"})
    assert [changed[key] for key in kept] == [made[key] for key in kept]
    assert hours(changed["next_runs"]) == [8] * 3
    emptied = api.put(URL, {"data": {}, "opts": {}, **dict.fromkeys(bounds)})
    assert [emptied[key] for key in ("data", "opts", *bounds)] == [{}, {}, None, None, None]
    assert emptied["pattern"] == "0 8 * * *"


def test_an_end_before_the_next_run_ends_it_and_an_edit_keeps_it_so(api, queue):
    api.put(URL, MORNING, 201)
    ended = api.put(URL, {"end": "2020-01-01T00:00:00Z"})
    assert (ended["health"], ended["data"], ended["next_runs"]) == ("ended", {"n": 1}, [])
    assert AuditEntry.objects.latest("pk").outcome == "done"
    edited = api.put(URL, {"data": {"n": 2}})
    assert (edited["health"], edited["data"], nonzero_counts(queue)) == ("ended", {"n": 2}, {})


def test_a_stale_version_is_a_conflict_but_a_run_makes_none_stale(api, queue):
    version = api.put(URL, {"every_ms": 60_000}, 201)["version"]
    complete_next(queue)
    saved = api.put(URL, {"data": [1], "version": version})
    api.put(URL, {"data": [2], "version": version}, 409)
    assert api.get(URL)["data"] == [1]
    api.delete(URL)
    api.put(URL, {"every_ms": 60_000, "version": saved["version"]}, 409)
    api.get(URL, status=404)


def test_the_version_confirms_no_guess_at_a_masked_value(api, queue, settings):
    secret = {**MORNING, "data": {"token": "abc123"}}
    version = api.put(URL, secret, 201)["version"]
    assert version not in queue.get_job_scheduler("morning").version
    settings.SECRET_KEY = "another"
    assert api.get(URL)["version"] != version
    version = api.get(URL)["version"]
    assert api.put(URL, secret)["version"] != version


def test_a_hashed_pattern_is_described_as_it_runs(api, queue, raw):
    preview = api.get("/schedulers/preview", pattern="H H * * *", scheduler_id="morning")
    made = api.put(URL, {"pattern": "H H * * *"}, 201)
    words = f"At {made['next_run_at'][11:16]}, every day"
    raw.hset(
        ops.ref(queue).key("repeat:morning"), "pattern", "H H * * *"
    )  # As the first version stored it.
    assert [one["description"] for one in (preview, made, api.get(URL))] == [words] * 3


def test_a_custom_strategy_is_named_and_offers_no_repair(api, queue, node):
    theirs = node.queue("jobs", repeatAfter=60_000)
    queue.promote_job(theirs.upsertJobScheduler("morning", {"pattern": "RRULE:FREQ=DAILY"})["id"])
    complete_next(queue)
    lost = api.get(URL)
    assert (lost["health"], "repair_scheduler" in lost["actions"]) == ("lost", False)
    assert "repeatStrategy" in lost["problem"]
