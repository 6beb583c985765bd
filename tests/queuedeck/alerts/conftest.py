import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from queuedeck.auth.access import Caller
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.services.actions import perform
from queuedeck.services.alerts import checking, delivery
from queuedeck.services.alerts.rules import create_default_rules
from queuedeck.services.alerts.snapshot import Snapshot
from queuedeck.services.known_queues import remember
from tests.api.conftest import api, api_for  # noqa: F401
from tests.dashboard.conftest import console, web  # noqa: F401

CONSOLE = "https://ops.example.com/queues/"
HOOK_SECRET = "s3cret-hook-path"


class Receiver(ThreadingHTTPServer):
    """Stands where a chat service or a watchdog would, on this machine."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.down = set()  # Paths that answer 500.
        self.messages, self.refused, self.pings = [], 0, 0

    def url(self, path, scheme="json"):
        return f"{scheme}://127.0.0.1:{self.server_port}/{path}"

    @property
    def titles(self):
        return [message["title"] for message in self.messages]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.pings += 1
        self.answer(200)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if is_down := self.path[1:] in self.server.down:
            self.server.refused += 1
        else:
            self.server.messages.append(message | {"path": self.path[1:]})
        self.answer(500 if is_down else 200)

    def answer(self, status):
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver(deck):
    """The channel `ops`."""
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        deck(ALERT_CHANNELS={"ops": server.url(HOOK_SECRET)}, CONSOLE_URL=CONSOLE)
        yield server
        server.shutdown()


class Watch:
    """Does what the two duties do, by a clock that a test moves on."""

    def __init__(self):
        self.ahead, self.causes = timedelta(), {}

    def now(self):
        return datetime.now(UTC) + self.ahead

    def check(self, after=0):
        self.ahead += timedelta(seconds=after)
        checking.check(Snapshot(Caller.system(), self.now()), self.causes)

    def __call__(self, after=0):
        """Returns the rule and queue of each alert that is firing."""
        self.check(after)
        delivery.deliver(clock=self.now)
        return sorted(Alert.objects.filter(status="firing").values_list("rule__name", "queue"))

    def settle(self, seconds=31):
        """Long enough for a condition to count as lasting, or as gone."""
        self()
        return self(after=seconds)


@pytest.fixture
def watch(deck):
    return Watch()


@pytest.fixture
def defaults(deck):
    create_default_rules()  # A test that empties the database may have run before.


@pytest.fixture
def rule(deck):
    """`rule(when="backlog", above=2)` adds one. The default rules are out of the way."""
    create_default_rules()
    AlertRule.objects.update(deleted=True)

    def add(name="Rule", **values):
        arguments = {"name": name, **values}
        return perform(Caller.system(), "create_alert_rule", arguments=arguments).value

    return add


@pytest.fixture
def jobs(connection, deck):
    """`jobs("mail", 3)` adds them and returns the queue, which needs no scan to be found."""

    def add(name, count=1, **options):
        queue = connection.queue(name)
        queue.add_bulk([{"name": "work", **options}] * count)
        remember(name)
        return queue

    return add
