"""Database connections in real worker processes. Run from tests/hosts/test_matrix.py."""

import time
from contextlib import contextmanager

import psycopg
import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.db.backends.postgresql.base import DatabaseWrapper

from queuecore import Worker
from queuedeck.database_outages import OutageWatch
from queuedeck.jobs import get_queue
from queuedeck.worker.sessions import Session, SessionBorrower, SpareSessions, can_reuse_sessions
from tests.queuecore.worker.helpers import workers_of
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
    command = ("queuedeck_worker", "tests.queuedeck.tasks.shop.early_query", "--processes=2")
    with manage(*command, "--concurrency=1", CONN_MAX_AGE=None) as worker:
        parent = int(worker.wait_for(r"(?<=parent session )\d+"))
        results = [shop.query.enqueue("go") for _ in range(2)]
        wait_until(lambda: get_queue("default").counts()["active"] == 2)
        Group.objects.create(name="go")
        pids, sessions = zip(*map(value_of, results), strict=True)
        assert len(set(pids)) == 2
        assert len({parent, *sessions}) == 3
        assert worker.stop() == 0


def test_an_isolated_job_leaves_the_workers_pool_alone(shop, manage, settings):
    middleware = ["tests.queuedeck.tasks.shop.early_pool.OpenPool"]
    settings.QUEUEDECK = {**settings.QUEUEDECK, "MIDDLEWARE": middleware}
    with manage("queuedeck_worker", OPTIONS={"pool": {"min_size": 1, "max_size": 30}}) as worker:
        pooled = int(worker.wait_for(r"(?<=pooled session )\d+"))
        assert value_of(shop.query_isolated.enqueue())[1] != pooled
        assert pooled in other_sessions()
        assert value_of(shop.query.enqueue())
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


def test_by_default_an_idle_worker_keeps_no_connection(shop, manage):
    with manage("queuedeck_worker"):
        _, session = value_of(shop.query.enqueue())
        wait_until(lambda: session not in other_sessions())


def test_the_next_job_gets_a_session_as_good_as_new(shop, manage):
    results = [shop.spoil_session.enqueue() for _ in range(20)]
    with manage("queuedeck_worker", "--concurrency=1"):
        sessions, *found = zip(*map(value_of, results), strict=True)
    assert len(set(sessions)) < len(sessions)
    assert list(map(set, found)) == [{"UTC"}, {'"$user", public'}, {0}]


def test_a_spare_session_that_the_server_has_ended_is_not_used():
    parameters, spare = connection.get_connection_params(), SpareSessions()
    spare.open()
    for is_ended in (False, True):
        session = Session.of(psycopg.connect(**parameters, autocommit=True), parameters, None)
        spare.keep(session)
        if is_ended:
            other_sessions("pg_terminate_backend(pid, 30000)")
        assert (spare.take(parameters) is None) == is_ended
        session.connection.close()


class TenantWrapper(DatabaseWrapper):
    """As in packages with a schema for each tenant, it sets the path once until it is closed."""

    has_path = False

    def cursor(self):
        cursor = super().cursor()
        if not self.has_path:
            cursor.execute("SET search_path = acme")
            self.has_path = True
        return cursor

    def close(self):
        self.has_path = False
        super().close()


@pytest.fixture
def jobs_in_turn():
    """Runs a job on each of the connections, and yields what its session was like."""
    spare = SpareSessions()
    spare.open()

    def run(*wrappers, job=lambda wrapper: None):
        borrowers = {wrapper: SessionBorrower(wrapper, spare) for wrapper in set(wrappers)}
        for wrapper in wrappers:
            with wrapper.cursor() as cursor:
                names = ("role", "TimeZone", "search_path")
                cursor.execute("SELECT pg_backend_pid()" + ", current_setting(%s)" * 3, names)
                yield (*cursor.fetchone(), wrapper.isolation_level.name)
            job(wrapper)
            borrowers[wrapper].give_back()

    yield run
    spare.close()


def test_a_reused_session_is_set_up_as_a_new_one_is(jobs_in_turn):
    options = {"assume_role": "pg_monitor", "isolation_level": psycopg.IsolationLevel.SERIALIZABLE}
    settings = connection.settings_dict | {"TIME_ZONE": "Asia/Tokyo", "OPTIONS": options}
    one, other = TenantWrapper(settings), TenantWrapper(settings)
    ((_, *found),) = set(jobs_in_turn(one, other, one))
    assert found == ["pg_monitor", "Asia/Tokyo", "acme", "SERIALIZABLE"]


