"""An entry is found from each queue and job that it changed, and reads plainly."""

import pytest
from django.urls import reverse

from queuecore.ops.consume import workers
from queuedeck.models import AuditEntry
from queuedeck.services import audit
from queuedeck.services.actions import perform
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.audit import job_history, list_audit, queue_history
from queuedeck.templatetags.queuedeck_links import link
from tests.dashboard.helpers import said
from tests.queuecore.ops.helpers import fail_next
from tests.queuecore.worker.helpers import publish_heartbeat


@pytest.fixture
def two_queues(deck, connection):
    for name, count in (("mail", 2), ("payroll", 3)):
        queue = connection.queue(name)
        for _ in range(count):
            queue.add("n")
            fail_next(queue)
        remember(name)


@pytest.fixture
def limited(make_user):
    return make_user("operator", queues=["mail"])


def rows(caller, **filters):
    return [(e.queue, e.count, e.detail) for e in list_audit(caller, **filters).items]


TICKED = [["mail", "1"], ["mail", "2"], *(["payroll", job_id] for job_id in "123")]


@pytest.mark.parametrize("arguments", [{}, {"jobs": TICKED}], ids=["all", "ticked"])
def test_a_bulk_action_is_in_each_queue(two_queues, caller, limited, caller_for, arguments):
    perform(caller, "bulk_retry", arguments=arguments, reason="fixed")
    in_mail = [("mail", 2, "Retried 2 jobs in this queue.")]
    assert rows(caller) == [("", 5, "Retried 5 jobs.")]
    assert rows(caller, queue="payroll") == [("payroll", 3, "Retried 3 jobs in this queue.")]
    for reader in (caller, caller_for(limited)):
        assert rows(reader, queue="mail") == rows(reader, queue="mail", job_id="2") == in_mail
        (entry,) = job_history(reader, "mail", "2")
        assert (entry.actor, entry.reason, entry.outcome) == ("boss", "fixed", "done")
        assert queue_history(reader, "mail") == [entry]
    assert rows(caller_for(limited)) == in_mail
    assert rows(caller_for(limited), job_id="3") == rows(caller_for(limited), queue="PAYROLL") == []


def test_every_interface_shows_a_limited_operator_their_part_only(
    two_queues, caller, limited, session_client
):
    perform(caller, "bulk_retry")
    web, admin = session_client(limited), reverse("admin:queuedeck_auditentry_changelist")
    for url in (link("audit"), "/api/v1/audit", admin, f"{admin}?q=2", f"{admin}?queue=mail"):
        text = web.get(url).text
        assert "operation" in text and "mail" in text, url
        assert "payroll" not in text and "5 jobs" not in text, url
    assert "Retried 2 jobs in this queue" in web.get(link("audit", queue="mail", job_id="1")).text


def test_every_job_of_a_large_action_is_linked(caller, queue):
    entry = audit.begin(caller, "bulk_retry", queue="jobs")
    audit.link_jobs(entry, "jobs", [*map(str, range(10, 25_000, 2)), "Order-1", 'a"\nb'])
    linked = ["10", "24998", "Order-1", 'a"\nb']
    others = ["1", "11", "2499", "25000", "order-1", "Order", "b"]
    assert [job for job in linked + others if job_history(caller, "jobs", job)] == linked
    assert job_history(caller, "other", "10") == []
    assert entry.job_batches.count() == 13


def test_filters_ignore_case_unless_it_tells_two_names_apart(caller):
    for name in ("Mail", "mail", "Émails"):
        perform(caller, "add_job", name, arguments={"name": "n", "job_id": "ab-1"})
    assert [queue for queue, *_ in rows(caller, queue="Mail")] == ["Mail"]
    assert [queue for queue, *_ in rows(caller, queue="MAIL")] == ["mail", "Mail"]
    wanted = {"actor": "BOSS ", "action": "Add job", "interface": "API", "outcome": "Done"}
    assert len(rows(caller, queue="émails", job_id="AB-1", **wanted)) == 1


def test_rows_and_histories_read_plainly(caller, queue, administrator, session_client):
    perform(caller, "add_job", "jobs", arguments={"name": "n", "delay_ms": 60_000})
    perform(caller, "bulk_promote", "jobs")
    queue.upsert_job_scheduler("digest", every=3600)
    perform(caller, "pause_scheduler", "jobs", "digest")
    headlines = [entry.headline for entry in queue_history(caller, "jobs")]
    assert headlines == ["paused scheduler digest", "promoted jobs", "added a job"]
    web, operation = session_client(administrator), AuditEntry.objects.get(action="bulk_promote")
    assert "Added a job to" not in said(web.get(link("job", "jobs", "1")))
    assert f"operation {operation.target}" in said(web.get(link("audit")))


def test_on_a_phone_a_token_shows_its_owner(signed_in, administrator, operator, token_for):
    token_for(operator, name="a rather long name for a token of the deployment")
    page = signed_in(administrator)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(link("tokens"))
    for part in (page.get_by_role("link", name="ops"), page.get_by_role("button", name="Revoke")):
        box = part.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 375


@pytest.fixture
def flow(deck, connection):
    """A parent in payroll, whose one child waits in mail."""
    child = {"name": "child", "queue": "mail", "job_id": "kid"}
    connection.queue("payroll").add_flow({"name": "n", "job_id": "top", "children": [child]})
    for name in ("mail", "payroll"):
        remember(name)


@pytest.mark.parametrize(
    ("action", "target", "arguments"),
    [
        ("delete_job", "top", {}),
        ("cancel_job", "top", {}),
        ("bulk_delete", "", {"ids": ["top"]}),
        ("bulk_cancel", "", {"ids": ["top"]}),
        ("clean_queue", "", {"state": "waiting-children"}),
        ("run_command", "", {"message": {"cmd": "removeJob", "jobId": "top"}}),
    ],
)
def test_a_child_changed_with_its_parent_has_an_entry_in_its_own_queue(
    flow, caller, connection, limited, caller_for, action, target, arguments
):
    perform(caller, action, "payroll", target, arguments)
    child = connection.queue("mail").get_job("kid")
    found = list_audit(caller_for(limited), queue="mail", job_id="kid").items
    assert len(found) == (child is None or child.state != "waiting")
    assert "payroll" not in repr(found)
    assert len(list_audit(caller, queue="payroll", job_id="top").items) == 1


@pytest.mark.parametrize(
    ("action", "arguments"),
    [
        ("drain_queue", {"delayed": True}),
        ("clean_queue", {"state": "delayed"}),
        ("obliterate_queue", {}),
        ("run_command", {"message": {"cmd": "clean", "state": "delayed", "grace": 0}}),
        ("run_command", {"message": {"cmd": "promoteJobs"}}),
        ("run_command", {"message": {"cmd": "drain", "delayed": True}}),
    ],
)
def test_an_action_on_a_whole_queue_is_found_from_its_jobs(caller, queue, action, arguments):
    queue.add("n", delay=3600)
    perform(caller, action, "jobs", arguments=arguments)
    assert len(list_audit(caller, queue="jobs", job_id="1").items) == 1


def test_an_order_to_a_worker_is_in_each_of_its_queues(two_queues, caller, connection):
    process = {"name": "web-1", "host": "box", "pid": 1, "queue_count": 2, "uptime_ms": 1}
    for name in ("mail", "payroll"):
        load = workers.QueueLoad(name, 1, 0, 0, 0, [], [])
        publish_heartbeat(connection.queue(name), "w", process, load)
    perform(caller, "pause_worker", target="w")
    for name in ("mail", "payroll"):
        assert [entry.headline for entry in queue_history(caller, name)] == ["paused worker web-1"]
