"""Adding and processing jobs, beside Node BullMQ."""

import time
from statistics import quantiles

from bench import peers
from bench.report import Row

CONCURRENCIES = (100, 300, 1000)


def sides():
    return {"ours": peers.python("ours.py"), "peer": peers.node("bullmq.js")}


def process(stage, contender, jobs, concurrency, scenario="process"):
    """Jobs a second, then Redis's and the worker's CPU time per job in µs."""
    cpu = stage.cpu_seconds()
    with stage.start(contender, scenario, jobs=jobs, concurrency=concurrency) as result:
        report = result()
        stage.expect(completed=jobs)
        cpu = stage.cpu_seconds() - cpu
    assert report["distinct"] == jobs, "a job ran twice"
    return jobs / report["seconds"], cpu / jobs * 1e6, report["cpu"] / jobs * 1e6


def processing(stage, runs, size):
    best = Row("Process no-op async jobs, best concurrency", "jobs/s", target=3)
    hundred = Row("The same at concurrency 100", "jobs/s", target=1)
    single = Row("The same at concurrency 1", "jobs/s")
    own_cpu = Row("Worker CPU per job at concurrency 1", "µs")
    cpu = Row("Redis CPU per processed job", "µs", target=2)
    for _ in range(runs):
        for concurrency in (1, *CONCURRENCIES):
            jobs = size(20_000 if concurrency == 1 else 100_000)
            for side, contender in sides().items():
                stage.clear()
                stage.fill(jobs)
                rate, micros, own_micros = process(stage, contender, jobs, concurrency)
                if concurrency == 1:
                    single.add(side, rate)
                    own_cpu.add(side, own_micros)
                    continue
                best.add(side, rate, f"concurrency {concurrency}")
                cpu.add(side, micros, f"concurrency {concurrency}")
                if concurrency == 100:
                    hundred.add(side, rate)
    return [best, hundred, single, own_cpu, cpu]


def adding(stage, runs, size):
    bulk = Row("Bulk add", "jobs/s", target=3.5)
    single = Row("Single add, one at a time", "jobs/s", target=1)
    memory = Row("Redis memory per waiting job", "B", target=1 / 1.05)
    for _ in range(runs):
        for side, contender in sides().items():
            for batch in (1000, 10_000):
                stage.clear()
                jobs, before = size(100_000), stage.memory()
                seconds = stage.play(contender, "bulk_add", jobs=jobs, batch=batch)["seconds"]
                stage.expect(waiting=jobs)
                bulk.add(side, jobs / seconds, f"batches of {batch:,}")
            memory.add(side, (stage.memory() - before) / jobs)
            stage.clear()
            jobs = size(20_000)
            single.add(side, jobs / stage.play(contender, "single_add", jobs=jobs)["seconds"])
            stage.expect(waiting=jobs)
    return [bulk, single, memory]


def latency(stage, runs, size):
    middle = Row("Add to start when idle, p50", "ms", target=1)
    tail = Row("Add to start when idle, p99", "ms", target=1)
    jobs, warm_up = size(1000), 100
    for _ in range(runs):
        for side, contender in sides().items():
            stage.clear()
            with stage.start(contender, "listen", jobs=jobs + warm_up, concurrency=10) as result:
                time.sleep(1)
                stage.play(contender, "trickle", jobs=jobs + warm_up)
                cuts = quantiles(result()["delays"][warm_up:], n=100)
            middle.add(side, cuts[49] * 1000)
            tail.add(side, cuts[98] * 1000)
    return [middle, tail]


def measure(stage, runs, size):
    return [row for part in (processing, adding, latency) for row in part(stage, runs, size)]
