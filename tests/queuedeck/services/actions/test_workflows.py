"""Steps, signals and flows as operators see and change them."""

import json

import pytest

from queuecore import InvalidInput, Worker
from queuecore.ops.workflows import counting
from queuecore.transport.pool import ConnectionPool
from queuedeck.models import AuditEntry
from queuedeck.services.actions import ask_first, perform
from queuedeck.services.queries import waits
from queuedeck.services.queries.flows import flow_tree
from queuedeck.services.queries.job_detail import get_job
from queuedeck.services.queries.jobs import list_jobs
from queuedeck.services.queries.waits import list_waits
from tests.queuecore.ops.helpers import complete_next, fail_next

pytestmark = pytest.mark.django_db
KEY, CODE = "k-90210-top", "c-31337-low"


@pytest.fixture
def work(redis_url, prefix):
    def ship(key):
        raise OSError(f"The van refused {key}.")

    def order(job):
        key = job.step("api_key", str, KEY)
        job.step("charge", dict, id="ch_1", password=CODE)
        job.wait_for(job.data, timeout=3600)
        job.step("ship", ship, key)

    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", order, name="order")
    worker.register("jobs", lambda job: job.wait("nap", 3600), name="sleeper")
    worker.register("jobs", lambda job: job.wait_for_children("render", job.data), name="book")
    return lambda: worker.run(burst=True)


@pytest.fixture
def failed(queue, work):
    job = queue.add("order", "approved")
    queue.signal(job.id, "approved", {"token": "t-55555-sig"})
    queue.signal(job.id, "other", {"token": "t-66666-unread"})
    work()
    return job


def test_steps_and_signals_are_masked_like_data(caller, failed):
    job = get_job(caller, "jobs", failed.id)
    assert [(step.name, step.status) for step in job.steps] == [
        *(("api_key", "completed"), ("charge", "completed")),
        *(("approved", "completed"), ("ship", "failed")),
    ]
    assert json.loads(job.steps[1].result.text)["id"] == "ch_1"
    [row] = list_jobs(caller, "jobs", "failed").items
    secrets = (KEY, CODE, "t-55555-sig", "t-66666-unread")
    shown = [job.error, row.error, job.failures[0].trace, job.steps[3].error]
    assert all("The van refused" in text for text in shown)
    shown += [step.result.text for step in job.steps[:3]] + [job.signals[0].data.text]
    assert not [secret for secret in secrets if secret in "".join(shown)]
    assert not list_jobs(caller, q=f"error:{KEY}").items
    revealed = perform(caller, "reveal_job", "jobs", failed.id).value
    assert revealed.steps[0].result.text == f'"{KEY}"'


def test_a_signal_is_audited_without_its_data(caller, queue, work):
    job, plain = queue.add("order", "approved"), queue.add("plain", delay=60)
    work()
    assert "signal_job" in get_job(caller, "jobs", job.id).actions
    assert "signal_job" not in get_job(caller, "jobs", plain.id).actions
    arguments = {"name": "approved", "data": {"password": CODE}}
    result = perform(caller, "signal_job", "jobs", job.id, arguments)
    assert (result.value.state, result.message.endswith("goes on.")) == ("waiting", True)
    entry = AuditEntry.objects.filter(action="signal_job").values().get()
    assert "approved" in str(entry) and CODE not in str(entry)


@pytest.mark.parametrize(
    ("arguments", "kept", "asked"),
    [
        ({}, 3, "from “ship”? No completed step runs again."),
        ({"step": "charge"}, 1, "2 completed steps will lose their results"),
        ({"from_start": True}, 0, "“api_key”, “charge”, “approved”. A signal that they took"),
    ],
)
def test_a_retry_from_a_step_does_what_it_asked(caller, failed, arguments, kept, asked):
    assert asked in ask_first(caller, "retry_from_step", "jobs", failed.id, arguments).text
    job = perform(caller, "retry_from_step", "jobs", failed.id, arguments).value
    assert (job.state, len(job.steps)) == ("waiting", kept)


