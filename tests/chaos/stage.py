"""The servers and processes of a run."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from random import Random

from queuecore import Connection
from queuecore.errors import RedisUnavailable
from queuecore.model.states import FINISHED
from tests.chaos.endings import Stamp
from tests.chaos.ledger import Ledger
from tests.chaos.servers import TOPOLOGIES
from tests.chaos.workload import LEASE_MS, NODE_SLOTS, PREFIX
from tests.queuedeck.site.programs import environment
from tests.support import ROOT, find_program


class Aborted(Exception):
    """The run is out of time, or is being ended."""


class Process:
    """A program that can be started again and again, with its children."""

    def __init__(self, log, *command, cwd=ROOT, **variables):
        self._log, self._command = log, list(map(str, command))
        self._cwd, self._variables = cwd, variables
        self._process = None

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._cwd,
                env=environment(**self._variables),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    @property
    def pid(self):
        return self._process.pid

    @property
    def has_ended(self):
        return self._process.poll() is not None

    def send(self, number):
        # Once it has been waited for, its id may be someone else's.
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def end(self, how=signal.SIGKILL):
        self.send(how)
        self._process.wait(60)
        self._process.stdin.close()


class Stage(ExitStack):
    def __init__(self, directory, seed, time_limit, plant):
        super().__init__()
        self.directory, self._seed, self._plant = directory, seed, plant
        self._deadline = time.monotonic() + time_limit
        self.aborted = threading.Event()
        self.ours, self.nodes, self.supervisors, self.task_workers = [], [], [], []

    def build(self, topology):
        self.ledger = self.enter_context(closing(Ledger(self.directory)))
        self.redis = TOPOLOGIES[topology](self)
        self.url, self.proxy = self.redis.url, self.redis.proxy
        self.connection = self.enter_context(Connection(self.url, PREFIX, middleware=[Stamp]))

    def dice(self, name):
        return Random(f"{self._seed} {name}")

    def start(self, name, *command, **options):
        process = Process(self.directory / f"{name}.log", *command, **options).start()
        self.callback(process.end)
        return process

    def start_workers(self):
        shared = {"directory": str(self.directory)}
        kinds = {"asyncio": {}, "threads": {"threads": True}, "hour-ahead": {"skew": 3600}}
        kinds["batches"] = {"batch": True}
        for name, options in kinds.items():
            given = {**shared, **options, "name": name, "url": self.url, "plant": self._plant}
            command = (sys.executable, "-m", "tests.chaos.worker", json.dumps(given))
            self.ours.append(self.start(name, *command))
        for name in ("unruly-1", "unruly-2"):
            given = json.dumps({**shared, "name": name, "url": self.url})
            self.supervisors.append(
                self.start(name, sys.executable, "-m", "tests.chaos.unruly", given)
            )
        shared |= {"redis": self.redis.node_options, "prefix": PREFIX, "slots": NODE_SLOTS}
        shared["lease"] = LEASE_MS
        for name in ("node-1", "node-2"):
            script, given = ROOT / "tests/chaos/worker.js", json.dumps({**shared, "name": name})
            self.nodes.append(self.start(name, find_program("node"), script, given))

    def is_busy(self, queue):
        counts = self.connection.queue(queue).counts()
        return any(count for state, count in counts.items() if state not in FINISHED)

    def rest(self, seconds):
        """Every loop of a run waits here, so each ends when the run does."""
        if self.aborted.wait(seconds) or time.monotonic() > self._deadline:
            raise Aborted

    def until(self, condition):
        """Returns its first true value, however often Redis is away."""
        while True:
            with suppress(RedisUnavailable):
                if value := condition():
                    return value
            self.rest(0.1)
