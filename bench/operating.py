"""The command line, searches with OR, moves, and lists over many queues and schedulers."""

import time

from bench.report import Row
from bench.stage import QUEUE
from bench.web import serve
from tests.queuedeck.site.programs import QUEUEDECK, run


def measure(stage, runs, size):
    stage.clear()
    jobs, queues, schedulers = size(100_000), size(500), size(20_000)
    stage.fill(jobs, "failed")
    for number in range(queues):
        queue = stage.connection.queue(f"queue-{number:03}")
        stage.fill(50, "failed", queue)
        stage.fill(50, queue=queue)
    scheduled = stage.connection.queue("scheduled")
    for number in range(schedulers):
        scheduled.upsert_job_scheduler(f"customer-{number}", pattern="0 3 * * *")

    rows = []

    def record(title, unit, take, most=None):
        rows.append(Row(title, unit, most=most))
        for _ in range(runs):
            rows[-1].add("ours", take())

    with serve(stage, queues + 2) as site:

        def command(*arguments):
            began = time.perf_counter()
            run(*QUEUEDECK, *arguments, "--redis", stage.server.url, "--data-dir", site.data)
            return time.perf_counter() - began

        def search(q):
            site.reconnect()
            began = time.perf_counter()
            list(site.follow(f"/jobs/count?queue={QUEUE}&q={q}"))
            return time.perf_counter() - began

        def move_and_back():
            trips = ((QUEUE, "other"), ("other", QUEUE))
            flags = (("--queue", here, "--to", there) for here, there in trips)
            return 2 * jobs / sum(command("move", *way, "--state=failed", "-y") for way in flags)

        record(f"`status` of {queues + 2} queues", "s", lambda: command("status"), most=1)
        record(f"Search {jobs:,} jobs for one word", "s", lambda: search("smtp"))
        record("The same for three words with OR", "s", lambda: search("smtp+OR+imap+OR+pop3"))
        for title, path in {
            f"Failed jobs of {queues + 1} queues by time": "/jobs?state=failed",
            f"Ready jobs of {queues} queues by time": "/jobs?state=ready",
            f"A page of {schedulers:,} schedulers": "/schedulers",
            "The same, filtered": "/schedulers?q=customer-77",
        }.items():
            record(title, "ms", lambda path=path: site.median_ms(path, 5), most=100)
        record("Move to another queue, from the command line", "jobs/s", move_and_back)
    return rows
