"""One release's processes. Both releases share a Redis, a database and a working directory."""

import re
import signal
import subprocess
import sys

from tests.chaos.stage import Process
from tests.queuedeck.site.programs import Browser, run
from tests.support import ROOT, wait_until

PATIENCE = 120


def unpack(commit, directory):
    directory.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x"], cwd=directory, input=archive.stdout, check=True)
    return directory


class Release:
    def __init__(self, name, source, directory, url, stack):
        self.name, self._directory, self._stack = name, directory, stack
        self._command = sys.executable, source / "manage.py"
        self._variables = {
            "RELEASE": name,
            "PYTHONPATH": source,
            "QUEUEDECK_REDIS_URL": url,
            "QUEUEDECK_DATA_DIR": directory / "site",
            "DJANGO_SETTINGS_MODULE": "queuedeck.site.settings",
        }
        self._services = []
        self._http = stack.enter_context(Browser())

    def manage(self, *arguments):
        return run(*self._command, *arguments, cwd=self._directory, **self._variables).stdout

    def start(self):
        self._services.append(self._start("site", *self._command, "serve", "--port", 0))
        log = self._directory / f"{self.name}-site.log"
        found = wait_until(lambda: re.search(r"on port (\d+)", log.read_text()), PATIENCE, 0.2)
        self._site = f"http://127.0.0.1:{found[1]}"
        self._services.append(self._start("worker", *self._command, "worker", "project"))
        self._producer = self._start("producer", sys.executable, "producer.py")
        self._bearer = {"Authorization": f"Bearer {self.manage('token', 'admin').strip()}"}
        link = self.manage("login-link", "admin")
        self._http.get(self._site + re.search(r"/login/\S+", link)[0])

    @property
    def has_crashed(self):
        return any(process.has_ended for process in (*self._services, self._producer))

    def page(self, path):
        return self._http.get(self._site + path, allow_redirects=False, timeout=PATIENCE)

    def api(self, method, path, **body):
        url, options = f"{self._site}/api/v1{path}", {"headers": self._bearer, "timeout": PATIENCE}
        return self._http.request(method, url, json=body or None, **options)

    def stop_producer(self):
        (self._directory / f"stop-{self.name}").touch()
        wait_until(lambda: self._producer.has_ended, PATIENCE, 0.2)

    def stop(self):
        self.stop_producer()
        for process in self._services:
            process.end(signal.SIGTERM)

    def _start(self, name, *command):
        log = self._directory / f"{self.name}-{name}.log"
        process = Process(log, *command, cwd=self._directory, **self._variables).start()
        self._stack.callback(process.end)
        return process
