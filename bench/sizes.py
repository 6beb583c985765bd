"""Every page, admin list, REST read, action and command, at three sizes of queue."""

import time
from itertools import count

from bench.report import Grid
from bench.stage import QUEUE, TEXT
from bench.web import resident_mb, serve
from queuecore import ops
from queuecore.commands import COMMANDS
from queuecore.ops.consume.claims import exchange
from queuecore.ops.inspect.listing import list_ids

STATES = ("waiting", "prioritized", "delayed", "completed", "failed")
PAGES = (
    *("/", "/jobs", "/failures", "/leases", "/schedulers", "/workers", "/charts", "/audit"),
    *(f"/jobs?queue={QUEUE}&state={state}" for state in STATES),
    *(f"/queues/{QUEUE}", f"/queues/{QUEUE}/jobs/1", f"/queues/{QUEUE}/schedulers/nightly"),
    *("/operations", "/tokens", "/metrics"),
    *(f"/admin/queuedeck/{name}/" for name in ("queue", "job", "scheduler", "worker")),
    *(f"/admin/queuedeck/{name}/" for name in ("auditentry", "token")),
    *(f"/api/v1/{name}" for name in ("queues", "jobs", "failures", "leases", "charts", "audit")),
)
ARGUMENTS = {
    "jobName": "job",
    "jobData": {},
    "types": ["waiting"],
    "start": 0,
    "end": 49,
    "delay": 60_000,
    "priority": 1,
    "priorities": [0, 1],
    "deduplicationId": "d",
    "schedulerId": "hourly",
    "repeat": {"pattern": "0 * * * *"},
    "logRow": "line",
    "concurrency": 9,
    "max": 9,
    "duration": 1000,
    "payload": [{"name": "job"}] * 100,
}
# The state in which each finds its job. The others take any job.
NEEDS = {"retryJob": "failed", "changeDelay": "delayed", "promoteJob": "delayed"}
# These change whole states, so they come last and run once.
SWEEPS = {
    "retryJobs": {},
    "promoteJobs": {},
    "clean": {"state": "completed", "grace": 0, "limit": 0},
    "drain": {},
    "stopAndRemoveAllJobs": {},
}


def _fill(stage, jobs, text):
    """Half wait, and the rest are spread over four other states."""
    stage.clear()
    stage.fill(jobs // 10, "failed", text=text)
    stage.fill(jobs // 5, "completed", text=text)
    stage.fill(jobs // 10, text=text, priority=5)
    stage.fill(jobs // 10, text=text, delay=86_400)
    stage.fill(jobs // 2, text=text)
    ops.run(stage.queue, exchange, [], 50, 3_600_000, "bench")
    stage.queue.upsert_job_scheduler("nightly", "0 3 * * *")


def _ms(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1000


def _scans(site, add):
    def group_failures():
        while not site.api("/failures?partial=true")["progress"]["complete"]:
            pass

    def operation(body):
        path = site.api("/operations", {"queue": QUEUE, **body})["url"].partition("/api/v1")[2]
        while site.api(path)["status"] == "running":
            time.sleep(0.02)

    add("Group the failures, first time", _ms(group_failures))
    add("Search all for text", _ms(list, site.follow(f"/jobs?queue={QUEUE}&q=nowhere")))
    add("Export the failed", _ms(site.call, f"/api/v1/jobs/export?queue={QUEUE}&state=failed"))
    prioritize = {"action": "prioritize", "state": "prioritized", "priority": 7}
    add("Bulk operation on the prioritized", _ms(operation, prioritize))


def _actions(stage, site, add, jobs):
    """On jobs in the middle of the waiting list, which is the slowest place."""
    middle = count(jobs * 3 // 4)
    for action, body in {"cancel": {}, "reschedule": {"delay_ms": 60_000}}.items():
        add(
            f"REST: {action} a job",
            _ms(site.api, f"/queues/{QUEUE}/jobs/{next(middle)}/{action}", body),
        )
    for name in [*(name for name in COMMANDS if name not in SWEEPS), *SWEEPS]:
        job_id = (
            ops.run(stage.queue, list_ids, NEEDS[name], limit=1).items[0]
            if name in NEEDS
            else next(middle)
        )
        known = {**ARGUMENTS, "jobId": str(job_id), **SWEEPS.get(name, {})}
        arguments = {key: known[key] for key in COMMANDS[name].arguments if key in known}
        add(
            f"Command {name}",
            _ms(site.api, "/commands", {"cmd": name, "queue": QUEUE, **arguments}),
        )


def measure(stage, runs, size):
    grid = Grid()
    for wanted, text in ((1000, TEXT), (size(1_000_000), TEXT), (size(20_000), "x" * 10_000)):
        jobs = max(wanted, 1000)  # The actions need a few hundred that wait.
        column = f"{jobs:,} jobs" + ("" if text is TEXT else " of 10 KB")

        def add(title, value, unit="ms", column=column):
            grid.add(f"{title} ({unit})", column, value)

        _fill(stage, jobs, text)
        stage.longest_call_ms()
        with serve(stage, 1) as site:
            _scans(site, add)
            for path in PAGES:
                add(f"GET {path}", site.median_ms(path, 3 * runs))
            _actions(stage, site, add, jobs)
            add("Largest server process", max(map(resident_mb, site.program.family())), "MB")
        add("Longest Redis call", stage.longest_call_ms())
    return grid
