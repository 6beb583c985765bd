import random
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from queuecore import Queue, ops
from queuecore.errors import WaitTimeout
from queuedeck.services.queries import events
from tests.api.client import ids
from tests.queuecore.ops.helpers import claim, complete_next, fail_next, fill, nonzero_counts


def test_jobs_are_listed_by_queue_and_state(api, queue, connection):
    fill(queue, 3)
    failed = fail_next(queue, "boom")
    connection.queue("other").add("elsewhere")
    assert len(api.get("/jobs")["results"]) == 4
    assert len(api.get("/queues/jobs/jobs", state="waiting")["results"]) == 2
    page = api.get("/jobs", queue="jobs", state="failed", q="", limit=10)
    [row] = page["results"]
    assert page["next"] is None
    assert (row["id"], row["queue"], row["state"]) == (failed.id, "jobs", "failed")
    assert (row["error"], row["preview"]) == ("boom", '{"n":0}')
    assert datetime.fromisoformat(row["finished_at"]).utcoffset() == timedelta()
    detail = api.get(row["url"])
    assert detail["data"] == {"n": 0}
    assert detail["failures"][0]["trace"] == "trace of boom"


def test_retry_cancel_promote_prioritize_and_delete(api, queue):
    url = api.add()["url"]
    fail_next(queue)
    assert api.post(f"{url}/retry")["state"] == "waiting"
    assert api.post(f"{url}/prioritize", {"priority": 5})["state"] == "prioritized"
    assert api.post(f"{url}/reschedule", {"delay_ms": 60_000})["state"] == "delayed"
    assert api.post(f"{url}/promote")["state"] == "prioritized"
    cancelled = api.post(f"{url}/cancel", {"reason": "Asked by the customer"})
    assert cancelled["state"] == "cancelled"
    assert claim(queue) == []
    assert api.get(url)["history"][0]["reason"] == "Asked by the customer"
    api.delete(url)
    assert api.get(url, 404)["code"] == "not_found"
    assert nonzero_counts(queue) == {}


def test_a_delayed_job_moves_to_nine_tomorrow_in_a_zone(api):
    job = api.add(delay_ms=3_600_000)
    created, due = (datetime.fromisoformat(job[name]) for name in ("created_at", "run_at"))
    assert due - created == timedelta(hours=1)
    tomorrow = datetime.now(ZoneInfo("Asia/Kolkata")) + timedelta(days=1)
    nine = tomorrow.replace(hour=9, minute=0, second=0, microsecond=0)
    moved = api.post(f"{job['url']}/reschedule", {"run_at": nine.isoformat()})
    shown = [moved, api.get(job["url"]), *api.get("/jobs", state="delayed")["results"]]
    assert [datetime.fromisoformat(row["run_at"]) for row in shown] == [nine] * 3


def test_a_past_time_is_ready_now(api):
    assert api.add(run_at=datetime(2020, 1, 1, tzinfo=UTC).isoformat())["state"] == "waiting"


def test_a_duplicate_is_a_new_job_with_the_same_data(api):
    job = api.add(data={"user": 7}, attempts=4)
    response = api.send("POST", f"{job['url']}/duplicate")
    copy = response.json()
    assert (response.status_code, response["Location"]) == (201, copy["url"])
    assert (copy["data"], copy["attempts"]) == ({"user": 7}, 4)
    assert copy["id"] != job["id"]


def test_logs_are_paged_and_can_be_read_from_the_end(api, queue):
    job = api.add()
    lines = [f"line {number}" for number in range(5)]
    queue.add_job_log(job["id"], lines)
    assert api.everything(f"{job['url']}/logs", limit=2) == lines
    assert api.everything(f"{job['url']}/logs", start=-3, limit=2) == lines[-3:]
    assert api.everything(f"{job['url']}/logs", start=-30, limit=2) == lines


