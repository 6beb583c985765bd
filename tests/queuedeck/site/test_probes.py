"""`--health-port`, on real worker processes."""

import os
import signal
import socket
from contextlib import ExitStack, closing, suppress

import pytest
import requests

from queuecore import Connection
from tests.queuedeck.site.programs import QUEUEDECK, Program, run
from tests.support import free_port, wait_until
from tests.support.redis_server import RedisServer

# The thresholds are shortened, so that the tests need not wait for them.
MODULE = """
import os, pathlib, time
from queuecore.worker import Worker, probes, supervisor
from queuecore.worker.background import services, watchdog

probes.UNABLE_AFTER, services._ANSWER_WITHIN, watchdog._LOOP_IS_BLOCKED = 2, 0.5, 0.5
supervisor._FREE_CRASHES = 2
worker = Worker(os.environ["QUEUEDECK_REDIS_URL"], concurrency=2)

def wait_for_file(path):
    while not pathlib.Path(path).exists():
        time.sleep(0.02)

async def block(job):
    wait_for_file(job.data)

def ail(job):
    worker.report_problem("The database is down.")

worker.register("jobs", lambda job: wait_for_file(job.data), name="wait")
worker.register("jobs", block, name="block")
worker.register("jobs", ail, name="ail")
worker.on_start(lambda: pathlib.Path("crash").exists() and os._exit(3))
"""


class Probed:
    def __init__(self, server, folder, processes):
        (folder / "work.py").write_text(MODULE)
        self.server, self.port, self.gate = server, free_port(), folder / "gate"
        self.command = [
            *(*QUEUEDECK, "worker", "work", "--redis", server.url, "--data-dir", folder / "data"),
            *("--processes", processes, "--health-port", self.port, "--health-host", "127.0.0.1"),
        ]
        self.program = Program(*self.command, cwd=folder)
        self.connection = Connection(server.url)
        self.queue = self.connection.queue("jobs")

    def get(self, path, method="GET"):
        return requests.request(method, f"http://127.0.0.1:{self.port}{path}", timeout=30)

    def statuses(self):
        with suppress(requests.ConnectionError):
            return self.get("/live").status_code, self.get("/ready").status_code
        return None

    def reaches(self, live, ready):
        wait_until(lambda: self.statuses() == (live, ready), 60, interval=0.05)

    def pids(self, count):
        def listed():
            found = {worker.pid for worker in self.connection.list_workers(["jobs"])}
            return len(found) == count and found

        return wait_until(listed, 60, interval=0.05)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(processes=1):
            probed = Probed(stack.enter_context(RedisServer()), tmp_path, processes)
            stack.enter_context(closing(probed.connection))
            stack.enter_context(probed.program)
            stack.callback(probed.gate.touch)
            probed.reaches(200, 200)
            return probed

        yield start


def test_an_outage_of_redis_fails_readiness_and_never_liveness(start):
    probed = start(processes=2)
    first = probed.pids(2)
    os.kill(probed.server.process.pid, signal.SIGSTOP)
    try:
        probed.reaches(200, 503)
    finally:
        os.kill(probed.server.process.pid, signal.SIGCONT)
    probed.reaches(200, 200)

    probed.server.stop()
    probed.reaches(200, 503)
    # Its replacement starts while Redis is away.
    os.kill(min(first), signal.SIGKILL)
    probed.program.wait_for("Starting another")
    assert probed.statuses() == (200, 503)
    probed.server.start()
    probed.reaches(200, 200)


def test_one_frozen_or_blocked_process_of_two_fails_liveness(start):
    probed = start(processes=2)
    pid = min(probed.pids(2))
    os.kill(pid, signal.SIGSTOP)
    try:
        probed.reaches(503, 503)
        wait_until(lambda: probed.get("/live").text == f"Worker process {pid} is blocked.\n")
    finally:
        os.kill(pid, signal.SIGCONT)
    probed.reaches(200, 200)

    probed.queue.add("block", str(probed.gate))
    probed.reaches(503, 503)
    probed.gate.touch()
    probed.reaches(200, 200)


def test_a_busy_worker_passes_and_a_stopping_one_is_live_but_not_ready(start, tmp_path):
    probed = start()
    probed.queue.add_bulk([{"name": "wait", "data": str(probed.gate)}] * 3)
    wait_until(lambda: probed.queue.counts()["active"] == 2)
    with ExitStack() as idle:
        for _ in range(100):
            idle.enter_context(socket.create_connection(("127.0.0.1", probed.port)))
        probed.reaches(200, 200)
    assert probed.get("/ready?full=1", "HEAD").status_code == 200
    assert probed.get("/health").text == "The probes are /live and /ready.\n"
    taken = run(*probed.command, cwd=tmp_path, ok=False).stderr
    assert f"The health port {probed.port} cannot be used" in taken and "Traceback" not in taken

    probed.program.process.terminate()
    probed.reaches(200, 503)
    probed.gate.touch()
    assert probed.program.process.wait(60) == 0 and probed.queue.counts()["completed"] == 2


def test_a_reported_problem_fails_readiness_and_a_crash_loop_liveness(start, tmp_path):
    probed = start()
    probed.queue.add("ail")
    probed.reaches(200, 503)
    (tmp_path / "crash").touch()
    os.kill(min(probed.pids(1)), signal.SIGKILL)
    wait_until(lambda: "keeps crashing" in probed.get("/live").text, 60, interval=0.05)
