"""Database connections in real worker processes. Run from tests/hosts/test_matrix.py."""

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from queuedeck.jobs import get_queue
from tests.support import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def value_of(result):
    wait_until(lambda: result.refresh() or result.is_finished)
    assert result.attempts == 1 and not result.errors, result.errors
    return result.return_value


def other_sessions(what="pid"):
    with connection.cursor() as cursor:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        cursor.execute(f"SELECT {what} FROM pg_stat_activity WHERE {others}")
        return [row[0] for row in cursor.fetchall()]


def test_forked_workers_have_connections_of_their_own(shop, manage):
    command = ("queuedeck_worker", "tests.django_app.shop.early_query", "--processes=2")
    with manage(*command, "--concurrency=1", CONN_MAX_AGE=None) as worker:
        parent = int(worker.wait_for(r"(?<=parent session )\d+"))
        results = [shop.query.enqueue("go") for _ in range(2)]
        wait_until(lambda: get_queue("default").counts()["active"] == 2)
        Group.objects.create(name="go")
        pids, sessions = zip(*map(value_of, results), strict=True)
        assert len(set(pids)) == 2
        assert len({parent, *sessions}) == 3
        assert worker.stop() == 0


def test_the_connection_drops_between_two_jobs(shop, manage):
    with manage("queuedeck_worker", "--concurrency=1", CONN_MAX_AGE=None) as worker:
        _, session = value_of(shop.query.enqueue())
        assert value_of(shop.query_isolated.enqueue())[1] != session
        assert value_of(shop.query_async.enqueue()) == Group.objects.count()
        assert session in other_sessions()  # Kept, and not ended by the isolated job's exit.

        other_sessions("pg_terminate_backend(pid, 30000)")
        assert value_of(shop.query.enqueue())[1] != session
        assert value_of(shop.query_async.enqueue()) == Group.objects.count()
        assert worker.stop() == 0


def test_by_default_no_connection_is_kept_between_jobs(shop, manage):
    with manage("queuedeck_worker"):
        _, session = value_of(shop.query.enqueue())
        wait_until(lambda: session not in other_sessions())