def test_a_session_that_a_job_made_read_only_is_not_reused(jobs_in_turn):
    def job(wrapper):
        wrapper.connection.read_only = True

    assert len(set(jobs_in_turn(*[connection.copy()] * 2, job=job))) == 2


def test_a_session_behind_a_pooler_is_not_reset(jobs_in_turn, monkeypatch):
    monkeypatch.setattr(psycopg.ConnectionInfo, "backend_pid", 1)  # What PgBouncer makes up.
    assert len(set(jobs_in_turn(*[connection.copy()] * 3))) == 3


def test_sessions_are_not_reused_where_a_reset_would_undo_their_set_up():
    class Connecting(DatabaseWrapper):
        def get_new_connection(self, parameters): ...

    plain = connection.settings_dict
    assert can_reuse_sessions(TenantWrapper(plain))
    assert not can_reuse_sessions(Connecting(plain))
    assert not can_reuse_sessions(DatabaseWrapper(plain | {"OPTIONS": {"prepare_threshold": 0}}))


@contextmanager
def outage():
    """The database ends every session, and takes no new one."""
    connection.close()
    name, where = connection.settings_dict["NAME"], connection.get_connection_params()
    with psycopg.connect(**where | {"dbname": "template1"}, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        sessions = f"pg_stat_activity WHERE datname = '{name}'"
        admin.execute(f"SELECT pg_terminate_backend(pid, 30000) FROM {sessions}")
        try:
            yield
        finally:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@pytest.mark.parametrize("task", ["query", "query_async", "query_isolated", "query_and_wrap"])
def test_an_outage_is_waited_out_and_costs_no_attempt(shop, manage, task):
    queue = get_queue("default")
    with manage("queuedeck_worker", "--concurrency=3") as worker:
        running = [shop.query.enqueue("go")] if task == "query" else []
        value_of(shop.query.enqueue())
        with outage():
            results = [getattr(shop, task).enqueue() for _ in range(12)]
            (shown,) = wait_until(lambda: [one for one in workers_of(queue) if one.problem])
            assert shown.problem == "The database 'default' is not available."
            worker.wait_for("takes no jobs until it is back")
        Group.objects.create(name="go")
        for result in (*running, *results):
            value_of(result)
        assert worker.stop() == 0


@pytest.mark.parametrize("task", ["query_before_and_after", "query_before_and_after_async"])
def test_a_job_that_notices_only_after_the_outage_spends_no_attempt(shop, manage, tmp_path, task):
    gate = tmp_path / "gate"
    with manage("queuedeck_worker") as worker:
        result = getattr(shop, task).enqueue(str(gate))
        wait_until(lambda: get_queue("default").get_job(result.id.partition(":")[2]).progress)
        with outage():
            shop.query.enqueue()
            worker.wait_for("takes no jobs until it is back")
        worker.wait_for("'default' is back")
        gate.touch()
        value_of(result)


def test_a_restart_that_no_other_job_met_counts_as_an_outage():
    watch, now = OutageWatch(Worker()), time.monotonic()
    assert watch.was_down_since("default", now - 24 * 3600)  # The tests started this server.
    assert not watch.was_down_since("default", now)


def test_a_job_that_ends_its_own_session_fails_as_any_other(shop, manage):
    with manage("queuedeck_worker"):
        result = shop.end_own_session.enqueue()
        wait_until(lambda: result.refresh() or result.is_finished)
        assert result.errors[0].exception_class_path == "django.db.utils.OperationalError"


def test_a_stopped_job_leaves_no_session_or_transaction_behind(shop, manage):
    with manage("queuedeck_worker", "--concurrency=1", CONN_MAX_AGE=None):
        result = shop.loop_in_a_transaction.enqueue()
        queue, job_id = get_queue("default"), result.id.partition(":")[2]
        session = wait_until(lambda: queue.get_job(job_id).progress)
        queue.cancel_job(job_id)
        wait_until(lambda: session not in other_sessions())
        assert value_of(shop.query.enqueue())[1] != session
        assert not Group.objects.filter(name="uncommitted").exists()
