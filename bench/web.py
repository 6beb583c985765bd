"""`queuedeck serve` on the stage's Redis, and a lean client for timing any site."""

import io
import json
import os
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from tests.queuedeck.site.programs import QUEUEDECK, Browser, Program, run, site_of
from tests.support import wait_until


class Site:
    def __init__(self, url, token=None, cookies=(), program=None):
        self.url = url.rstrip("/")
        self.cookies = dict(cookies)
        self.program = program
        self.data = None  # Its data directory.
        self._token = token
        self._link = HTTPConnection(urlsplit(url).netloc, timeout=600)

    def call(self, path, body=None, method=None):
        """The answer's body. The API gets the token, and pages the session."""
        headers = {"Content-Type": "application/json"}
        if self._token and path.startswith(("/api/", "/metrics")):
            headers["Authorization"] = f"Bearer {self._token}"
        elif self.cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        payload = None if body is None else json.dumps(body)
        self._link.request(method or ("POST" if payload else "GET"), path, payload, headers)
        answer = self._link.getresponse()
        content = answer.read()
        assert answer.status < 300, f"{answer.status} for {path}: {content[:300]}"
        return content

    def api(self, path, body=None):
        return json.loads(self.call(f"/api/v1{path}", body))

    def follow(self, path):
        """Every page of a REST list."""
        while path:
            page = self.api(path)
            yield page
            path = page["next"] and page["next"].partition("/api/v1")[2]

    def reconnect(self):
        """The server closes a connection that has been idle."""
        self._link.close()

    def median_ms(self, path, repeats=20, body=None):
        self.reconnect()
        times = []
        for _ in range(repeats + 2):
            start = time.perf_counter()
            self.call(path, body)
            times.append(time.perf_counter() - start)
        return median(times[2:]) * 1000


def resident_mb(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def serve(stage, queues):
    """Yields once the site lists that many queues."""
    with tempfile.TemporaryDirectory() as data, redirect_stdout(io.StringIO()):
        place = ("--data-dir", data)
        with Program(
            *QUEUEDECK, "serve", "--redis", stage.server.url, "--port", 0, *place
        ) as server:
            link, browser = server.link(), Browser()
            browser.get(link)
            if "sessionid" not in browser.cookies:
                browser.submit(link)
            token = run(*QUEUEDECK, "token", "bench", "--role", "admin", *place).stdout.strip()
            site = Site(site_of(link), token, browser.cookies, server)
            site.data = data
            wait_until(lambda: len(site.api("/queues")["results"]) == queues, 60, interval=0.2)
            yield site
