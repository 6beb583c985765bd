"""While the first scan for queues runs, nothing passes for zero, and only one scan runs."""

import threading

import pytest
from django.urls import reverse

from queuecore.ops.inspect.server import discover_queues
from queuedeck.duties import Turn, alerts
from queuedeck.services import known_queues
from queuedeck.services.known_queues import KnownQueues, queue_names
from tests.support import wait_until


@pytest.fixture
def scans(monkeypatch):
    """Each scan waits, as on a Redis with millions of keys, until `scans.finish` is set."""

    class Scans(list):
        finish = threading.Event()

    def slow(connection):
        scans.append(connection)
        scans.finish.wait(60)
        return discover_queues(connection)

    scans = Scans()
    monkeypatch.setattr(known_queues, "discover_queues", slow)
    yield scans
    scans.finish.set()


def test_no_interface_reports_nothing(scans, queue, viewer, token_client, session_client):
    queue.add("job")
    api, browser = token_client(viewer), session_client(viewer)
    for path in ("/metrics", "/api/v1/charts", "/api/v1/jobs/export"):
        answer = api.get(path)
        assert (answer.status_code, "scan for queues" in answer.text) == (503, True), path
    for path in ("queues", "jobs", "jobs/count", "failures", "leases", "schedulers", "workers"):
        assert api.get(f"/api/v1/{path}").json()["discovering"], path
    for name in ("overview", "jobs", "failures", "leases", "schedulers", "workers", "charts"):
        assert "Looking for queues" in browser.get(reverse(f"queuedeck:{name}")).text, name
    assert "Still looking for queues" in browser.get("/admin/queuedeck/queue/").text

    assert api.get("/api/v1/queues/jobs").status_code == 200  # Now one queue is known.
    assert "Some queues may be missing" in browser.get(reverse("queuedeck:overview")).text
    assert api.get("/metrics").status_code == 503
    assert len(scans) == 1
    scans.finish.set()
    wait_until(lambda: 'queue="jobs",state="waiting"} 1.0' in api.get("/metrics").text)


@pytest.mark.django_db(transaction=True)
def test_processes_and_the_duty_share_one_scan_of_a_large_redis(scans, deck, queue, monkeypatch):
    monkeypatch.setattr(known_queues, "MANY_KEYS", 0)
    monkeypatch.setattr(known_queues, "QUICK_SCAN", 0)
    queue.add("job")
    first, second = KnownQueues(""), KnownQueues("")  # As in two processes.
    first.names()
    wait_until(lambda: scans)
    duty = threading.Thread(target=first.scan_and_share)
    duty.start()
    second.scan_and_share()
    assert (second.names(), second.awaits_first_scan, len(scans)) == ([], True, 1)
    scans.finish.set()
    duty.join()
    wait_until(lambda: second.names() == ["jobs"])
    assert len(scans) == 1


def test_a_slow_scan_is_repeated_soon_only_for_someone_who_looks(
    scans, queue, viewer, token_client, monkeypatch
):
    monkeypatch.setattr(known_queues, "MIN_REST", 0)
    monkeypatch.setattr(known_queues, "WATCHED_REST_PER_SECOND", 0)
    monkeypatch.setattr(known_queues, "REST_PER_SECOND", 10**9)
    monkeypatch.setattr(known_queues, "QUICK_SCAN", 10**9)
    api = token_client(viewer)
    queue.add("job")
    scans.finish.set()
    wait_until(lambda: api.get("/metrics").status_code == 200)
    alerts.run(Turn())
    assert (api.get("/metrics").status_code, queue_names(), len(scans)) == (200, ["jobs"], 1)
    api.get("/api/v1/queues")
    wait_until(lambda: len(scans) > 1)