def test_a_search_says_how_far_it_has_come(api, queue):
    fill(queue, 30)
    page = api.get("/jobs", q="data.n:>19", limit=4)
    assert len(page["results"]) == 4
    assert page["progress"]["complete"] is False
    assert page["progress"]["total"] == 30
    names = [row["name"] for row in api.everything("/jobs", q="data.n:>19", limit=4)]
    assert names == [str(number) for number in range(20, 30)]
    counted = api.get("/jobs/count", q="data.n:>19", queue="jobs")
    assert (counted["count"], counted["next"], counted["progress"]["percent"]) == (10, None, 100)


@pytest.mark.parametrize("options", [{}, {"priority": 3}, {"delay": 3600}], ids=str)
def test_a_job_that_keeps_its_place_is_listed_once_while_others_come_and_go(api, queue, options):
    chance = random.Random(7)
    lasting = {job.id for job in fill(queue, 120, **options)}
    seen, url = [], "/jobs?queue=jobs&limit=9"
    while url:
        page = api.get(url)
        seen += ids(page["results"])
        url = page["next"]
        # The row that the cursor points at goes too, but never the whole page.
        leaving = {*chance.sample(sorted(lasting), 3), seen[-1]} - set(ids(page["results"][:1]))
        queue.change_jobs("delete", sorted(leaving))
        lasting -= leaving
        queue.add("new", **options)
        queue.add("new", lifo=True, **options)
    assert len(lasting) > 40
    assert lasting <= set(seen)
    assert len(seen) == len(set(seen))


def test_a_wait_that_runs_out_is_202(api):
    outcome = api.get(f"{api.add()['url']}/result", 202, timeout_ms=20)
    assert (outcome["finished"], outcome["state"]) == (False, "waiting")


@pytest.mark.parametrize("removed", [False, True])
def test_a_wait_ends_with_the_masked_result(api, queue, monkeypatch, removed):
    job = api.add(data={"password": "hunter22"}, remove_on_complete=removed)
    worker = threading.Timer(0.05, complete_next, [queue, {"big": 2**70, "echo": "hunter22"}])
    wait = Queue.wait_for_result
    # The job must finish only once the request has begun to wait.
    monkeypatch.setattr(Queue, "wait_for_result", lambda *given: worker.start() or wait(*given))
    outcome = api.get(f"{job['url']}/result", timeout_ms=30_000)
    worker.join()
    assert (outcome["state"], outcome["result"]) == (
        "completed",
        {"big": 2**70, "echo": "[masked]"},
    )


def test_a_failed_job_answers_with_its_error_at_once(api, queue):
    job = api.add()
    fail_next(queue, "no route")
    outcome = api.get(f"{job['url']}/result", timeout_ms=30_000)
    assert (outcome["state"], outcome["error"], outcome["result"]) == ("failed", "no route", None)


def test_waits_are_bounded_in_length_and_in_number(api, monkeypatch):
    url = f"{api.add()['url']}/result"
    assert "30,000" in api.get(url, 413, timeout_ms=30_001)["detail"]
    waits = []

    def ask_again_while_waiting(*given):
        waits.append(given)
        api.get(url, 202, timeout_ms=30_000)
        raise WaitTimeout("Not yet.")

    monkeypatch.setattr(Queue, "wait_for_result", ask_again_while_waiting)
    api.get(url, 202, timeout_ms=30_000)
    assert len(waits) == events.MAX_WAITERS


def test_a_log_that_cannot_be_read_does_not_pass_for_empty(api, raw, queue):
    job = api.add()
    raw.set(ops.ref(queue).key(f"{job['id']}:logs"), "not a list")
    assert api.get(f"{job['url']}/logs", 409)["code"] == "redis_refused"


def test_a_slash_in_an_id_that_was_percent_encoded_gets_the_remedy(api):
    api.add(job_id="order/7")
    assert "~2F" in api.get("/queues/jobs/jobs/order%2F7", 404)["detail"]
