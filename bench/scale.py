"""Many queues, keys, schedulers, failures and running jobs, and a cluster.

The rows that need a site are measured once. The duties have a Redis of their own, and their
minute of idling passes while the other rows are measured.
"""

import io
import json
import re
import tempfile
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from random import Random

from bench.report import Row
from bench.stage import Stage, cpu_seconds
from queuecore import Connection, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from queuecore.transport.steps import Request
from queuecore.worker import Worker
from tests.queuedeck.site.programs import QUEUEDECK, Program
from tests.support import ROOT, wait_until
from tests.support.redis_server import RedisServer
from tests.support.topologies import Cluster

CLUSTER_QUEUES = 6


@contextmanager
def in_a_site(stage, module, call):
    """Yields a function that waits for the line which starts with some text."""
    code = f"from bench import {module}; {module}.{call}"
    with (
        tempfile.TemporaryDirectory() as data,
        redirect_stdout(io.StringIO()),  # A program prints its log when it ends.
        Program(
            *(*QUEUEDECK, "shell", "-c", code, "--data-dir", data),
            cwd=ROOT,
            QUEUEDECK_REDIS_URL=stage.server.url,
        ) as program,
    ):

        def line(start):
            has_ended = program.process.poll() is not None
            found = [text for text in program.output.splitlines() if text.startswith(start)]
            assert found or not has_ended, program.output
            return found and found[0]

        yield lambda start: wait_until(lambda: line(start), 900, interval=0.2)


def row_of(title, unit, most, value):
    row = Row(title, unit, most=most)
    row.add("ours", value)
    return row


def fill_idle(stage, queues):
    """Each has run jobs. Some keep failures, and some have a schedule."""
    for number in range(queues):
        queue = stage.connection.queue(f"queue-{number:04}")
        stage.fill(2, "completed" if number % 4 else "failed", queue)
        if number % 5 == 0:
            queue.upsert_job_scheduler("leap-day", "0 3 29 2 *")


def duty_rows(queues, figures):
    return [
        row_of(f"All duties on {queues:,} idle queues", "% of a core", 5, figures["cpu"]),
        row_of("Redis's CPU for that", "% of a core", None, figures["redis"]),
        row_of("The oldest chart there, written once a minute", "s", 75, figures["lag"]),
        row_of("From a job there to its chart and its pending alert", "s", 15, figures["noticed"]),
    ]


def site_rows(stage, size):
    stage.clear()
    stage.fill(size(100_000), "failed")
    pages = [{"name": "page", "queue": "pages", "job_id": f"page-{n}"} for n in range(1000)]
    stage.connection.queue("books").add_flow({"name": "book", "job_id": "book", "children": pages})
    stage.connection.queue("pages").cancel_job("page-0")
    with in_a_site(stage, "site_reads", f"measure({size(20_000)}, {size(1_000_000)})") as line:
        return [row_of(*figures) for figures in json.loads(line("[["))]


def finishing_ms(stage, finishes):
    """Redis's CPU time for the call, read inside its transaction. The slow log leaves those out."""

    def timed(queue):
        steps = exchange(queue, finishes, 0, 60_000, "bench")
        commands = [("INFO", "cpu"), *next(steps).commands, ("INFO", "cpu")]
        before, *replies, after = yield Request(commands, queue.base, atomic=True)
        with suppress(StopIteration):
            steps.send(replies)
        return 1000 * (_cpu_in(after) - _cpu_in(before))

    ms = ops.run(stage.queue, timed)
    assert stage.queue.get_job_state(finishes[-1].job.id) == "completed"
    return ms


def _cpu_in(info):
    return sum(map(float, re.findall(r"used_cpu_(?:sys|user):([\d.]+)", info)))


def claim(stage, jobs):
    claimed = []
    while len(claimed) < jobs:
        claimed += ops.run(stage.queue, exchange, [], jobs - len(claimed), 3_600_000, "bench").jobs
    return claimed


def longest_call_rows(stage, runs, active):
    rows = [Row("Redis's call for a flow child's result of 16 MiB", "ms", most=25)]
    stage.clear()
    for _ in range(runs):
        child = {"name": "child", "queue": stage.queue.name}
        stage.connection.queue("parents").add_flow({"name": "parent", "children": [child]})
        result = outcomes.completed(*claim(stage, 1), "x" * ((16 << 20) - 2))
        rows[-1].add("ours", finishing_ms(stage, [result]))

    stage.clear()
    stage.fill(active)
    running, random = claim(stage, active), Random(1)
    picks = {
        "the newest 11": lambda jobs: jobs[-11:],
        "the newest 500": lambda jobs: jobs[-500:],
        "any 500": lambda jobs: random.sample(jobs, min(500, len(jobs))),
    }
    for which, pick in picks.items():
        rows.append(Row(f"Redis's call to finish {which} of {active:,} running", "ms", most=25))
        for _ in range(runs):
            done = {job.id: outcomes.completed(job, None) for job in pick(running)}
            rows[-1].add("ours", finishing_ms(stage, list(done.values())))
            stage.fill(len(done))
            running = [job for job in running if job.id not in done] + claim(stage, len(done))
    return rows


async def nothing(job):
    pass


def names_on(cluster, nodes):
    """As many queues for each of these nodes."""
    names = [f"{{queue-{number}}}" for number in range(100)]
    owned = ([name for name in names if cluster.owner(name) is node] for node in nodes)
    return [name for own in owned for name in own[: CLUSTER_QUEUES // len(nodes)]]


def cluster_rows(runs, jobs):
    """One worker runs the same six queues' worth of jobs each time, 100 at a time in each."""
    with Cluster() as cluster, Connection(cluster.url) as connection, ExitStack() as stack:
        clients = [stack.enter_context(node.client()) for node in cluster.nodes]
        rows = []
        for nodes in (1, 2, 3):
            names, where = names_on(cluster, cluster.nodes[:nodes]), f"{nodes} of 3 nodes"
            total = Row(f"Redis's CPU to add and run a job, with the queues on {where}", "µs")
            busiest = Row(f"The busiest node's part of that, on {where}", "µs")
            for _ in range(runs):
                for client in clients:
                    client.flushall()
                worker, before = Worker(cluster.url), list(map(cpu_seconds, clients))
                for name in names:
                    connection.queue(name).add_bulk([{"name": "job"}] * jobs)
                    worker.register(name, nothing, concurrency=100)
                worker.run(burst=True)
                used = [cpu_seconds(c) - old for c, old in zip(clients, before, strict=True)]
                assert all(connection.queue(name).counts()["completed"] == jobs for name in names)
                total.add("ours", 1e6 * sum(used) / (jobs * len(names)))
                busiest.add("ours", 1e6 * max(used) / (jobs * len(names)))
            rows += [total, busiest]
    return rows


def measure(stage, runs, size):
    queues = size(5000)
    with RedisServer() as server:
        idle = Stage(server)
        fill_idle(idle, queues)
        with in_a_site(idle, "idle_duties", f"watch({queues})") as line:
            line("ready")
            rows = site_rows(stage, size)
            rows += longest_call_rows(stage, runs, size(50_000))
            rows += cluster_rows(runs, size(5000))
            return [*duty_rows(queues, json.loads(line("{"))), *rows]
