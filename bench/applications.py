"""Work as applications have it: Redis across a network, with payloads, logs and failures."""

import subprocess
from collections.abc import Callable
from typing import NamedTuple

from bench.network import distant
from bench.report import Row
from bench.stage import TEXT
from bench.throughput import sides

CONCURRENCY = 100
FLOW_SIZE = 10
# About 10 KB of JSON, with the mixture of keys, text and numbers that a real record has.
ORDER = [
    {"sku": f"A-{n:05}", "title": f"Blue enamel mug, size {n}", "price": n + 0.95, "tags": ["new"]}
    for n in range(120)
]


def with_options(options=lambda n: {}, text=TEXT):
    def fill(queue, jobs):
        for first in range(0, jobs, 1000):
            numbers = range(first, min(first + 1000, jobs))
            queue.add_bulk([{**_item(n, text), **options(n)} for n in numbers])

    return fill


def in_flows(queue, jobs):
    for first in range(0, jobs, FLOW_SIZE):
        parent, *children = (_item(n) for n in range(first, min(first + FLOW_SIZE, jobs)))
        queue.add_flow({**parent, "children": children})


def _item(n, text=TEXT):
    return {"name": "job", "data": {"n": n, "text": text}}


class Work(NamedTuple):
    title: str
    scenario: str = "process"
    fill: Callable = with_options()
    jobs: int = 20_000
    target: float | None = 2
    peer_scenario: str = ""


WORK = [
    Work("10 KB of JSON that the handler reads", fill=with_options(text=ORDER), jobs=8000),
    Work("Two log lines and one progress", "report_unawaited"),
    Work("The same in a `def` handler", "report_def", target=None, peer_scenario="report_awaiting"),
    Work("The same, waiting for Redis after each", "report_awaiting", target=None),
    Work("A fifth fail once and are retried", "fail_some", with_options(lambda n: {"attempts": 2})),
    Work(
        "Priorities, with ids and deduplication",
        fill=with_options(
            lambda n: {"priority": n % 100 + 1, "job_id": f"j-{n}", "deduplication": f"d-{n}"}
        ),
    ),
    Work(f"Flows of a parent and {FLOW_SIZE - 1} children", fill=in_flows),
    Work("Delayed jobs that have fallen due", fill=with_options(lambda n: {"delay": 0.001})),
]


def rate(stage, port, work, side, jobs):
    stage.clear()
    work.fill(stage.queue, jobs)
    scenario = side == "peer" and work.peer_scenario or work.scenario
    settings = {"jobs": jobs, "concurrency": CONCURRENCY, "port": port}
    # Our worker logs each failure with its trace, which takes its time here too.
    with stage.start(sides()[side], scenario, stderr=subprocess.DEVNULL, **settings) as result:
        report = result()
        stage.expect(completed=jobs)
    assert report["distinct"] == jobs, "a job ran twice"
    if scenario.startswith("report"):
        assert stage.queue.get_job_logs(str(jobs)).count == 2
    return jobs / report["seconds"]


def measure(stage, runs, size):
    rows = [Row(work.title, "jobs/s", target=work.target) for work in WORK]
    with distant(stage, 1) as (port, away):
        print(f"\n{away}, concurrency {CONCURRENCY}.")
        for _ in range(runs):
            for work, row in zip(WORK, rows, strict=True):
                for side in sides():
                    row.add(side, rate(stage, port, work, side, size(work.jobs)))
    return rows
