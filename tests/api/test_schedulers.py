from datetime import datetime
from zoneinfo import ZoneInfo

from tests.api.client import ids
from tests.core.helpers import complete_next, nonzero_counts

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
    raw.delete(queue.key(pending), queue.key("delayed"))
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
