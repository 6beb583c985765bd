"""A batch handler that a project declares, in the worker that looks after its connections."""

import pytest
from django.contrib.auth.models import Group

from queuedeck import jobs
from queuedeck.testing import capture_jobs
from queuedeck.worker.building import build_worker
from queuedeck.worker.database import manage_connections

pytestmark = pytest.mark.django_db(transaction=True)


def store(batch):
    Group.objects.bulk_create(Group(name=job.data) for job in batch)
    return [len(batch)] * len(batch)


async def store_async(batch):
    await Group.objects.abulk_create([Group(name=job.data) for job in batch])
    return [len(batch)] * len(batch)


@pytest.mark.parametrize("function", [store, store_async])
def test_a_declared_batch_handler_stores_its_jobs_at_once(shop, monkeypatch, function):
    monkeypatch.setattr(jobs, "handlers", [])
    jobs.handler("events", batch=50, linger=0.05)(function)
    queue = jobs.get_queue("events")
    added = queue.add_bulk([{"name": "event", "data": f"event {n}"} for n in range(30)])
    worker = build_worker(jobs.handlers)
    manage_connections(worker)
    worker.run(burst=True)
    assert {queue.get_job(job.id).result for job in added} == {30}
    assert Group.objects.filter(name__startswith="event").count() == 30


def test_captured_jobs_run_as_batches_of_one(shop, monkeypatch):
    monkeypatch.setattr(jobs, "handlers", [])
    jobs.handler("events", batch=50)(store)
    with capture_jobs() as captured:
        jobs.get_queue("events").add_bulk([{"name": "event", "data": name} for name in "ab"])
    assert captured.run() == [1, 1]
