"""Runs on SQLite, and again on PostgreSQL from test_postgres.py."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import connections, transaction
from django.db.models import F

from queuecore import RawJson, ops
from queuecore.errors import InvalidInput, RedisUnavailable
from queuecore.ops.inspect.events import read_events
from queuecore.ops.inspect.listing import list_ids
from queuedeck.enqueue import outbox
from queuedeck.jobs import get_queue
from queuedeck.models.outbox import OutboxEntry
from tests.support import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

# Each way to enqueue, with the number of jobs that it adds.
PATHS = {
    "task": (1, lambda shop, queue: shop.note.enqueue("x")),
    "async task": (1, lambda shop, queue: async_to_sync(shop.note.aenqueue)("x")),
    "add": (1, lambda shop, queue: queue.add("job")),
    "delayed": (1, lambda shop, queue: queue.add("job", delay=timedelta(hours=1))),
    "async add": (1, lambda shop, queue: async_to_sync(queue.aadd)("job")),
    "bulk": (1100, lambda shop, queue: queue.add_bulk([{"name": "job"}] * 1100)),
    "keyed": (1, lambda shop, queue: [queue.add_bulk([{"name": "job"}], "key") for _ in "12"]),
    "drafts": (2, lambda shop, queue: queue.add_job(queue.create_job(2))),
    "flow": (2, lambda shop, queue: queue.add_flow({"name": "a", "children": [{"name": "b"}]})),
}


class Undo(Exception):
    pass


@pytest.fixture
def queue(shop):
    return get_queue("default")


def total(queue):
    return sum(queue.counts().values())


def sweep():
    OutboxEntry.objects.update(created_at=F("created_at") - timedelta(minutes=1))
    outbox.sweep()


def commit_without_relay(enqueue):
    with transaction.atomic():
        made = enqueue()
        connections["default"].run_on_commit.clear()
    return made


@pytest.mark.parametrize("path", PATHS)
def test_jobs_exist_if_and_only_if_the_transaction_commits(shop, queue, path):
    count, enqueue = PATHS[path]
    with suppress(Undo), transaction.atomic():
        enqueue(shop, queue)
        raise Undo
    sweep()
    assert total(queue) == 0
    with transaction.atomic():
        enqueue(shop, queue)
        assert total(queue) == 0
    assert total(queue) == count
    assert not OutboxEntry.objects.exists()


def test_a_savepoint_takes_only_its_own_jobs_with_it(queue):
    text = '{"id": 9007199254740993, "odd": "\\u0000\\ud83d"}'
    with transaction.atomic():
        kept = queue.add("kept", RawJson(text))
        with suppress(Undo), transaction.atomic():
            queue.add("undone")
            raise Undo
    assert [(job.id, job.data_text) for job in queue.get_jobs(["waiting"])] == [(kept.id, text)]


def test_with_autocommit_off(queue):
    transaction.set_autocommit(False)
    try:
        queue.add("undone")
        transaction.rollback()
        queue.add("kept")
        transaction.commit()
    finally:
        transaction.set_autocommit(True)
    sweep()
    assert [job.name for job in queue.get_jobs(["waiting"])] == ["kept"]


def test_a_database_with_no_outbox_still_waits_for_the_commit(queue, deck):
    deck(OUTBOX_DATABASES=[])
    with transaction.atomic():
        get_queue("default").add("job")
        assert (total(queue), OutboxEntry.objects.count()) == (0, 0)
    assert total(queue) == 1


def test_a_bad_job_is_refused_at_the_call(queue):
    with transaction.atomic(), pytest.raises(InvalidInput, match="Item 1"):
        queue.add_bulk([{"name": "good"}, {"name": "bad", "attempts": -1}])
    assert not OutboxEntry.objects.exists()


def test_redis_is_down_at_the_commit(shop, queue, deck, redis_url, tmp_path):
    deck(REDIS_URL=f"unix://{tmp_path}/none")
    with transaction.atomic():
        results = [shop.note.enqueue(number) for number in range(3)]
    with pytest.raises(RedisUnavailable):
        sweep()
    backlog = outbox.backlog()
    assert (backlog.count, "Redis" in backlog.error) == (3, True)
    assert outbox.backlog(lambda name: name != "default") == (0, None, "")

    deck(REDIS_URL=redis_url)
    assert shop.note.get_result(results[1].id).args == [1]
    outbox.sweep()
    assert ops.run(queue, list_ids, "prioritized").items == [
        one.id.split(":")[1] for one in results
    ]
    assert outbox.backlog().count == 0


def test_the_process_dies_just_after_the_commit(shop, manage, deck):
    script = """
import os
from django.db import transaction
from tests.queuedeck.tasks.shop.tasks import note
with transaction.atomic():
    transaction.on_commit(lambda: os._exit(9))
    print("id", note.enqueue("survivor").id, flush=True)
"""
    with manage("shell", "--command", script) as producer:
        assert producer.process.wait(60) == 9
        result = shop.note.get_result(producer.wait_for(r"(?<=^id )\S+"))
    assert OutboxEntry.objects.update(created_at=F("created_at") - timedelta(minutes=1)) == 1
    deck(READ_ONLY=True)  # Which is for operators, and must not strand the job.
    with manage("queuedeck_worker") as worker:
        wait_until(lambda: result.refresh() or result.is_finished)
        assert worker.stop() == 0
    assert result.return_value == ["survivor"]


def test_a_burst_worker_does_not_leave_a_young_row_behind(queue, monkeypatch):
    monkeypatch.setattr(outbox, "SWEEP_AFTER", timedelta(seconds=0.1))
    commit_without_relay(lambda: queue.add("job"))
    outbox.sweep_all()
    assert total(queue) == 1


def test_a_relay_that_is_repeated_adds_nothing_even_if_the_job_is_gone(queue):
    job = commit_without_relay(lambda: queue.add("job"))
    row = OutboxEntry.objects.get()
    sweep()
    queue.remove_job(job.id)
    row.save()  # As if the relaying process had died before it deleted the row.
    sweep()
    assert (total(queue), OutboxEntry.objects.count()) == (0, 0)


def test_sweeps_side_by_side_add_each_job_once(queue):
    commit_without_relay(lambda: [queue.add("job", number) for number in range(30)])

    def sweep_in_thread(_):
        sweep()
        connections.close_all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(sweep_in_thread, range(3)))
    assert [job.data for job in queue.list_jobs("waiting").items] == list(range(30))
    assert not any(event.name == "duplicated" for event in ops.run(queue, read_events))


def test_a_job_that_the_queue_refuses_is_kept_and_holds_up_no_other(queue):
    with transaction.atomic():
        queue.add("early", band="vip")
        queue.add("plain")
    assert (total(queue), outbox.backlog().count) == (1, 1)
    assert "no band 'vip'" in outbox.backlog().error
    queue.set_bands([("vip", 10)])
    OutboxEntry.objects.update(retry_at=None)
    sweep()
    assert total(queue) == 2
