from uuid import UUID

import pytest

from queuecore import ops
from queuecore.ops.inspect.status import exists
from tests.api.client import ids
from tests.queuecore.ops.helpers import complete_next, fail_next, finish_all, nonzero_counts

JOBS = "/queues/jobs/jobs"


def test_adding_one_job_creates_its_queue(api, queue):
    options = {"attempts": 3, "backoff_ms": 500, "timeout_ms": 9000, "priority": 5}
    response = api.send("POST", JOBS, {"name": "welcome", "job_id": "w-7", **options})
    job = response.json()
    assert (response.status_code, response["Location"]) == (201, job["url"])
    assert job["url"] == "http://testserver/api/v1/queues/jobs/jobs/w-7"
    assert (job["state"], job["timeout_ms"], job["data"]) == ("prioritized", 9000, {})
    assert queue.get_job("w-7").opts["backoff"] == {"type": "fixed", "delay": 500}
    assert [row["name"] for row in api.get("/queues")["results"]] == ["jobs"]


def test_a_list_is_added_in_order(api, queue):
    added = api.post(JOBS, [{"name": "a"}, {"name": "b"}, {"name": "c", "lifo": True}], 201)
    assert [row["name"] for row in added["results"]] == ["a", "b", "c"]
    assert finish_all(queue) == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"remove_on_complete": True}, {"removeOnComplete": True}),
        ({"remove_on_fail": 5}, {"removeOnFail": 5}),
        ({"remove_on_fail": {"age_ms": 60_000}}, {"removeOnFail": {"age": 60}}),
        ({"result_ttl_ms": 900, "keep_logs": 2}, {"resultTtl": 900, "kl": 2}),
        ({"deduplication": "d"}, {"de": {"id": "d"}}),
        (
            {"deduplication": {"id": "d", "ttl_ms": 50, "extend": True}},
            {"de": {"id": "d", "ttl": 50, "extend": True}},
        ),
        (
            {"backoff_ms": 9, "backoff_type": "exponential", "backoff_jitter": 0.5},
            {"backoff": {"type": "exponential", "delay": 9, "jitter": 0.5}},
        ),
        ({"size_limit": 99, "opts": {"own": [1]}}, {"sizeLimit": 99, "own": [1]}),
    ],
)
def test_options_are_stored_as_bullmq_spells_them(api, queue, options, stored):
    opts = queue.get_job(api.add(**options)["id"]).opts
    assert {name: opts[name] for name in stored} == stored


def test_a_deduplicated_job_answers_with_the_one_that_stays(api, queue):
    assert api.add(deduplication="d")["id"] == api.add(deduplication="d")["id"]
    assert nonzero_counts(queue) == {"waiting": 1}


@pytest.mark.parametrize("body", [{"name": "a"}, [{"name": "a"}, {"name": "b"}]])
def test_a_repeat_with_the_same_idempotency_key_adds_nothing(api, queue, body):
    def add(key):
        answer = api.post(JOBS, body, 201, headers={"Idempotency-Key": key})
        return ids(answer.get("results", [answer]))

    first = add("order-7")
    assert add("order-7") == first
    assert len(finish_all(queue)) == len(first)
    assert add("order-7") == first
    assert finish_all(queue) == []
    assert set(add("order-8")).isdisjoint(first)


def test_an_idempotency_key_belongs_to_one_request_of_one_user(api, api_for, make_user, queue):
    key = {"Idempotency-Key": "k"}
    mine = api.post(JOBS, {"name": "a"}, 201, headers=key)
    api.post(JOBS, {"name": "other"}, 409, headers=key)
    theirs = api_for(make_user("admin")).post(JOBS, {"name": "a"}, 201, headers=key)
    assert mine["id"] != theirs["id"]
    assert nonzero_counts(queue) == {"waiting": 2}


def test_a_key_that_cannot_be_honoured_is_refused(api, queue):
    refusal = api.post("/queues/jobs/flows", {"name": "a"}, 400, headers={"Idempotency-Key": "k"})
    assert "Idempotency-Key" in refusal["detail"]
    assert not ops.run(queue, exists)


def test_a_flow_waits_for_children_in_other_queues(api, queue, connection):
    children = [
        {"name": "fetch", "queue": "parts", "keep_logs": 1},
        {"name": "extra", "queue": "parts", "on_failure": "ignore"},
    ]
    tree = api.post("/queues/jobs/flows", {"name": "report", "children": children}, 201)
    root, child = tree["job"], tree["children"][0]["job"]
    assert (root["state"], child["queue"]) == ("waiting-children", "parts")
    assert api.get(child["url"])["parent"]["url"] == root["url"]
    complete_next(connection.queue("parts"))
    fail_next(connection.queue("parts"))
    seen = api.get(f"{child['url']}/flow")
    assert seen["job"]["state"] == "waiting"
    assert {node["job"]["state"] for node in seen["children"]} == {"completed", "failed"}


def test_a_job_in_no_flow_is_a_tree_of_one(api):
    job = api.add()
    tree = api.get(f"{job['url']}/flow")
    assert (tree["job"]["id"], tree["children"]) == (job["id"], [])


def test_drafts_have_their_defaults(api):
    rows = api.post("/queues/jobs/drafts", {"count": 2, "data": {"to": "a"}}, 201)["results"]
    assert len({UUID(row["id"]) for row in rows}) == 2
    job = api.get(rows[0]["url"])
    assert (job["priority"], job["timeout_ms"], job["attempts"]) == (40, 300_000, 4)
    assert (job["opts"]["backoff"]["delay"], job["data"]) == (600_000, {"to": "a"})


def test_drafts_take_their_options(api):
    options = {"priority": "high", "timeout_ms": 1500, "retry_delay_ms": 250, "retry_max": 0}
    job = api.get(api.post("/queues/jobs/drafts", options, 201)["results"][0]["url"])
    assert (job["priority"], job["timeout_ms"], job["attempts"]) == (20, 1500, 1)
    assert job["opts"]["backoff"]["delay"] == 250
    assert api.add()["priority"] == 40  # The first named priority set the queue's default.
