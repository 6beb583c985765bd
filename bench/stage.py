"""The one Redis on which every contender runs, and what can be measured of it."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

from queuecore import Connection, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from tests.support import wait_until

QUEUE = "bench"
# Makes a job's data 100 bytes of JSON.
TEXT = "x" * 79


def cpu_seconds(client):
    info = client.info("cpu")
    return info["used_cpu_user"] + info["used_cpu_sys"]


class Stage:
    def __init__(self, server):
        self.server = server
        self.redis = server.client(socket_timeout=300)
        self.connection = Connection(server.url)
        self.queue = self.connection.queue(QUEUE)
        self.redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)

    def clear(self):
        self.redis.flushall()

    @contextmanager
    def start(self, contender, scenario, stderr=None, **settings):
        """Runs a scenario, and yields a function that waits for its report."""
        settings = {"port": self.server.port, "queue": QUEUE, "text": TEXT, **settings}
        command = [*contender, scenario, json.dumps(settings)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr, text=True, process_group=0
        ) as process:
            try:
                yield lambda: json.loads(next(t for t in process.stdout if t.startswith("{")))
            finally:
                os.killpg(process.pid, signal.SIGKILL)  # With the processes of its pool.

    def play(self, contender, scenario, **settings):
        with self.start(contender, scenario, **settings) as result:
            return result()

    def fill(self, jobs, state="waiting", queue=None, text=TEXT, **options):
        """Adds jobs. To leave them completed or failed, the queue must have none ready."""
        queue = queue or self.queue
        for first in range(0, jobs, 10_000):
            numbers = range(first, min(first + 10_000, jobs))
            queue.add_bulk(
                [{"name": "job", "data": {"n": n, "text": text}, **options} for n in numbers]
            )
        ends = []
        while state != "waiting":
            claimed = ops.run(queue, exchange, ends, 500, 60_000, "bench").jobs
            if not claimed:
                return
            ends = [_ending(job, state) for job in claimed]

    def expect(self, **counts):
        """Fails the run unless the queue comes to hold exactly these jobs."""

        def holds():
            return {state: n for state, n in self.queue.counts().items() if n} == counts

        wait_until(holds, timeout=300, message=f"The queue never came to hold {counts}")

    def cpu_seconds(self):
        return cpu_seconds(self.redis)

    def memory(self):
        return self.redis.info("memory")["used_memory"]

    def longest_call_ms(self):
        """Since this was last asked. Calls under 1 ms count as 1."""
        entries = self.redis.slowlog_get(100_000)
        self.redis.slowlog_reset()
        # Emptying a long slow log is itself slow, and is our own doing.
        theirs = (entry for entry in entries if not entry["command"].startswith(b"SLOWLOG"))
        return max((entry["duration"] / 1000 for entry in theirs), default=1)


def _ending(job, state):
    if state == "completed":
        return outcomes.completed(job, None)
    reason = f"ConnectionError: mail-{int(job.id) % 7}.example.com refused message {job.id}"
    return outcomes.failed(job, reason, f"{reason}\n    at send (/app/mail.js:41:9)", None)
