import pytest

from tests.queuecore.ops.helpers import fill, nonzero_counts

QUEUE = "/queues/jobs"
ADDS = {
    "one": (f"{QUEUE}/jobs", {"name": "a"}),
    "list": (f"{QUEUE}/jobs", [{"name": "a"}, {"name": "b"}]),
    "flow": (f"{QUEUE}/flows", {"name": "a", "children": [{"name": "b"}]}),
    "draft": (f"{QUEUE}/drafts", {"data": {}}),
    "duplicate": (f"{QUEUE}/jobs/1/duplicate", {}),
    "command": ("/commands", {"cmd": "add", "queue": "jobs", "jobData": {}}),
}


@pytest.mark.parametrize("add", ADDS)
def test_a_full_queue_answers_429(api, queue, add):
    fill(queue, 2)
    queue.set_max_size(2)
    route, body = ADDS[add]
    response = api.send("POST", route, body)
    assert (response.status_code, response["Retry-After"]) == (429, "1")
    assert response.json() == {
        "code": "queue_full",
        "detail": "The queue jobs is full: its maximum size is 2, and it holds 2.",
        "queue": "jobs",
        "group": None,
        "max_size": 2,
        "stored": 0,
    }
    assert nonzero_counts(queue) == {"waiting": 2}


def test_an_import_that_does_not_fit_adds_nothing(api, queue):
    queue.set_max_size(1)
    lines = b'{"name": "a"}\n{"name": "b"}\n'
    response = api.client.post(f"/api/v1{QUEUE}/import", lines, "application/x-ndjson")
    assert (response.status_code, nonzero_counts(queue)) == (429, {})


def test_a_full_queue_says_so_until_the_limit_is_removed(api, queue):
    fill(queue, 2)
    full = api.send("PUT", f"{QUEUE}/max-size", {"max_size": 2}).json()
    assert (full["max_size"], full["blockers"][-1]["code"]) == (2, "full")
    assert api.send("DELETE", f"{QUEUE}/max-size").status_code == 204
    free = api.get(QUEUE)
    assert (free["max_size"], [one["code"] for one in free["blockers"]]) == (None, ["no_workers"])
