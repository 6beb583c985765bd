"""What version 0.1.0 stored in Redis and in the outbox opens whole. Tables: test_migrations.py."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from queuecore import Connection, Worker, ops
from queuecore.ops.inspect.server import discover_queues
from queuedeck.enqueue import outbox, unsent_jobs
from queuedeck.models.outbox import OutboxEntry
from tests.support.redis_server import RedisServer

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())
LATER = datetime(2090, 1, 1, 9, tzinfo=UTC)


def restore(client, key, kind, value):
    if kind == "stream":
        for entry_id, fields in value.items():
            client.xadd(key, fields, entry_id)
    elif kind == "hash":
        client.hset(key, mapping={name: text.encode("latin-1") for name, text in value.items()})
    elif kind == "zset":
        client.zadd(key, value)
    elif kind == "string":
        client.set(key, value.encode("latin-1"))
    else:
        (client.rpush if kind == "list" else client.sadd)(key, *value)


@pytest.fixture
def released(deck):
    """A Redis of its own, because jobs name their relatives by whole keys."""
    with RedisServer() as server, server.client() as client:
        for key, (kind, value) in RELEASED["keys"].items():
            if not key.endswith(":limiter"):  # It had a second left to live.
                restore(client, f"released:{key}", kind, value)
        deck(REDIS_URL=server.url, PREFIX="released")
        with Connection(server.url, "released") as connection:
            connection.url = server.url
            yield connection


def work(connection, *queues):
    worker, ran = Worker(connection.url, prefix="released"), []
    for queue in queues:
        worker.register(queue, lambda job: ran.append(job.name) or job.children_results())
    worker.run(burst=True)
    return ran


def test_every_job_and_setting_reads_as_it_was(released, admin_client):
    assert ops.run(released, discover_queues) == ["banded", "flows", "mail", "ticks"]
    mail = released.queue("mail")
    states = {"done": "completed", "broken": "failed", "noted": "delayed", "later": "delayed"}
    states |= {"abandoned": "active", "dropped": "cancelled", "ready": "waiting"}
    states |= {"owner": "waiting", "urgent": "prioritized"}
    for job_id, state in states.items():
        assert admin_client.get(f"/api/v1/queues/mail/jobs/{job_id}").json()["state"] == state
    done = mail.get_job("done")
    assert done.data_text == '{"n":9007199254740993,"x":1.10}'
    assert (done.result, done.progress) == ({"sent": True}, {"at": 100})
    assert mail.get_job_logs("done").lines == ["one", "two"]
    assert (mail.get_job("noted").note, mail.get_job("later").run_at) == (
        "The bank is closed.",
        LATER,
    )
    assert mail.get_job("ready").timeout == timedelta(seconds=60)
    found = admin_client.get("/api/v1/jobs", {"q": "ValueError: bad zip"}).json()["results"]
    assert [job["id"] for job in found] == ["broken"]

    status = mail.status()
    assert (status.concurrency, status.rate_limit.max, status.default_priority) == (5, 1000, 40)
    assert status.retention["failed"].count == 50
    assert released.queue("banded").status().bands == ["vip", "rest"]
    nightly, paused = map(released.queue("ticks").get_job_scheduler, ("nightly", "paused"))
    assert (nightly.health, nightly.data_text, paused.health) == ("ok", '{"n":1}', "paused")


def test_work_goes_on_where_it_stood(released):
    mail, banded = released.queue("mail"), released.queue("banded")
    assert mail.add("twin", deduplication="order-7").id == "owner"
    before = mail.counts()
    mail.add_bulk([{"name": "once", "data": 1}], idempotency_key="request-1")
    assert mail.counts() == before
    mail.retry_job("dropped")
    assert sorted(work(released, "mail")) == [
        *("abandoned", "cancelled", "once", "owner", "urgent", "waiting")
    ]
    assert work(released, "banded") == []
    banded.resume()
    assert work(released, "banded") == ["vip", "rest"]
    assert work(released, "flows") == ["child", "parent"]
    assert released.queue("flows").get_job("parent").result["released:flows:first"] == 1


def promise(call):
    long_ago = datetime(2020, 1, 1, tzinfo=UTC)
    return OutboxEntry.objects.create(queue="promised", call=call, jobs=1, created_at=long_ago)


def test_its_pending_outbox_rows_are_relayed(released):
    for call in RELEASED["outbox"]:
        promise(call)
    assert unsent_jobs.find("promised", "later").name == "later"
    outbox.sweep()
    assert not OutboxEntry.objects.exists()
    queue = released.queue("promised")
    named = queue.get_job("named")
    assert (named.data_text, named.attempts, named.deduplication_id) == ('{"x":1.10}', 2, "d")
    assert (named.priority, queue.status().default_priority) == (20, 40)
    assert queue.get_job("later").run_at == LATER
    assert work(released, "promised", "other")[-1] == "parent"
    assert sorted(queue.get_job("parent").result) == [
        "released:other:far",
        "released:promised:near",
    ]


def test_a_row_of_a_later_format_waits_and_holds_no_other_up(released):
    newer = promise('{"format": 3}')
    promise(RELEASED["outbox"][0])
    outbox.sweep()
    assert list(OutboxEntry.objects.values_list("pk", flat=True)) == [newer.pk]
    assert "in format 3" in outbox.backlog().error
