"""Two releases of a project, each in a folder of its own, run by real worker processes."""

import json
import signal
import sys

import pytest

from queuecore import ops
from tests.queuedeck.site.programs import Program, run
from tests.support import ROOT, wait_until

SETTINGS = """
SECRET_KEY = "test"
USE_TZ = True
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "queuedeck", "reports"]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": {database!r}}}}}
QUEUEDECK = {queuedeck}
"""
JOBS = """
from datetime import UTC, datetime
from queuedeck.jobs import handler, schedule
from queuedeck.worker import schedules

schedules.INTERVAL_SECONDS, schedules.REMOVAL_SECONDS = 0.1, 1

@handler("reports")
def report(job):
    return job.data

schedule("warm-up", "reports", pattern="0 0 1 1 *", immediately=True)
schedule("sale", "reports", every=60, end=datetime(2020, 1, 1, tzinfo=UTC))
"""
FIRST = """
schedule("daily", "reports", pattern="0 6 1 1 *")
schedule("retired", "reports", pattern="0 6 1 1 *")
"""
SECOND = """
schedule("daily", "reports", pattern="0 7 1 1 *")
schedule("added", "reports", pattern="0 7 1 1 *")
"""
DJANGO = (sys.executable, "-m", "django")


@pytest.fixture
def release(tmp_path, redis_url, prefix):
    """Writes a release, and returns the keywords that run a command in it."""

    def write(name, declarations):
        (app := tmp_path / name / "reports").mkdir(parents=True)
        queuedeck = json.dumps({"REDIS_URL": redis_url, "PREFIX": prefix})
        settings = SETTINGS.format(database=str(tmp_path / "db"), queuedeck=queuedeck)
        (app.parent / "settings.py").write_text(settings)
        (app / "__init__.py").touch()
        (app / "jobs.py").write_text(JOBS + declarations)
        return {"cwd": app.parent, "DJANGO_SETTINGS_MODULE": "settings", "PYTHONPATH": ROOT}

    return write


def worker(release):
    program = Program(*DJANGO, "queuedeck_worker", **release)
    program.wait_for("serves reports")
    return program


def test_a_rolling_deploy_and_a_rollback(release, connection, raw):
    first, second = release("first", FIRST), release("second", SECOND)
    run(*DJANGO, "migrate", **first)
    queue = connection.queue("reports")

    def hours():
        found = {one.id: one.pattern for one in queue.get_job_schedulers()}
        assert {"warm-up", "sale"} <= found.keys()
        return {name: int(found[name][2]) for name in found.keys() - {"warm-up", "sale"}}

    def wait_for_surveys(count):
        """Until each live release has looked at the queue so many more times."""
        for _ in range(count):
            key = ops.ref(queue).key("ext:declarers")
            seen = {name: at for name, at in raw.hgetall(key).items() if name.startswith("release")}
            wait_until(lambda: all(raw.hget(key, name) != at for name, at in seen.items()))  # noqa: B023

    with worker(first) as old:
        wait_until(lambda: queue.counts()["completed"] == 1)
        assert hours() == {"daily": 6, "retired": 6}
        queue.pause_job_scheduler("daily")

        with worker(second) as new:
            assert hours() == {"daily": 7, "retired": 6, "added": 7}
            added = queue.get_job_scheduler("added")
            old.stop(signal.SIGKILL)
            with worker(first):
                wait_for_surveys(15)  # Longer than an undeclared schedule lasts.
                assert hours() == {"daily": 7, "retired": 6, "added": 7}
                assert queue.get_job_scheduler("added").fields == added.fields

                new.stop()
                wait_until(lambda: hours() == {"daily": 6, "retired": 6})

        # The worker that was killed would count as alive for another minute.
        key = ops.ref(queue).key("ext:declarers")
        (killed,) = (name for name in raw.hkeys(key) if name.startswith("worker"))
        raw.hset(key, killed, "0 " + raw.hget(key, killed).split()[1])
        with worker(second):
            wait_until(lambda: hours() == {"daily": 7, "added": 7})

    assert queue.get_job_scheduler("daily").paused
    assert queue.get_job_scheduler("sale").health == "ended"
    assert queue.counts()["completed"] == 1


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ('schedule("nightly", "reports", pattern="*/90 * * * *")', "does not step by 90"),
        ('schedule("nightly", "other:reports", every=60)', "no connection 'other'"),
    ],
)
def test_check_names_a_bad_declaration(release, declaration, cause):
    output = run(*DJANGO, "check", ok=False, **release("bad", declaration)).stderr
    assert "(queuedeck.E007) The schedule 'nightly' in reports.jobs is not valid" in output
    assert cause in output
