"""Exporting the rows that were ticked, in every interface."""

import json

import pytest

from queuedeck.templatetags.queuedeck_links import link
from tests.queuedeck.admin.test_admin import act


@pytest.fixture(autouse=True)
def jobs(deck, connection):
    for name in ("jobs", "other"):
        for _ in range(3):
            connection.queue(name).add("job", {"password": "hunter2"})


def exported(response):
    assert response.status_code == 200
    content = response.getvalue().decode()
    assert "hunter2" not in content
    return [(row["queue"], row["id"]) for row in map(json.loads, content.splitlines())]


def test_a_viewer_exports_rows_of_several_queues(viewer, session_client, token_client):
    web, api = session_client(viewer), token_client(viewer)
    pairs = [("jobs", "3"), ("other", "1")]
    assert exported(web.post(link("export"), {"ids": ["jobs/3", "other/1", "jobs/9"]})) == pairs
    assert exported(act(web, "job", "export_jsonl", *pairs)) == pairs
    assert exported(api.post("/api/v1/jobs/export", {"jobs": pairs}, "application/json")) == pairs
    both = api.get("/api/v1/jobs/export?queue=jobs&ids=1,3")
    assert exported(both) == [("jobs", "1"), ("jobs", "3")]


def test_no_tick_is_not_every_job_and_a_hidden_queue_stays_hidden(make_user, session_client):
    web = session_client(make_user("viewer", queues=["jobs"]))
    assert web.post(link("export")).status_code == 400
    assert web.post(link("export"), {"ids": ["jobs/1", "other/1"]}).status_code == 404
