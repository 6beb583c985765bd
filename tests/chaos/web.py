"""A bulk retry through the REST API, in the middle of which the web server is killed."""

import itertools
import threading
from contextlib import suppress

import requests

from tests.chaos.workload import ALWAYS, PREFIX
from tests.queuedeck.site.programs import QUEUEDECK, Browser, run
from tests.support import free_port
from tests.support.proxy import Proxy

# The slice that Redis runs and the server never hears of.
FATAL_SLICE = 4
FEWEST_JOBS = 2500


class BulkRetry:
    def __init__(self, stage):
        self.stage = stage
        # Behind the common proxy, so the server suffers the same faults as everyone.
        self.proxy = stage.enter_context(Proxy(stage.proxy.port))
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/api/v1/operations"
        self.flags = ["--data-dir", stage.directory / "site"]
        target = ["--redis", self.proxy.url, "--prefix", PREFIX, "--port", port]
        self.server = stage.start("web", *QUEUEDECK, "serve", *self.flags, *target)
        self.http = stage.enter_context(Browser())

    def play(self, producer, count):
        stage = self.stage
        while (missing := count - producer.stored) > 0:
            producer.add("refunds", [producer.item({"failures": ALWAYS}) for _ in range(missing)])
            stage.rest(0.1)
        self._wait_for_server()
        token = run(*QUEUEDECK, "token", "chaos", "--role", "admin", *self.flags).stdout.strip()
        self.http.headers["Authorization"] = f"Bearer {token}"
        stage.until(lambda: not stage.is_busy("refunds"))

        slices, killed = itertools.count(1), threading.Event()

        def kill_at_a_slice(command):
            if command[0] == b"EVALSHA" and b"retry" in command and next(slices) == FATAL_SLICE:
                self.server.end()
                stage.ledger.write("fault", name="web server killed in a bulk retry")
                killed.set()
            return False

        self.proxy.drop_reply = kill_at_a_slice
        order = {"action": "retry", "queue": "refunds", "state": "failed"}
        stage.until(lambda: self._ask("POST", json=order) != 503)
        stage.until(killed.is_set)
        self.server.start()
        self._wait_for_server()
        stage.ledger.write("operation", **stage.until(self._ended_operation))

    def _wait_for_server(self):
        def answers():
            # It refuses to start while Redis is down.
            if self.server.has_ended:
                self.server.end()
                self.server.start()
            return self._ask("GET")

        self.stage.until(answers)

    def _ask(self, method, **options):
        """The status, or None if the server is gone."""
        with suppress(requests.ConnectionError):
            answer = self.http.request(method, self.url, timeout=60, **options)
            assert answer.status_code in (200, 202, 401, 503), answer.text
            return answer.status_code
        return None

    def _ended_operation(self):
        self.stage.rest(0.4)
        (operation,) = self.http.get(self.url, timeout=60).json()["results"]
        # Opening it also resumes it, once the dead server's hold has run out.
        operation = self.http.get(operation["url"], timeout=60).json()
        fields = {name: operation[name] for name in ("status", "total", "changed", "skipped")}
        return fields if operation["status"] != "running" else None
