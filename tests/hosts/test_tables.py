"""The tables behave alike on every database. Names that differ in Redis also differ in SQL."""

import json
from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import router, transaction

from queuedeck.duties import Turn, find_duties, samples
from queuedeck.enqueue import outbox
from queuedeck.enqueue.producer import find_job
from queuedeck.jobs import get_queue
from queuedeck.models import AuditEntry, QueueScope
from queuedeck.models.discovery import QueueScan
from queuedeck.models.outbox import OutboxEntry
from queuedeck.models.samples import SampleMark
from queuedeck.sql import database_alias
from tests.api.client import Api
from tests.support import wait_until

ALIKE = ["mail", "Mail", "mäil", "mail ", "mail😀", "mail😎", "m" * 1000, "m" * 1000 + "2"]


def test_each_queue_has_its_own_chart(api, connection):
    for count, name in enumerate(ALIKE, 1):
        connection.queue(name).add_bulk([{"name": "n"}] * count)
    wait_until(lambda: samples.run(Turn()) or SampleMark.objects.count() == len(ALIKE))
    connection.queue("mail").add_bulk([{"name": "n"}] * 99)
    # This time the rows are updated.
    wait_until(lambda: samples.run(Turn()) or api.get("/charts", queue="mail")["backlog"] == 100)
    others = [api.get("/charts", queue=name)["backlog"] for name in ALIKE[1:]]
    assert others == list(range(2, len(ALIKE) + 1))


def test_a_limited_operator_gets_the_audit_entries_of_that_queue_alone(
    api, connection, make_user, token_client
):
    for name in ALIKE:
        connection.queue(name).add("n")
        api.post(f"/queues/{name}/pause", {"reason": name[:10]})
    for name in ("mail", "Mail", "mail ", "mail😎"):
        limited = Api(token_client(make_user("operator", [name])))
        assert [entry["queue"] for entry in limited.get("/audit")["results"]] == [name]


def test_each_job_has_its_own_history(api, queue):
    ids = ["order-a", "Order-A", "order-ä", "order-a "]
    for job_id in ids:
        queue.add("n", job_id=job_id, delay=3600)
    api.post("/queues/jobs/jobs/order-a/promote")
    api.post("/operations", {"action": "cancel", "queue": "jobs", "ids": ["Order-A"]}, 202)
    histories = [api.get(f"/queues/jobs/jobs/{job_id}")["history"] for job_id in ids]
    actions = [[entry["action"] for entry in history] for history in histories]
    assert actions == [["promote_job"], ["bulk_cancel"], [], []]


def test_a_search_that_ignores_case_still_does(db):
    AuditEntry.objects.create(queue="Mail-EU")
    for lookup, text in {"iexact": "mail-eu", "icontains": "L-e", "istartswith": "MAIL"}.items():
        assert AuditEntry.objects.filter(**{f"queue__{lookup}": text}).exists()
    assert not AuditEntry.objects.filter(queue="mail-eu").exists()


@pytest.mark.django_db(transaction=True)
def test_the_outbox_counts_and_dates_each_queue_apart(deck):
    with transaction.atomic(router.db_for_write(OutboxEntry)):
        for name in ALIKE:
            job = get_queue(name).add("n")
        assert find_job(ALIKE[-1], job.id) and not find_job(ALIKE[-2], job.id)
        OutboxEntry.objects.using(router.db_for_write(OutboxEntry)).update(error="Refused.")
        backlog = outbox.backlog(may_see=lambda name: name == "Mail")
    assert backlog.count == 1
    assert abs(datetime.now(UTC) - backlog.oldest_at) < timedelta(minutes=10)


@pytest.mark.django_db(transaction=True)
def test_text_that_a_database_cannot_hold_breaks_nothing(api, connection):
    name = "a\0b"
    connection.queue(name).add("n\0", job_id="x\0y", delay=3600)
    wait_until(lambda: api.get("/queues")["results"])
    for duty in find_duties().values():
        duty.run(Turn())
    QueueScan.objects.create(source="slow", names=[name], started=0, seconds=0)
    assert QueueScan.objects.get(source="slow").names == [name]
    body = {"action": "promote", "queue": name, "state": "delayed", "reason": "\0"}
    started = api.post("/operations", body, 202)
    assert wait_until(lambda: api.get(started["url"])["changed"]) == 1
    with transaction.atomic(router.db_for_write(OutboxEntry)):
        get_queue(name).add("held")
    assert connection.queue(name).counts()["waiting"] == 2


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_dumpdata_and_loaddata(api, queue, flags, tmp_path):
    queue.add("n")
    api.post("/queues/jobs/pause")
    before, dump = list(AuditEntry.objects.values_list("pk", "action")), StringIO()
    call_command("dumpdata", "queuedeck", *flags, database=database_alias(), stdout=dump)
    assert "queuedeck.token" in {row["model"] for row in json.loads(dump.getvalue())}
    AuditEntry.objects.all().delete()
    (tmp_path / "dump.json").write_text(dump.getvalue())
    call_command("loaddata", tmp_path / "dump.json", database=database_alias(), verbosity=0)
    assert list(AuditEntry.objects.values_list("pk", "action")) == before


def test_a_scope_has_one_owner_and_goes_with_it(make_user):
    user, group = make_user(queues=["mail"]), Group.objects.create(name="team")
    group.queue_scopes.create(pattern="mail")
    for owners in ({}, {"user": user, "group": group}):
        with pytest.raises(ValidationError, match="either a user or a group"):
            QueueScope(pattern="mail", **owners).full_clean()
    user.delete()
    group.delete()
    assert not QueueScope.objects.exists()
