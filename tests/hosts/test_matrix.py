"""Runs the Django tests again in other host projects, each only those that it can affect.

The main run is Django 5.2 on SQLite, with time zones and no routers. The other tests of this
folder set up a project of their own for a bare user model and for each router alone.
"""

import json
import subprocess
import sys

import pytest

from tests.hosts import routers
from tests.queuedeck.site.programs import environment
from tests.support import ROOT, sql_servers

pytestmark = pytest.mark.timeout(600)

DJANGO_6 = ROOT / ".tools" / "django6" / "bin" / "python"
WITHOUT_TIME_ZONES = {"USE_TZ": False, "TIME_ZONE": "Asia/Kolkata"}

# What reads and writes Queuedeck's tables.
TABLES = [
    "queuedeck/auth",
    "queuedeck/admin/test_admin.py",
    "api/test_authentication.py",
    "api/test_console.py",
    "queuedeck/services/queries/test_bulk.py",
    "queuedeck/services/queries/test_charts.py",
    "api/test_figures.py",
    "queuedeck/services/queries/test_idle_queues.py",
    "queuedeck/services/queries/test_job_types.py::test_two_processes_that_look_at_once_add_once",
    "queuedeck/services/queries/test_job_types.py::test_any_text_can_be_a_name",
    "queuedeck/services/actions/test_access.py",
    "queuedeck/services/actions/test_actions.py",
    "queuedeck/services/actions/test_confirmations.py",
    "queuedeck/services/actions/test_reads.py",
    "hosts/test_tables.py",
    "hosts/test_naive_times.py",
    "dashboard/test_pages.py",
    "queuedeck/site/test_duties.py",
    "queuedeck/alerts/test_delivery.py::test_many_processes_send_one_message",
    "queuedeck/alerts/test_delivery.py::test_names_that_a_database_could_confuse_or_refuse",
    "queuedeck/alerts/test_delivery.py::test_a_silence_outlasts_its_alert",
    "queuedeck/team/test_team.py",
]
# What needs a "default" database: the project's own transactions, and `migrate`.
DEFAULT_DATABASE = [
    "queuedeck/tasks/test_outbox.py",
    "queuedeck/tasks/test_outbox_commits.py",
    "queuedeck/tasks/test_stuck_outbox.py",
    "queuedeck/tasks/test_task_times.py",
    "hosts/test_bare_user.py",
    "hosts/test_migrations.py",
]
TIMES = ["api/test_jobs.py", "api/test_schedulers.py", "queuedeck/tasks/test_tasks.py"]
# What else leans on Django: its tasks, forms, templates, checks and commands.
FRAMEWORK = [
    "queuedeck/admin/test_custom_host.py",
    "api/test_bad_input.py",
    "queuedeck/tasks/test_checks.py",
    "queuedeck/tasks/test_example.py",
    "queuedeck/tasks/test_schedules.py",
    "queuedeck/tasks/test_testing.py",
    "hosts/test_persistence.py",
    "dashboard/test_bad_input.py",
]
# Tests among TABLES that themselves ask for the "default" database.
NAMING_DEFAULT = [
    "queuedeck/auth/test_access_log.py::test_a_projects_other_users_stay_out_of_the_log",
    "queuedeck/services/actions/test_access.py::test_a_request_with_a_token_only_reads",
    "queuedeck/services/actions/test_reads.py::test_models_without_tables_do_not_break_dumpdata",
]


def run_tests(files, python=sys.executable, leave_out=(), **settings):
    command = [python, "-m", "pytest", "-q", "--tb=short", "--show-capture=no", "--maxfail=10"]
    command += ["-p", "no:cacheprovider", "-p", "tests.hosts.plugin"]
    command += [f"--deselect=tests/{test}" for test in leave_out]
    done = subprocess.run(
        [*command, *(f"tests/{file}" for file in files)],
        cwd=ROOT,
        env=environment(TEST_SETTINGS=json.dumps(settings)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0, "The run failed: see its output."
    assert "skipped" not in done.stdout.splitlines()[-1]


def test_mysql_without_time_zones():
    with sql_servers.mysql() as database:
        files = [*TABLES, *DEFAULT_DATABASE, *TIMES]
        run_tests(files, DATABASES={"default": database}, **WITHOUT_TIME_ZONES)


def test_postgresql_on_django_6():
    assert DJANGO_6.exists(), "Django 6 is not installed. Run `make setup`."
    version = subprocess.check_output([DJANGO_6, "-m", "django", "--version"], text=True)
    assert version.startswith("6.")
    with sql_servers.postgres() as database:
        files = [*TABLES, *DEFAULT_DATABASE, *TIMES, *FRAMEWORK]
        files.append("queuedeck/tasks/postgres_connections.py")
        run_tests(files, DJANGO_6, DATABASES={"default": database})


def test_routers_with_an_empty_default_and_a_replica_that_lags(tmp_path):
    own = [f"{routers.__name__}.{name}" for name in ("Accounts", "PrimaryAndReplica")]
    run_tests(
        TABLES,
        leave_out=NAMING_DEFAULT,
        DATABASES=routers.databases(tmp_path),
        DATABASE_ROUTERS=["queuedeck.routers.WithUsers", *own],
    )
