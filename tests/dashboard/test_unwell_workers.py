"""A worker that cannot work says so wherever its state or its queue's is shown."""

import pytest
from django.utils.html import strip_tags

from queuecore import Worker
from queuedeck.auth.access import Caller
from queuedeck.services.queries.queues import get_queue_view
from tests.queuecore.worker.conftest import start  # noqa: F401
from tests.queuecore.worker.helpers import workers_of
from tests.support import wait_until

PROBLEM = "The <b>disk</b> is full."


@pytest.fixture
def make_worker(redis_url, prefix, start):  # noqa: F811
    def make(problem=None):
        worker = Worker(redis_url, prefix=prefix)
        worker.register("jobs", lambda job: None)
        if problem:
            worker.report_problem(problem)
        start(worker)
        return worker

    return make


def test_it_shows_on_pages_in_the_admin_and_over_rest(deck, admin_client, queue, make_worker):
    queue.add("job")
    worker = make_worker(PROBLEM)
    wait_until(lambda: workers_of(queue))
    pages = ["workers", f"workers/{worker.id}", "queues/jobs"]
    for path in [f"/{page}" for page in pages]:
        assert "The &lt;b&gt;disk&lt;/b&gt; is full." in admin_client.get(path).text, path
    button = admin_client.get("/queues/jobs").text.rpartition('/workers?queue=jobs">')[2]
    assert strip_tags(button.partition("</a>")[0]) == "Workers 1 1 unwell"
    assert "unwell" in admin_client.get("/admin/queuedeck/worker/").text
    shown = admin_client.get(f"/api/v1/workers/{worker.id}").json()
    assert (shown["state"], shown["problem"]) == ("unwell", PROBLEM)
    assert "stop_worker" in shown["actions"]
    (blocker,) = admin_client.get("/api/v1/queues/jobs").json()["blockers"]
    assert (blocker["code"], blocker["message"].endswith(PROBLEM)) == ("workers_unwell", True)


def test_a_queue_with_another_worker_is_not_blocked(deck, queue, make_worker):
    make_worker(PROBLEM)
    make_worker()
    wait_until(lambda: len(workers_of(queue)) == 2)
    assert get_queue_view(Caller.system("cli"), "jobs").blockers == ()
