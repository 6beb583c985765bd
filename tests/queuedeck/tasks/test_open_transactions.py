"""A job that leaves a transaction open must not spoil its thread for the jobs after it."""

import pytest
from django.contrib.auth.models import Group
from django.db import transaction

from queuecore import Worker
from queuedeck import database_outages
from queuedeck.worker.database import manage_connections

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_job_that_leaves_a_transaction_open_fails_alone(connection, redis_url, monkeypatch):
    monkeypatch.setattr(database_outages, "_watch", None)  # So that it is put back afterwards.
    queue, worker = connection.queue("jobs"), Worker(redis_url, prefix=connection.prefix)
    manage_connections(worker)

    @worker.handler("jobs", concurrency=1)
    def write(job):
        if job.name == "careless":
            transaction.atomic().__enter__()
        Group.objects.create(name=job.name)

    careless, _ = queue.add("careless"), queue.add("next")
    worker.run(burst=True)
    assert "left an atomic() block open" in queue.get_job(careless.id).error
    assert Group.objects.get(name__in=("careless", "next")).name == "next"
