"""`def` handlers and django.tasks tasks, beside the fastest of the Python queues."""

from bench import peers
from bench.report import Row
from bench.throughput import process

PEER_CONCURRENCIES = {
    "bullmq": (10, 100),
    "saq": (10, 100),
    "dramatiq": (1, 8, 32),
    "celery": (1, 8),
    "huey": (1, 2, 8),
    "rq": (1,),
}
OUR_CONCURRENCIES = (8, 32, 100, 300)


def _peer_rate(stage, name, concurrency, jobs):
    contender = peers.python_peer(name)
    stage.clear()
    stage.play(contender, "fill", peer=name, jobs=jobs)
    report = stage.play(contender, "process", peer=name, jobs=jobs, concurrency=concurrency)
    assert report["distinct"] == jobs, f"{name} ran a job twice"
    return jobs / report["seconds"]


def measure(stage, runs, size):
    each = {
        name: Row(f"Process `def` handlers, beside {name}", "jobs/s") for name in PEER_CONCURRENCIES
    }
    handlers = Row("Process `def` handlers, beside the fastest", "jobs/s", target=5)
    tasks = Row("Process django.tasks tasks, beside the fastest", "jobs/s", target=5)
    for _ in range(runs):
        for name, concurrencies in PEER_CONCURRENCIES.items():
            for concurrency in concurrencies:
                rate = _peer_rate(stage, name, concurrency, size(5000))
                each[name].add("peer", rate, f"concurrency {concurrency}")
                handlers.add("peer", rate, f"{name}, concurrency {concurrency}")
        for concurrency in OUR_CONCURRENCIES:
            jobs, variant = size(50_000), f"concurrency {concurrency}"
            stage.clear()
            stage.fill(jobs)
            rate, *_ = process(stage, peers.python("ours.py"), jobs, concurrency, "process_def")
            handlers.add("ours", rate, variant)
            stage.clear()
            stage.play(peers.python("our_tasks.py"), "fill", jobs=jobs)
            rate, *_ = process(stage, peers.python("our_tasks.py"), jobs, concurrency)
            tasks.add("ours", rate, variant)
    tasks.peer = handlers.peer
    for row in each.values():
        row.ours = handlers.ours
    return [handlers, tasks, *each.values()]
