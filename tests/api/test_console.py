"""Failures by cause, bulk operations, export, import, charts and the audit log."""

import csv
import io
import json

import pytest

from queuedeck.api.views import insight
from queuedeck.duties import Turn, samples
from queuedeck.services.actions import bulk
from tests.api.client import ids
from tests.queuecore.ops.helpers import fail_next, fill, finish_all, nonzero_counts
from tests.support import wait_until


@pytest.fixture
def failures(queue):
    fill(queue, 10)
    for number in range(10):
        fail_next(queue, f"SMTP refused user {number}" if number < 3 else "Disk is full")


def operate(api, **body):
    started = api.post("/operations", body, 202)
    wait_until(lambda: api.get(started["url"])["status"] != "running")
    return api.get(started["url"])


def test_one_cause_is_found_and_retried_alone(api, queue, failures):
    disk, smtp = api.everything("/failures", queue="jobs", limit=1)
    assert (disk["count"], smtp["count"], sum(smtp["names"].values())) == (7, 3, 3)
    assert api.get(smtp["sample_url"])["error"].startswith("SMTP")
    assert len(api.everything(smtp["jobs_url"])) == 3
    done = operate(api, action="retry", queue="jobs", state="failed", q=smtp["q"])
    assert (done["status"], done["changed"], done["skipped"]) == ("done", 3, 0)
    assert nonzero_counts(queue) == {"waiting": 3, "failed": 7}


def test_groups_are_held_back_until_their_counts_are_whole(api, queue, monkeypatch):
    monkeypatch.setattr(insight, "GROUPING_SECONDS", 0)
    fill(queue, 12)
    finish_all(queue, failing=True)
    first = api.get("/failures")
    assert (first["results"], first["progress"]["complete"]) == ([], False)
    assert [group["count"] for group in api.everything(first["next"])] == [12]


def test_ids_that_cannot_be_changed_are_skipped_with_a_reason(api, queue, failures):
    done = operate(api, action="delete", queue="jobs", state="failed", ids=["1", 2, "99"])
    assert (done["changed"], done["skipped"], sum(done["reasons"].values())) == (2, 1, 1)
    assert nonzero_counts(queue) == {"failed": 8}
    assert ids(api.everything("/operations")) == [done["id"]]


@pytest.mark.parametrize(
    ("body", "state"),
    [
        ({"action": "cancel"}, "cancelled"),
        ({"action": "promote"}, "waiting"),
        ({"action": "reschedule", "run_at": "2020-01-01T00:00:00Z"}, "waiting"),
        ({"action": "prioritize", "priority": 3}, "delayed"),
    ],
)
def test_each_bulk_action_takes_the_jobs_of_its_state(api, queue, body, state):
    fill(queue, 4, delay=3600)
    assert operate(api, queue="jobs", state="delayed", **body)["changed"] == 4
    assert nonzero_counts(queue) == {state: 4}


def test_every_queue_and_state_must_be_asked_for_by_name(api, queue, connection, failures):
    connection.queue("other").add("waits")
    assert operate(api, action="delete", all_queues=True, state="all")["changed"] == 11


def test_an_operation_is_stopped(api, queue, failures, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(bulk.runner, "start", lambda operation_id: None)
        started = api.post(
            "/operations", {"action": "retry", "queue": "jobs", "state": "failed"}, 202
        )
    assert started["status"] == "running"
    assert ids(api.get("/operations", running="true")["results"]) == [started["id"]]
    assert api.post(f"{started['url']}/stop")["status"] == "stopped"
    api.post(f"{started['url']}/stop", status=409)
    assert nonzero_counts(queue) == {"failed": 10}


def test_an_export_is_streamed_and_can_be_imported(api, connection, failures):
    response = api.send("GET", "/jobs/export?queue=jobs&q=error:smtp")
    assert response.streaming
    assert response["Content-Disposition"].startswith("attachment;")
    assert api.post("/queues/copy/import", response.getvalue(), 201)["count"] == 3
    assert sorted(job.data["n"] for job in connection.queue("copy").get_jobs(["waiting"])) == [
        0,
        1,
        2,
    ]
    table = api.send("GET", "/jobs/export?queue=jobs&format=csv").getvalue().decode("utf-8-sig")
    assert len(list(csv.DictReader(io.StringIO(table)))) == 10


def test_a_masked_export_is_refused_as_an_import_and_a_revealed_one_is_not(api):
    api.add(data={"password": "hunter22"})
    api.post("/queues/copy/import", api.send("GET", "/jobs/export").getvalue(), 400)
    revealed = api.send("POST", "/jobs/export/reveal", {"queue": "jobs"}).getvalue()
    assert json.loads(revealed)["data"] == {"password": "hunter22"}
    api.post("/queues/copy/import", revealed, 201)


def test_a_chart_has_gaps_where_nothing_was_sampled(api, queue):
    fill(queue, 4)
    assert {point["backlog"] for point in api.get("/charts", queue="jobs")["points"]} == {None}
    samples.DUTY.run(Turn())
    chart = api.get("/charts", queue="jobs", period="day")
    assert (chart["backlog"], chart["step_ms"], len(chart["points"])) == (4, 900_000, 96)


def test_the_audit_log_is_filtered_and_paged(api, api_for, operator):
    job = api.add()
    api_for(operator).post("/queues/jobs/pause", {"reason": "Database upgrade"})
    api_for(operator).delete(job["url"], 403)
    api.command("resume")
    rows = api.everything("/audit", limit=1)
    assert [(row["actor"], row["action"], row["interface"], row["outcome"]) for row in rows] == [
        ("boss", "resume_queue", "command", "done"),
        ("ops", "delete_job", "api", "denied"),
        ("ops", "pause_queue", "api", "done"),
        ("boss", "add_job", "api", "done"),
    ]
    [pause] = api.get("/audit", actor="ops", action="pause_queue", queue="jobs")["results"]
    assert pause["reason"] == "Database upgrade"


def test_commands_answer_in_bullmqs_shapes(api, queue):
    job = api.command("add", jobName="later", payload={"n": 1}, jobopts={"delay": 10_000})
    assert (job["name"], job["data"], job["attemptsMade"]) == ("later", {"n": 1}, 0)
    assert api.command("getJobCounts", types=["delayed"]) == {"delayed": 1}
    assert api.command("promoteJob", jobId=job["id"], reason="Urgent")["id"] == job["id"]
    assert api.get("/audit")["results"][0]["reason"] == "Urgent"
    assert api.command("promoteJob", 409, jobId=job["id"])["code"] == "wrong_state"
    assert api.command("getJob", jobId="99") is None
    assert api.command("pause") is True
    assert queue.is_paused()
