"""Reads whose round trips must not grow with their rows."""

import json

import pytest

from queuecore.transport.pool import ConnectionPool
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.waits import list_waits
from queuedeck.services.transfer.export import export_jobs

pytestmark = pytest.mark.django_db


@pytest.fixture
def trips(monkeypatch):
    made, send = [], ConnectionPool._send

    def counted(pool, order):
        # The scan for queues also passes over the keys of other tests.
        if b"\r\nSCAN\r\n" not in order.payload:
            made.append(order)
        return send(pool, order)

    monkeypatch.setattr(ConnectionPool, "_send", counted)
    return made


def test_an_export_counts_the_children_of_many_parents_together(caller, queue, trips):
    sizes = [1 + number % 3 for number in range(100)]
    for size in sizes:
        queue.add_flow({"name": "parent", "data": size, "children": [{"name": "child"}] * size})
    trips.clear()
    lines = b"".join(export_jobs(caller, queue="jobs").chunks).splitlines()
    assert len(trips) < 50
    jobs = [json.loads(line) for line in lines]
    assert len(jobs) == len(sizes) + sum(sizes)
    for job in jobs:
        assert job["children"] == (job["data"] if job["name"] == "parent" else 0)


def test_queues_without_waits_are_passed_over_together(caller, connection, trips):
    for number in range(60):
        connection.queue(f"queue-{number}").add("later", delay=60)
        remember(f"queue-{number}")
    trips.clear()
    assert list_waits(caller).items == []
    assert len(trips) < 30
