"""Bad input gets a message that names the cause, never a 500, and changes nothing."""

import pytest

from queuecore import ops
from queuecore.ops.inspect.status import exists
from tests.api.client import stored
from tests.queuecore.ops.helpers import complete_next, fill

JOBS = "/queues/jobs/jobs"
SCHEDULER = "/queues/jobs/schedulers/s"
DONE, WAITING = f"{JOBS}/1", f"{JOBS}/2"
CASES = [
    ("GET", "/queues/nope", None, 404, "'nope'"),
    ("POST", "/queues/nope/pause", None, 404, "'nope'"),
    ("GET", "/jobs?queue=nope", None, 404, "'nope'"),
    ("GET", f"{JOBS}/99", None, 404, "'99'"),
    ("POST", f"{JOBS}/99/retry", None, 404, "'99'"),
    ("DELETE", f"{JOBS}/meta", None, 400, "'meta'"),
    ("GET", SCHEDULER, None, 404, "'s'"),
    ("POST", "/workers/w/stop", None, 404, "'w'"),
    ("GET", "/operations/x", None, 404, "'x'"),
    ("POST", f"{WAITING}/retry", None, 409, "waiting"),
    ("POST", f"{WAITING}/promote", None, 409, "waiting"),
    ("POST", f"{DONE}/cancel", None, 409, "completed"),
    ("POST", f"{WAITING}/reschedule", None, 400, "run_at or delay_ms"),
    ("POST", f"{WAITING}/reschedule", {"run_at": "tomorrow"}, 400, "run_at"),
    ("POST", f"{WAITING}/reschedule", {"run_at": "2030-01-01T09:00:00"}, 400, "offset"),
    ("POST", f"{WAITING}/reschedule", {"run_at": "2030-02-30T09:00:00Z"}, 400, "run_at"),
    ("POST", f"{WAITING}/reschedule", {"delay_ms": -1}, 400, "delay_ms"),
    ("PATCH", WAITING, {}, 400, "data is required"),
    ("PATCH", WAITING, '{"data": {"a": 1,}}', 400, "JSON"),
    ("PATCH", WAITING, '{"data": NaN}', 400, "NaN"),
    ("PATCH", WAITING, b'{"data": "\xff"}', 400, "UTF-8"),
    ("PATCH", WAITING, [1], 400, "object"),
    ("PUT", SCHEDULER, {"pattern": "61 * * * *"}, 400, "61"),
    ("PUT", SCHEDULER, {"pattern": "0 9 * * *", "tz": "Mars/Base"}, 400, "Mars/Base"),
    ("PUT", SCHEDULER, {}, 400, "pattern"),
    ("GET", "/schedulers/preview?pattern=often", None, 400, "often"),
    ("POST", JOBS, None, 400, "name is required"),
    ("POST", JOBS, {"name": "a", "delay": 5}, 400, "delay_ms"),
    ("POST", JOBS, {"name": "a", "job_id": "2"}, 400, "integer"),
    ("POST", JOBS, {"name": "a", "job_id": "completed"}, 400, "'completed'"),
    ("POST", JOBS, {"name": "a", "band": "gold"}, 400, "gold"),
    ("POST", JOBS, {"name": "a", "backoff_jitter": 0.5}, 400, "backoff_ms"),
    ("POST", JOBS, {"name": "a", "opts": {"repeat": {}}}, 400, "upsertJobScheduler"),
    ("POST", JOBS, [{"name": "a"}, {"name": "b", "priority": "soon"}], 400, "Item 1"),
    ("POST", JOBS, [{"name": "a"}, {"name": "b", "keep_logs": -1}], 400, "Item 1"),
    ("POST", JOBS, [{"name": "a"}, 7], 400, "Item 1"),
    ("POST", "/queues/jobs/flows", {"name": "a", "children": [{}]}, 400, "name"),
    ("POST", "/queues/jobs/drafts", {"count": 0}, 400, "count"),
    ("POST", "/queues/jobs/import", '{"name":"a"}\n{"name":', 400, "Line 2"),
    ("POST", "/queues/jobs/clean", {"state": "completed", "grace_ms": ""}, 400, "grace_ms"),
    ("POST", JOBS, [{"name": "a"}, {"name": "b", "run_at": ""}], 400, "Item 1: run_at"),
    ("POST", "/queues/jobs/clean", None, 400, "state"),
    ("POST", "/queues/jobs/clean", {"state": "completed", "grace": 9000}, 400, "'grace'"),
    ("POST", "/queues/jobs/clean?grace_ms=9000", {"state": "completed"}, 400, "'grace_ms'"),
    ("POST", "/operations", {"action": "delete", "state": "waiting"}, 400, "queue is required"),
    ("POST", "/operations", {"action": "delete", "queue": "jobs"}, 400, "state is required"),
    ("POST", "/operations", {"action": "delete", "queue": "jobs", "ids": []}, 400, "No job"),
    ("POST", "/operations", {"action": "burn", "queue": "jobs"}, 400, "action"),
    ("POST", "/commands", {"cmd": "pause"}, 400, "queue is required"),
    ("POST", "/commands", {"cmd": "puase", "queue": "jobs"}, 400, "pause"),
    ("POST", "/commands", {"cmd": "removeRepeatable", "queue": "jobs"}, 400, "removeJobScheduler"),
    ("GET", "/jobs?state=lost", None, 400, "state"),
    ("GET", "/jobs?status=failed", None, 400, "'status'"),
    ("GET", "/jobs?state=failed&state=waiting", None, 400, "more than once"),
    ("GET", "/jobs?limit=many", None, 400, "limit"),
    ("GET", "/jobs?cursor=zzz", None, 400, "cursor"),
    ("GET", "/jobs?q=attempts:many", None, 400, "attempts"),
    ("GET", "/audit?after=yesterday", None, 400, "after"),
    ("GET", "/queues/jobs/events?after=soon", None, 400, "soon"),
    ("GET", "/nothing", None, 404, "/docs"),
    ("POST", "/queues/jobs/pause/", None, 404, "trailing slash"),
    ("GET", "/queues/jobs/pause", None, 405, "POST"),
]


