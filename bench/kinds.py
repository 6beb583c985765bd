"""Adding and processing the jobs that the headline rows leave out, on an empty and a full queue."""

import time

from bench import peers
from bench.report import Grid
from bench.stage import TEXT
from bench.web import resident_mb

KINDS = {
    "plain": lambda n: {},
    "prioritized": lambda n: {"priority": n % 100 + 1},
    "delayed": lambda n: {"delay": 0.001},
    "deduplicated": lambda n: {"deduplication": f"d-{n}"},
    "custom id": lambda n: {"job_id": f"j-{n}"},
    "flow": None,
    "mixed handler durations": lambda n: {},
}
FLOW_SIZE = 10


def _add(queue, kind, jobs, text):
    def item(n):
        options = KINDS[kind](n) if KINDS[kind] else {}
        return {"name": "job", "data": {"n": n, "text": text}, **options}

    step = FLOW_SIZE if kind == "flow" else 1000
    for first in range(0, jobs, step):
        items = [item(n) for n in range(first, min(first + step, jobs))]
        if kind == "flow":
            queue.add_flow({**items[0], "children": items[1:]})
        else:
            queue.add_bulk(items)


def _time_kind(stage, grid, column, kind, jobs, text):
    before = stage.queue.counts()["completed"]
    start = time.perf_counter()
    _add(stage.queue, kind, jobs, text)
    grid.add(f"Add, {kind} (jobs/s)", column, jobs / (time.perf_counter() - start))
    scenario = "process_mixed" if kind.startswith("mixed") else "process"
    with stage.start(peers.python("ours.py"), scenario, jobs=jobs, concurrency=300) as result:
        report = result()
        stage.expect(completed=before + jobs)
    assert report["distinct"] == jobs, "a job ran twice"
    grid.add(f"Process, {kind} (jobs/s)", column, jobs / report["seconds"])


def measure(stage, runs, size):
    grid, million = Grid(), size(1_000_000)
    cases = (
        ("1,000 jobs", 1000, 0, TEXT),
        (f"{size(50_000):,} beside {million:,} completed", size(50_000), million, TEXT),
        (f"{size(10_000):,} of 10 KB", size(10_000), 0, "x" * 10_000),
    )
    for column, jobs, kept, text in cases:
        stage.clear()
        stage.fill(kept, "completed")
        stage.longest_call_ms()
        for kind in KINDS:
            _time_kind(stage, grid, column, kind, jobs, text)
        grid.add("Longest Redis call (ms)", column, stage.longest_call_ms())
    for (column, *_), jobs in zip(cases, (1000, million), strict=False):
        stage.clear()
        stage.fill(jobs)
        with stage.start(peers.python("ours.py"), "discard", jobs=jobs, concurrency=300) as result:
            pid = result()["pid"]
            stage.expect(completed=jobs)
            grid.add("Worker memory after that backlog (MB)", column, resident_mb(pid))
    return grid
