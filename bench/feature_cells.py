"""Runs inside a site, for `bench.features`: drives the interfaces, and counts what each costs."""

import html
import io
import json
import logging
import re
import shlex
import time
from contextlib import ExitStack, nullcontext
from functools import partial
from math import inf
from tempfile import NamedTemporaryFile
from types import SimpleNamespace
from unittest.mock import patch

import redis
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db.backends.utils import CursorWrapper
from django.test import Client, override_settings

from bench import feature_data
from bench.feature_rows import FEATURES
from bench.site_reads import PLAIN_STATIC_FILES
from bench.stage import Stage
from queuecore.transport.pool import ConnectionPool
from queuedeck.conf import get_config
from queuedeck.connections import get_queue
from queuedeck.models.operations import Operation
from queuedeck.services.known_queues import KnownQueues, known_queues, remember
from tests.support import wait_until

INTERFACES = {
    "python": "Python",
    "rest": "REST",
    "page": "page",
    "admin": "admin",
    "cli": "command",
}
WARM_UP = 20  # A size that is run first and not reported, which loads the code and the templates.
ASKED = re.compile(r'name="asked" value="([^"]*)"')


class Driver:
    """A method for each interface. Each goes on until the work is done, and fails if it is not."""

    def __init__(self, size):
        self.size, self.queue = size, None
        self.client = Client(SERVER_NAME="localhost")
        self.client.force_login(User.objects.create_superuser("bench"))

    def python(self, work):
        work(get_queue(self.queue), self.size)

    def rest(self, path, method="GET", body=None):
        content = self._file() if body == "{file}" else self._fill(json.dumps(body or {}))
        path = self._fill(f"/api/v1{path}")
        while path:
            sent = "" if method == "GET" else content
            answer = self._read(self.client.generic(method, path, sent, "application/json"))
            reply = {} if "/export" in path else json.loads(answer or "{}")
            if reply.get("complete") is False and method == "POST":
                content = json.dumps(json.loads(content) | {"confirmation": reply["confirmation"]})
            else:  # A search goes on until it has a row.
                path = "progress" in reply and not reply.get("results") and reply.get("next")

    def page(self, path, fields=None):
        """With fields it is an action's dialog, and with None for those only its question."""
        path = self._fill(path)
        asked = self._asked(self.client.get(path))
        if not path.startswith("/actions/"):
            return
        preview = f"{path}{'&' if '?' in path else '?'}step=preview"
        while fields or asked.startswith("counting"):
            asked = self._asked(self.client.post(preview, self._form(fields, asked)))
            if not asked.startswith("counting"):
                break
        if fields is not None:
            answer = self.client.post(path, self._form(fields, asked))
            assert answer.status_code in (302, 303), self._read(answer)[-3000:]

    def admin(self, path, action=None, row=None, fields=None):
        """With an action it is run on that row, or on all that match, as in `page`."""
        path = self._fill(f"/admin/queuedeck{path}")
        if not action:
            return self._read(self.client.get(path))
        chosen = {"action": action, "_selected_action": self._fill(row or "{queue}/1")}
        chosen["select_across"] = int(not row)
        answer = self.client.post(path, chosen)
        for _ in range(0 if fields is None else 3):
            form = self._form(fields, self._asked(answer))
            if (
                answer := self.client.post(path, chosen | form | {"confirm": 1})
            ).status_code == 302:
                return None
        assert fields is None, self._read(answer)[-3000:]
        return self._read(answer)

    def cli(self, line):
        with NamedTemporaryFile() as file, io.TextIOWrapper(io.BytesIO()) as out:
            if "{file}" in line:
                file.write(self._file())
                file.flush()
            words = shlex.split(self._fill(line).replace("{file}", file.name))
            call_command("queuedeck", *words, stdout=out, stderr=out)

    def _fill(self, text):
        return text.replace("{queue}", self.queue)

    def _file(self):
        return feature_data.import_file(self.size)

    def _form(self, fields, asked):
        values = {
            name: io.BytesIO(self._file()) if value == "{file}" else self._fill(str(value))
            for name, value in (fields or {}).items()
        }
        return values | {"asked": asked}

    def _read(self, answer):
        text = answer.getvalue().decode()
        assert answer.status_code < 300, f"{answer.status_code}: {text[-3000:]}"
        return text

    def _asked(self, answer):
        return html.unescape("".join(ASKED.findall(self._read(answer))[:1]))


def _counted(owner, name, counts, key):
    original = getattr(owner, name)

    def call(*arguments):
        counts[key] += 1
        return original(*arguments)

    return patch.object(owner, name, call)


def _cost(stage, work):
    counts = {"Round trips": 0, "SQL queries": 0}
    stage.longest_call_ms()
    with (
        _counted(ConnectionPool, "_obey", counts, "Round trips"),
        _counted(CursorWrapper, "execute", counts, "SQL queries"),
        _counted(CursorWrapper, "executemany", counts, "SQL queries"),
    ):
        began, used, redis_used = time.perf_counter(), time.process_time(), stage.cpu_seconds()
        work()
        # A long operation goes on in a thread. Our looks at it are not its queries.
        while Operation.objects.filter(status="running").exists():
            counts["SQL queries"] -= 1
            time.sleep(0.02)
        counts["SQL queries"] -= 1
        ms, used = (time.perf_counter() - began) * 1000, time.process_time() - used
    cpu_ms = (used + stage.cpu_seconds() - redis_used) * 1000
    return {"ms": ms, "CPU ms": cpu_ms, **counts, "Longest call, ms": stage.longest_call_ms()}


def _cells(stage, size, features):
    stage.clear()
    call_command("flush", interactive=False, verbosity=0)
    # A change of settings forgets the last size's queues.
    with override_settings(QUEUEDECK=settings.QUEUEDECK), ExitStack() as stack:
        feature_data.fill(stage, size)
        wait_until(lambda: known_queues().names() and not known_queues().discovering, 60)
        # Further scans for queues would be charged to any cell. `bench.scale` measures them.
        stack.enter_context(patch.object(KnownQueues, "_rest", return_value=inf))
        driver = Driver(size)
        for number, feature in enumerate(features):
            for interface, how in feature.interfaces.items():
                driver.queue = feature.queue or f"own-{number}-{interface}"
                queue = get_queue(driver.queue)
                context = feature.prepare and feature.prepare(stage, queue, size)
                remember(driver.queue)
                arguments = how if isinstance(how, tuple) else (how,)
                title = f"{feature.title}: {INTERFACES[interface]}"
                with context or nullcontext():
                    cost = _cost(stage, partial(getattr(driver, interface), *arguments))
                yield title, cost
                assert feature.check(queue, size), f"{title} did not do its work"


@override_settings(STORAGES={"staticfiles": {"BACKEND": PLAIN_STATIC_FILES}})
def measure(usual):
    """Prints each figure's row, column and value."""
    call_command("migrate", verbosity=0)
    logging.getLogger("queuecore.worker").setLevel(logging.CRITICAL)  # Some jobs fail on purpose.
    url = get_config().redis_url
    stage = Stage(SimpleNamespace(url=url, client=partial(redis.Redis.from_url, url)))
    _, small, large = (dict(_cells(stage, n, FEATURES)) for n in (WARM_UP, usual, 10 * usual))
    figures = [
        (title, f"{name}{suffix}", costs[title][name])
        for title in small
        for name in small[title]
        for suffix, costs in (("", small), (" at 10x", large))
    ]
    print(json.dumps(figures))
