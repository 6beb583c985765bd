"""Cancel, edit and import, as an operator does them, on queues that real BullMQ workers serve."""

import pytest

from queuedeck.services.actions import perform
from queuedeck.services.transfer.export import export_jobs
from tests.bullmq.moves import HOUR
from tests.bullmq.versions import ALL
from tests.support import wait_until

DATA = {"text": 'ü "😀"\n', "empty": [], "none": None}
pytestmark = pytest.mark.parametrize("package", ALL)


@pytest.fixture
def theirs(peer, package):
    return peer(package).queue("jobs")


def wait_for_completed(queue, count):
    wait_until(lambda: queue.counts()["completed"] == count)


def test_cancelled_jobs_do_not_run_until_they_are_retried(theirs, queue, caller):
    options = [{}, {}, {"priority": 1}, {"delay": HOUR}]
    running, *cancelled = [theirs.add("x", {}, one)["id"] for one in options]
    worker = theirs.worker("hold")
    wait_until(worker.ran)
    for job_id in (*cancelled, running):
        perform(caller, "cancel_job", "jobs", job_id)
    theirs.retryJobs({"state": "failed"})
    last = theirs.add("last", {}, {"priority": 2})["id"]
    worker.release()
    wait_for_completed(queue, 1)
    assert worker.ran() == [running, last] and queue.counts()["cancelled"] == 4

    for job_id in (running, *cancelled):
        perform(caller, "retry_job", "jobs", job_id)
    wait_for_completed(queue, 5)


def test_their_worker_gets_edited_data(theirs, queue, caller):
    ids = [theirs.add("x", {"old": 1}, one)["id"] for one in ({}, {"priority": 1}, {"delay": HOUR})]
    for job_id in ids:
        perform(caller, "edit_job", "jobs", job_id, {"data": DATA})
    queue.promote_jobs()
    worker = theirs.worker("echo")
    wait_for_completed(queue, 3)
    assert [run["data"] for run in worker.runs()] == [DATA] * 3


def test_their_worker_runs_an_import_as_it_would_the_original(peer, package, theirs, caller):
    for number, options in enumerate([{"priority": 2}, {}, {"priority": 1, "attempts": 3}, {}]):
        theirs.add(f"job {number}", DATA | {"number": number}, options)
    content = b"".join(export_jobs(caller, queue="jobs").chunks)
    perform(caller, "import_jobs", "copy", arguments={"content": content})

    def served(queue):
        worker = queue.worker("echo")
        wait_until(lambda: len(worker.runs()) == 4)
        return [(run["name"], run["data"]) for run in worker.runs()]

    assert served(peer(package).queue("copy")) == served(theirs)
