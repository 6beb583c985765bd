import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress

import pytest

from queuecore import Worker
from tests.support import ROOT


@pytest.fixture
def make_worker(redis_url, prefix):
    return lambda url=redis_url, **options: Worker(url, prefix=prefix, **options)


@pytest.fixture
def worker(make_worker):
    return make_worker()


@pytest.fixture
def start():
    """Runs a worker on a thread until the test ends. Returns the future of what run() returns."""
    started = []

    def start(worker, **options):
        ended = Future()

        def run():
            try:
                ended.set_result(worker.run(**options))
            except BaseException as error:
                ended.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        started.append((worker, ended))
        return ended

    yield start
    for worker, _ in started:
        worker.stop(grace=0)
    for _, ended in started:
        ended.result(30)


@pytest.fixture
def gate():
    """What a handler waits on. Open at the end of the test, so that no thread is left behind."""
    event = threading.Event()
    yield event
    event.set()


def kill_family(pid):
    """A supervised child leads a process group of its own."""
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    for leader in (pid, *map(int, children.split())):
        with suppress(ProcessLookupError):
            os.killpg(leader, signal.SIGKILL)


@pytest.fixture
def spawn(redis_url, prefix, tmp_path):
    """Starts tests/queuecore/worker/app.py as a real process, in a process group of its own."""
    processes = []

    def spawn(**options):
        options = {"url": redis_url, "prefix": prefix, **options}
        log = tmp_path / f"worker-{len(processes)}.log"
        with log.open("w") as output:
            command = [sys.executable, "-m", "tests.queuecore.worker.app", json.dumps(options)]
            process = subprocess.Popen(command, cwd=ROOT, stderr=output, start_new_session=True)
        process.output = log.read_text
        processes.append(process)
        return process

    yield spawn
    for process in processes:
        kill_family(process.pid)
        process.wait()
        print(process.output())


@pytest.fixture
def run_python():
    options = {"cwd": ROOT, "capture_output": True, "text": True, "timeout": 60}
    return lambda code: subprocess.run([sys.executable, "-c", code], **options)
