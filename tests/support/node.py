"""Real BullMQ, in a Node process, called from Python. Values cross as JSON; durations are ms.

emails = node.queue("emails")
job = emails.add("welcome", {"user": 7}, {"attempts": 3})  # any Queue method
emails.job(job["id"]).changePriority({"priority": 1})      # any Job method
node.flows.add({"name": "parent", "queueName": "emails"})  # any FlowProducer method
emails.complete(emails.claim()["id"], "sent")              # a worker's steps, by hand
worker = emails.worker("echo", concurrency=5)              # see tests/node/behaviours.js
"""

import json
import subprocess
import threading
from pathlib import Path

from tests.support import ROOT, find_program

DIRECTORY = ROOT / "tests" / "node"


class NodeError(Exception):
    """BullMQ threw."""


def command_for(package):
    """A package of tests/node/package.json, or a Python client: "pybullmq2" or "pybullmq3"."""
    if package.startswith("py"):
        home = ROOT / ".tools" / package
        # -I keeps this project's folders off its import path.
        command = [home / "bin" / "python", "-I", Path(__file__).with_name("python_bridge.py")]
    else:
        home = DIRECTORY / "node_modules" / package
        bridge = "classic.js" if package == "bull" else "bridge.js"
        command = [find_program("node"), DIRECTORY / bridge, package]
    if not home.is_dir():
        raise RuntimeError(f"{package} is not installed. Run `make setup`.")
    return command


class NodeProcess:
    """One process with one BullMQ version. It ends when its input closes."""

    def __init__(self, package):
        self.process = subprocess.Popen(
            command_for(package),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._lock = threading.Lock()

    def call(self, op, **request):
        line = json.dumps({"op": op, **request}).encode() + b"\n"
        with self._lock:
            self.process.stdin.write(line)
            self.process.stdin.flush()
            reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise NodeError(reply["error"])
        return reply["result"]

    def close(self):
        self.process.communicate(timeout=30)


class Methods:
    """Turns any attribute into a call of the Node object's method of that name."""

    def __init__(self, process, op, **target):
        self._call = process.call
        self._op = op
        self._target = target

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *args: self._call(self._op, **self._target, method=method, args=args)


class NodeQueue(Methods):
    def __init__(self, process, at):
        super().__init__(process, "queue", at=at)
        self.name = at["queue"]
        self._process = process
        self._at = at

    def job(self, job_id):
        return Methods(self._process, "job", at=self._at, id=job_id)

    def claim(self, **worker_options):
        """Claim the next job as a worker would, or return None. Its lock is never renewed."""
        return self._call("claim", at=self._at, options=worker_options)

    def complete(self, job_id, result=None):
        self._call("complete", at=self._at, id=job_id, result=result)

    def fail(self, job_id, reason="failed in node", retry=True):
        self._call("fail", at=self._at, id=job_id, reason=reason, retry=retry)

    def wait_until_finished(self, job_id, ttl):
        return self._call("waitUntilFinished", at=self._at, id=job_id, ttl=ttl)

    def worker(self, behaviour="complete", **options):
        handle = self._call("startWorker", at=self._at, behaviour=behaviour, options=options)
        return NodeWorker(self._process, handle)


class NodeWorker:
    def __init__(self, process, handle):
        self._call = process.call
        self._handle = handle

    def runs(self):
        """Each run so far, in order: id, name, data, started and, once over, ended (ms)."""
        return self._call("workerRecord", handle=self._handle)["runs"]

    def ran(self):
        """The ids of the jobs started so far, in order."""
        return [run["id"] for run in self.runs()]

    def errors(self):
        return self._call("workerRecord", handle=self._handle)["errors"]

    def release(self):
        """Let the jobs of a "hold" worker end."""
        self._call("releaseWorker", handle=self._handle)

    def pause(self):
        """The worker's own pause, which Redis does not see."""
        self._call("pauseWorker", handle=self._handle)

    def close(self, force=False):
        self._call("stopWorker", handle=self._handle, force=force)


class Node:
    """BullMQ on one Redis and prefix."""

    def __init__(self, process, url, prefix):
        self._process = process
        self._at = {"url": url, "prefix": prefix}
        self.flows = Methods(process, "flow", at=self._at)

    def at(self, url=None, prefix=None):
        """The same BullMQ on another Redis or prefix."""
        return Node(self._process, url or self._at["url"], prefix or self._at["prefix"])

    def queue(self, name, **options):
        """`options` are those of BullMQ's Queue, such as skipMetasUpdate."""
        return NodeQueue(self._process, {**self._at, "queue": name, "options": options})

    def close(self):
        """Close every queue and worker of the process, without waiting for running jobs."""
        self._process.call("close")
