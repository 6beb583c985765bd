"""Real PostgreSQL and MySQL servers. Each listens on a socket only, and goes with its files."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support import find_program, wait_until

IS_ROOT = os.geteuid() == 0


@contextmanager
def postgres(durable=False):
    """Yields the server's entry for DATABASES. Only if `durable` do commits wait for the disk."""
    with tempfile.TemporaryDirectory(prefix="postgres-") as directory:
        who = {"cwd": directory}
        if IS_ROOT:  # PostgreSQL refuses to run as root.
            who["user"] = "nobody"
            shutil.chown(directory, "nobody")
        data = f"{directory}/data"
        initdb = [find_program("initdb"), data, "--username=test", "--auth=trust", "--no-sync"]
        _prepare([*initdb, "--encoding=UTF8", "--locale=C"], **who)
        command = [find_program("postgres"), "-D", data, "-k", directory, "-h", "", "-p", "5432"]
        command += [] if durable else ["-F"]
        with _serving(command, directory, "ready to accept", signal.SIGQUIT, **who):
            where = {"HOST": directory, "PORT": 5432, "USER": "test", "NAME": "postgres"}
            yield {"ENGINE": "django.db.backends.postgresql", **where}


@contextmanager
def mysql():
    """Yields the entry for DATABASES of a MySQL or a MariaDB, with its default collation."""
    program = os.environ.get("QUEUEDECK_TEST_MYSQL_SERVER") or find_program("mysqld")
    with tempfile.TemporaryDirectory(prefix="mysql-") as directory:
        socket, data = f"{directory}/mysql.sock", Path(directory, "data")
        options = ["--no-defaults", f"--datadir={data}", *(["--user=root"] if IS_ROOT else [])]
        options += ["--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0"]
        options += ["--skip-log-bin", "--performance-schema=0"]
        if "MariaDB" in _prepare([program, "--version"]):
            data.mkdir()
            options += ["--skip-grant-tables", "--character-set-server=utf8mb4"]
        else:
            _prepare([program, *options, "--initialize-insecure"])
            options += ["--mysqlx=0"]
        # Not UTC, as on many servers: the database's clock must not be taken for ours.
        options += ["--default-time-zone=-03:00", "--skip-networking", f"--socket={socket}"]
        with _serving([program, *options], directory, "ready for connections", signal.SIGKILL):
            where = {"HOST": socket, "USER": "root", "NAME": "", "TEST": {"NAME": "queuedeck"}}
            yield {"ENGINE": "django.db.backends.mysql", **where}


def _prepare(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def _serving(command, directory, ready, stop_signal, **options):
    log = Path(directory, "server.log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or ready in log.read_text(), timeout=90)
            assert server.poll() is None, log.read_text()
            yield
        finally:
            server.send_signal(stop_signal)
