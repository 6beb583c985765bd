"""The real server, with huge bodies, stalled clients, a silent Redis and a locked database."""

import os
import re
import resource
import select
import signal
import socket
import sqlite3
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from queuecore import Queue
from queuedeck.site.datadir import DataDir
from queuedeck.site.gateway import THREADS
from queuedeck.site.redis_slots import MAX_CALLS
from tests.queuedeck.site.programs import QUEUEDECK, Browser, Program, run, site_of
from tests.support import ROOT, wait_until
from tests.support.redis_server import RedisServer

MIB = 1024 * 1024
# The site as it is, but not willing to wait as long for a lock or for a client.
IMPATIENT = """
from queuedeck.site import gateway
from queuedeck.site.settings import *

DATABASES["default"]["OPTIONS"]["timeout"] = 0.2
gateway.IDLE_SECONDS = 3
QUEUEDECK["REDIS_TIMEOUT"] = 60  # But no call gives up on a silent Redis while a test runs.
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strain")
    (folder / "impatient.py").write_text(IMPATIENT)
    with RedisServer() as redis, ExitStack() as stack:
        place = {
            "QUEUEDECK_DATA_DIR": folder,
            "QUEUEDECK_REDIS_URL": redis.url,
            "DJANGO_SETTINGS_MODULE": "impatient",
            "PYTHONPATH": f"{folder}{os.pathsep}{ROOT}",
        }
        serve = (sys.executable, "-m", "django", "queuedeck_serve", "--port", "0")
        program = stack.enter_context(Program(*serve, **place))
        link = program.link()
        clients = {name: stack.enter_context(Browser()) for name in ("admin", "viewer", "owner")}
        clients["owner"].get(link)
        for role in ("admin", "viewer"):
            token = run(*QUEUEDECK, "token", f"{role}-2", "--role", role, **place).stdout.strip()
            clients[role].headers["Authorization"] = f"Bearer {token}"
        if hasattr(resource, "prlimit"):
            for pid in program.family():
                resource.prlimit(pid, resource.RLIMIT_DATA, (1024 * MIB,) * 2)
        url = site_of(link)
        yield SimpleNamespace(
            url=url, api=f"{url}api/v1", program=program, redis=redis, folder=folder, **clients
        )


def dense(size):
    """Parsed, this takes 25 times its size."""
    return b"[%b{}]" % (b"{}," * (size // 3 - 2))


@contextmanager
def begun(site, client, method, path, length=0):
    """A request whose client sends none of its body, and reads nothing."""
    address = urlsplit(site.url)
    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        link.settimeout(60)
        link.connect((address.hostname, address.port))
        link.sendall(
            f"{method} {path} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {length}\r\n"
            f"Authorization: {client.headers['Authorization']}\r\n\r\n".encode()
        )
        yield link


def status_of(link):
    return int(link.recv(12)[9:])


@pytest.mark.parametrize("path", ["queues/q/jobs", "queues/q/import", "queues/q/flows", "commands"])
def test_a_viewer_is_refused_before_sending_a_byte(site, path):
    with begun(site, site.viewer, "POST", f"/api/v1/{path}", 64 * MIB) as link:
        assert status_of(link) == 403


def test_a_viewer_who_sends_it_all_hears_the_refusal_and_is_audited(site):
    body = b'[{"name":"x","data":%b}]' % dense(63 * MIB)
    assert site.viewer.post(f"{site.api}/queues/denied/jobs", body).status_code == 403
    [entry] = site.admin.get(f"{site.api}/audit?queue=denied").json()["results"]
    assert entry["outcome"] == "denied"


def test_the_sign_in_form_takes_no_large_body(site):
    with begun(site, site.viewer, "POST", "/login", 60 * MIB) as link:
        assert status_of(link) == 413


def test_dense_data_up_to_its_limit_is_stored_exactly(site):
    data = dense(16 * MIB)
    url = f"{site.api}/queues/dense/jobs"
    assert site.admin.post(url, b'[{"name":"x","data":%b}]' % data).status_code == 201
    assert site.redis.client().hget("bull:dense:1", "data") in (data, data.decode())
    assert site.admin.delete(f"{site.api}/queues/dense").status_code == 204


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("jobs", b'[{"name":"x","data":%b}]'),
        ("jobs", b'{"name":"x","opts":{"a":%b}}'),
        ("flows", b'{"name":"x","children":%b}'),
        ("import", b'[{"name":"x","data":%b}]'),
        ("pause", b'{"reason":%b}'),
    ],
)
def test_a_dense_body_past_a_limit_is_refused(site, path, body):
    answer = site.admin.post(f"{site.api}/queues/refused/{path}", body % dense(63 * MIB))
    assert answer.status_code in (400, 413)
    assert re.search("16,777,216|500,000", answer.json()["detail"])


def assert_others_are_served(site):
    assert site.viewer.get(f"{site.url}healthz", timeout=30).status_code == 200
    assert site.owner.get(site.url, timeout=30).status_code == 200
    job = {"name": "x", "data": "x" * MIB}
    assert site.admin.post(f"{site.api}/queues/other/jobs", json=job, timeout=30).status_code == 201


def test_stalled_uploads_hold_nobody_up_and_are_dropped(site):
    with ExitStack() as stack:
        links = [
            stack.enter_context(begun(site, site.admin, "POST", "/api/v1/queues/q/jobs", length))
            for length in [100, 60 * MIB] * 2 * THREADS
        ]
        assert_others_are_served(site)
        assert {status_of(link) for link in links} == {408}


def test_stalled_downloads_hold_nobody_up(site):
    queue = Queue("exported", site.redis.url)
    queue.add_bulk([{"name": "x", "data": "x" * 20_000}] * 800)
    path = "/api/v1/jobs/export?queue=exported"
    with ExitStack() as stack:
        links = [stack.enter_context(begun(site, site.viewer, "GET", path)) for _ in range(20)]
        assert {status_of(link) for link in links} == {200}
        assert_others_are_served(site)
        # Each is broken off in the end, without the last chunk that would make it seem whole.
        wait_until(lambda: site.program.output.count("stopped reading") == len(links))
        with links[0].makefile("rb") as rest, suppress(ConnectionResetError):
            assert not rest.read().endswith(b"\r\n0\r\n\r\n")
    assert len(site.viewer.get(site.url + path[1:]).text.splitlines()) == 800


def test_a_silent_redis_leaves_threads_for_what_does_not_need_it(site):
    Queue("other", site.redis.url).add("x")
    with closing(site.redis.client()) as redis, ExitStack() as stack:
        os.kill(pid := redis.info()["process_id"], signal.SIGSTOP)
        stack.callback(os.kill, pid, signal.SIGCONT)
        paths = ["/api/v1/queues/other", "/api/v1/queues/other/jobs/1"] * 20
        links = [stack.enter_context(begun(site, site.viewer, "GET", path)) for path in paths]
        assert site.viewer.get(f"{site.url}healthz").json() == {"status": "down"}
        assert site.viewer.get(f"{site.api}/alerts").ok
        assert site.owner.get(f"{site.url}alerts").ok
        wait_until(lambda: len(select.select(links, [], [], 0)[0]) >= len(links) - MAX_CALLS)
        answered = select.select(links, [], [], 0)[0]
        assert {status_of(link) for link in answered} == {503}
        os.kill(pid, signal.SIGCONT)
        # Those that had a slot have waited all this time, and are served.
        assert [status_of(link) for link in links if link not in answered] == [200] * MAX_CALLS
    wait_until(lambda: site.viewer.get(f"{site.url}healthz").ok)


def test_a_locked_database_is_named_in_every_interface(site):
    Queue("locked", site.redis.url).add("x")
    with closing(sqlite3.connect(DataDir(site.folder).database)) as other, Browser() as stranger:
        other.execute("BEGIN IMMEDIATE")
        ticked = {"action": "pause_queue", "_selected_action": "locked", "confirm": "1"}
        answers = [
            site.admin.post(f"{site.api}/queues/locked/pause"),
            site.owner.submit(f"{site.url}actions/pause_queue/locked/~"),
            site.owner.submit(f"{site.url}admin/queuedeck/queue/", **ticked),
            stranger.submit(f"{site.url}login", username="ann", password="wrong"),
        ]
    for answer in answers:
        assert (answer.status_code, "database is locked" in answer.text) == (503, True), answer.url
    assert not site.admin.get(f"{site.api}/queues/locked").json()["paused"]
