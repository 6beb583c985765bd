"""The `group` option, wherever REST and the console add a job."""

import pytest

from queuedeck.services.transfer.export import export_jobs
from tests.dashboard.helpers import submit
from tests.queuecore.ops.helpers import finish_all
from tests.support.groups import add_in_every_state

Q = "/queues/jobs"
JOB = {"name": "sync", "group": "acme"}


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/jobs", JOB, 201),
        ("POST", "/jobs", [JOB], 201),
        ("POST", "/jobs", {"name": "sync", "opts": {"group": {"id": "acme"}}}, 201),
        ("POST", "/flows", {"name": "parent", "children": [JOB]}, 201),
        ("POST", "/import", JOB, 201),
        ("PUT", "/schedulers/s", {"every_ms": 3_600_000, "opts": {"group": "acme"}}, 201),
    ],
)
def test_rest_adds_to_a_group(api, queue, method, path, body, status):
    api.expect(status, method, Q + path, body)
    assert [(group.name, group.backlog) for group in queue.get_groups()] == [("acme", 1)]


def test_the_form_adds_to_a_group(client, administrator, deck, queue):
    client.force_login(administrator)
    for group in ("acme", ""):
        assert submit(client, "add_job", "jobs", name="sync", group=group).status_code == 204
    assert [queue.get_job(job_id).group for job_id in "12"] == ["acme", None]


def test_copies_keep_their_group(api, queue, connection, caller):
    queue.add("sync", group="acme")
    api.post(f"{Q}/jobs/1/duplicate", status=201)
    api.post("/queues/copy/import", b"".join(export_jobs(caller, queue="jobs").chunks), 201)
    assert connection.queue("copy").get_group("acme").backlog == 2


def test_a_full_group_is_a_429(api, queue):
    queue.set_group_limits("acme", max_size=1)
    api.post(f"{Q}/jobs", JOB, 201)
    assert "The group 'acme'" in str(api.post(f"{Q}/jobs", JOB, 429))


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_import_keeps_the_order_of_an_ordered_group(api, queue, connection, caller, format):
    copy = connection.queue("copy")
    for each in (queue, copy):
        each.set_group_limits(ordered=True)
    expected = add_in_every_state(queue)
    content = b"".join(export_jobs(caller, format, queue="jobs").chunks)
    api.post("/queues/copy/import", content, 201)
    copy.promote_jobs()
    assert finish_all(copy) == expected