def test_each_is_explained_and_changes_nothing(api, queue, raw, prefix, subtests):
    fill(queue, 2)
    complete_next(queue)
    before = stored(raw, prefix)
    for method, url, body, status, cause in CASES:
        with subtests.test(f"{method} {url} {body}"):
            error = api.expect(status, method, url, body)
            assert error.keys() == {"code", "detail"}
            assert cause in error["detail"]
            assert stored(raw, prefix) == before


def test_a_form_is_not_taken_for_json(api, queue):
    response = api.client.post(f"/api/v1{JOBS}", {"name": "a", "data": "{}"})
    assert (response.status_code, ops.run(queue, exists)) == (400, False)


def test_json_is_read_under_the_type_that_curl_gives_it(api):
    api.post(JOBS, {"name": "a"}, 201, content_type="application/x-www-form-urlencoded")


def test_a_body_in_chunks_is_not_taken_for_none(api, queue):
    fill(queue, 1)
    response = api.client.generic(
        "POST", "/api/v1/queues/jobs/drain", HTTP_TRANSFER_ENCODING="chunked"
    )
    assert (response.status_code, queue.counts()["waiting"]) == (411, 1)


@pytest.mark.parametrize("method", ["PUT", "OPTIONS", "TRACE"])
def test_a_wrong_method_names_the_right_ones(api, method):
    response = api.send(method, "/queues")
    assert (response.status_code, response["Allow"]) == (405, "GET, HEAD")
    assert api.client.head("/api/v1/queues").status_code == 200


def test_a_fault_of_the_server_is_json_and_gives_nothing_away(api, deck, caplog):
    deck(AUTHORIZE=lambda *_: 1 / 0)
    api.client.raise_request_exception = False
    response = api.client.get("/api/v1/queues")
    assert (response.status_code, response.json()["code"]) == (500, "server_error")
    assert "division" not in response.text
    assert "ZeroDivisionError" in caplog.text
