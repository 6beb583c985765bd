"""Workflows beside DBOS on PostgreSQL. Both stores sync each write to disk."""

import os
import time
from statistics import quantiles

from bench import peers
from bench.report import Row
from bench.stage import Stage
from tests.support.redis_server import RedisServer
from tests.support.sql_servers import postgres

OUR_CONCURRENCIES = {"steps_async": (300, 1000), "steps_def": (100,)}
PEER_CONCURRENCIES = {"steps_async": (16,), "steps_def": (4, 16)}
IDLE_SECONDS = 5
SIGNALS = 200


def measure(_, runs, size):
    rate = Row("Add and run workflows of five empty steps, beside DBOS", "workflows/s", target=20)
    ours, peer = peers.python("our_workflows.py"), peers.python_peer("dbos", "dbos_workflows.py")
    with (
        RedisServer(appendonly="yes", appendfsync="always") as server,
        postgres(durable=True) as database,
    ):
        stage = Stage(server)
        for _ in range(runs):
            for side, contender, variants, jobs in (
                ("ours", ours, OUR_CONCURRENCIES, size(30_000)),
                ("peer", peer, PEER_CONCURRENCIES, size(900)),
            ):
                for scenario, concurrencies in variants.items():
                    for concurrency in concurrencies:
                        stage.clear()
                        settings = {"jobs": jobs, "concurrency": concurrency, "database": database}
                        seconds = stage.play(contender, scenario, **settings)["seconds"]
                        kind = scenario.removeprefix("steps_")
                        rate.add(side, jobs / seconds, f"{kind}, concurrency {concurrency}")
        return [rate, *_while_waiting(stage, ours, size(100_000))]


def _while_waiting(stage, contender, jobs):
    redis = Row(f"Redis's CPU while {jobs:,} workflows wait", "%", most=1)
    worker = Row("The worker's CPU meanwhile", "%", most=1)
    resume = Row("From a signal to its handler, 99th percentile", "ms", most=50)
    stage.clear()
    stage.fill(jobs)
    with stage.start(contender, "wait", jobs=jobs, concurrency=1000) as report:
        pid = report()["pid"]
        stage.expect(delayed=jobs)
        time.sleep(1)
        before = stage.cpu_seconds(), _cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        redis.add("ours", 100 * (stage.cpu_seconds() - before[0]) / IDLE_SECONDS)
        worker.add("ours", 100 * (_cpu_seconds(pid) - before[1]) / IDLE_SECONDS)
        delays = []
        for job_id in map(str, range(1, min(jobs, SIGNALS) + 1)):
            stage.queue.signal(job_id, "go", time.monotonic())
            delays.append(1000 * stage.queue.wait_for_result(job_id, timeout=30))
        resume.add("ours", quantiles(delays, n=100, method="inclusive")[-1])
    return redis, worker, resume


def _cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as stat:
        user, system = stat.read().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
