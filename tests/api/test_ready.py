"""`ready` is waiting and prioritized together, wherever a state is taken."""

import pytest

from queuecore import ops
from queuecore.ops.manage.cleaning import count_cleanable
from queuedeck.models.operations import Operation
from tests.api.client import ids
from tests.queuecore.ops.helpers import fill, nonzero_counts
from tests.queuedeck.services.queries.helpers import bulk

READY = ["4", "5", "1", "2", "3"]  # In serving order.


@pytest.fixture(autouse=True)
def jobs(queue):
    fill(queue, 3, priority=5)
    fill(queue, 2)
    queue.add("later", delay=3600)


@pytest.mark.parametrize("limit", [1, 2, 3, 9])
def test_python_pages_through_both_states(queue, limit):
    pages = [queue.list_jobs("ready", None, limit)]
    while pages[-1].next:
        pages.append(queue.list_jobs("ready", pages[-1].next, limit))
    assert [job.id for page in pages for job in page.items] == READY
    assert [job.id for job in queue.get_jobs("ready", ascending=True)] == READY


def test_rest_and_commands_list_search_and_count_them(api):
    assert ids(api.everything("/jobs", queue="jobs", state="ready", limit=2)) == READY
    assert sorted(ids(api.everything("/jobs", state="ready", q="-later"))) == sorted(READY)
    assert api.command("getJobCounts", types=["ready"]) == {"ready": 5}
    assert len(api.command("getJobs", types=["ready"])) == 5


@pytest.mark.parametrize("chosen", [{}, {"ids": [*READY, "6"]}])
@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_a_bulk_action_takes_only_them(caller, queue, action, chosen):
    assert bulk(caller, action, state="ready", **chosen).changed == 5
    assert queue.get_job("6").state == "delayed"


def test_a_retry_of_ready_jobs_is_refused(api):
    refused = api.post("/operations", {"action": "retry", "queue": "jobs", "state": "ready"}, 400)
    assert "Cannot retry jobs that are ready" in str(refused)
    assert not Operation.objects.exists()


def test_clean_counts_its_limit_over_both_states(api, queue):
    assert ops.run(queue, count_cleanable, "ready") == 5
    api.post("/queues/jobs/clean", {"state": "ready", "limit": 3})
    assert nonzero_counts(queue) == {"prioritized": 2, "delayed": 1}


def test_the_admin_lists_them(client, administrator, deck):
    client.force_login(administrator)
    page = client.get("/admin/queuedeck/job/?state=ready")
    assert len(page.context["cl"].result_list) == 5
    assert b"Ready (5)" in page.content