@pytest.mark.parametrize("arguments", [{"step": "no"}, {"step": "ship", "from_start": True}])
def test_a_refused_retry_changes_nothing(caller, queue, failed, arguments):
    before = queue.get_job(failed.id).fields
    with pytest.raises(InvalidInput):
        perform(caller, "retry_from_step", "jobs", failed.id, arguments)
    assert queue.get_job(failed.id).fields == before


def test_waits_are_counted_from_the_far_end_and_a_cut_count_says_so(
    caller, queue, work, monkeypatch
):
    monkeypatch.setattr(counting, "SLICE_JOBS", 2)
    queue.add_bulk([{"name": "sleeper"}] * 3 + [{"name": "plain", "delay": 30}] * 4)
    work()
    soonest = min(job.run_at for job in queue.get_delayed() if job.waiting_for)
    assert [(one.count, one.next_end_at) for one in list_waits(caller).items] == [(3, soonest)]

    monkeypatch.setattr(waits, "COUNT_SECONDS", 0)
    (cut,) = list_waits(caller).items
    assert (cut.count, cut.complete, cut.next_end_at) == (2, False, None)
    queue.add_bulk([{"name": "plain", "delay": 10**8}] * 2)
    listing = list_waits(caller)
    assert not listing.items and "too many delayed jobs" in listing.problems[""]


def test_waiting_jobs_are_listed_by_what_they_wait_for(caller, queue, work):
    for signal in ("approved", "approved", 'paid "now"'):
        queue.add("order", signal)
    queue.add("sleeper")
    queue.add("book", [{"name": "page", "queue": "pages"}])
    queue.add("plain", delay=60)
    work()
    groups = list_waits(caller).items
    assert [(one.kind, one.name, one.count) for one in groups] == [
        *(("signal", "approved", 2), ("time", "nap", 1)),
        *(("signal", 'paid "now"', 1), ("children", "render", 1)),
    ]
    for group in groups:
        assert len(list_jobs(caller, group.queue, group.state, group.q).items) == group.count
    assert len(list_jobs(caller, q="waits:*").items) == 5


def test_a_flow_leads_to_a_failure_at_any_depth(caller, connection, queue):
    leaves = connection.queue("leaves")
    region = {"name": "region", "children": [{"name": "leaf", "queue": "leaves"}] * 100}
    root = queue.add_flow({"name": "root", "children": [region] * 100})
    culprit = root.children[87].children[93].job
    leaves.change_priority(culprit.id, 0, lifo=True)
    fail_next(leaves)
    complete_next(leaves)
    tree = flow_tree(caller, "jobs", root.job.id)
    assert [job.id for job in tree.failures] == [culprit.id]
    assert tree.children[0].children[0].job.id == culprit.id
    assert (tree.counts.total, tree.children[0].counts.failed) == (100, 1)
    found = list_jobs(caller, state="failed", q=f"parent:jobs/{root.children[87].job.id}")
    assert [job.id for job in found.items] == [culprit.id]


def test_the_page_of_a_parent_of_ten_thousand_takes_few_round_trips(
    session_client, viewer, connection, queue, work, monkeypatch
):
    job = queue.add("book", [{"name": "page", "queue": "pages"}] * 10_000)
    work()
    culprit = fail_next(connection.queue("pages"))
    path = f"/queues/jobs/jobs/{job.id}"
    client = session_client(viewer)
    client.get(path)
    trips, send = [], ConnectionPool._obey
    monkeypatch.setattr(ConnectionPool, "_obey", lambda *args: trips.append(1) or send(*args))
    page = client.get(path).content.decode()
    assert f"/queues/pages/jobs/{culprit.id}" in page and "9,995 more" in page
    assert len(trips) <= 10
    ready = connection.queue("pages").get_jobs("waiting", 0, 0)[0]
    trips.clear()
    assert client.get(f"/queues/pages/jobs/{ready.id}").status_code == 200
    assert len(trips) <= 10
