"""A workflow through the command line, REST and the admin."""

import pytest

from queuecore import Worker
from queuedeck.models import AuditEntry
from tests.queuedeck.admin.test_admin import ROOT, act, answer


@pytest.fixture
def work(redis_url, prefix):
    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", lambda job: [job.step("reserve", int), job.wait_for("approved")])
    return lambda: worker.run(burst=True)


@pytest.fixture
def job(queue, work):
    job = queue.add("order")
    work()
    return job


def test_the_command_line(cli, queue, work, job):
    assert [(one["name"], one["count"]) for one in cli("waits --json").json["results"]] == [
        ("approved", 1)
    ]
    cli(f"signal-job jobs {job.id} --name approved --data 7")
    work()
    assert queue.get_job(job.id).result == [0, 7]
    cli(f"retry-from-step jobs {job.id} --step approved --yes")
    assert [step.name for step in queue.get_job(job.id).steps] == ["reserve"]


def test_rest(token_client, operator, viewer, work, job):
    path, client = f"/api/v1/queues/jobs/jobs/{job.id}", token_client(operator)
    waiting = client.get(path).json()
    wait = {"kind": "signal", "step": "approved", "signals": ["approved"], "until": None}
    assert (waiting["waiting_for"], waiting["run_at"]) == (wait, None)
    signal = f"{path}/signal", {"name": "approved", "data": 2**64}, "application/json"
    assert token_client(viewer).post(*signal).status_code == 403
    assert client.post(*signal).status_code == 200
    work()
    assert [step["result"] for step in client.get(path).json()["steps"]] == [0, 2**64]
    assert client.post(*signal).status_code == 409


def test_the_admin(session_client, operator, queue, work, job):
    client, place = session_client(operator), ("jobs", job.id)
    page = client.get(f"{ROOT}job/", {"q": "waits:approved"})
    assert "Waits for the signal “approved”" in page.content.decode()
    answer(client, act(client, "job", "signal_job", place, from_page=1))
    work()
    asked = act(client, "job", "retry_from_step", place, from_page=1)
    assert "from where it stopped? No completed step runs again" in asked.content.decode()
    answer(client, answer(client, asked, step="approved"))  # It asks again, about that step.
    assert [step.name for step in queue.get_job(job.id).steps] == ["reserve"]
    done = AuditEntry.objects.filter(outcome="done").values_list("action", flat=True)
    assert {"signal_job", "retry_from_step"} <= set(done)
