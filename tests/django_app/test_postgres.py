"""The tests that depend on the database, on a real PostgreSQL."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.site.programs import run
from tests.support import ROOT, find_program, wait_until


@pytest.fixture
def postgres():
    """The DATABASES entry of a new server that listens on a socket only."""
    directory = tempfile.mkdtemp(prefix="postgres-")
    who = {"cwd": directory}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        who["user"] = "nobody"
        shutil.chown(directory, "nobody")
    data = f"{directory}/data"
    initdb = [find_program("initdb"), data, "--username=test", "--auth=trust", "--no-sync"]
    subprocess.run([*initdb, "--encoding=UTF8", "--locale=C"], check=True, **who)
    command = [find_program("postgres"), "-D", data, "-k", directory, "-h", "", "-p", "5432", "-F"]
    with subprocess.Popen(command, **who) as server:
        try:
            status = Path(data, "postmaster.pid")
            wait_until(lambda: status.exists() and "ready" in status.read_text())
            where = {"HOST": directory, "PORT": 5432, "USER": "test", "NAME": "postgres"}
            yield {"ENGINE": "django.db.backends.postgresql", **where}
        finally:
            server.send_signal(signal.SIGQUIT)
    shutil.rmtree(directory)


def test_outbox_connections_and_duties(postgres):
    files = [
        "django_app/test_outbox.py",
        "django_app/postgres_connections.py",
        "site/test_duties.py",
    ]
    done = run(
        *(sys.executable, "-m", "pytest", "-q", "--durations=12", "-p", "no:cacheprovider", *files),
        cwd=ROOT / "tests",
        DJANGO_SETTINGS_MODULE="tests.django_app.settings",
        TEST_DATABASE=json.dumps(postgres),
    )
    print(done.stdout)
    assert "skipped" not in done.stdout
