"""Groups beside GroupMQ and at scale, and what they cost a queue that has none."""

import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import peers
from bench.report import Row
from bench.stage import TEXT
from queuecore import ops
from queuecore.ops.consume.claims import exchange
from tests.support import ROOT

GROUPS = 1000


def _process(stage, contender, jobs, concurrency):
    report = stage.play(contender, "process", jobs=jobs, concurrency=concurrency)
    assert report["distinct"] == jobs, "a job ran twice"
    return jobs / report["seconds"]


def beside_groupmq(stage, runs, size):
    process = Row("Process, 1,000 ordered groups", "jobs/s", target=2)
    bulk = Row("Add to them, 1,000 at a time", "jobs/s", target=2)
    single = Row("Add to them, one at a time", "jobs/s", target=2)
    sides = {"ours": peers.python("our_groups.py"), "peer": peers.node("groupmq.js")}

    def add(contender, jobs, batch):
        stage.clear()
        stage.queue.set_group_limits(ordered=True)
        return jobs / stage.play(contender, "add", jobs=jobs, batch=batch, groups=GROUPS)["seconds"]

    for _ in range(runs):
        for side, contender in sides.items():
            single.add(side, add(contender, size(5000), 1))
            for concurrency in (30, 300):
                bulk.add(side, add(contender, jobs := size(20_000), 1000))
                rate = _process(stage, contender, jobs, concurrency)
                process.add(side, rate, f"concurrency {concurrency}")
    return [process, bulk, single]


def _fill(stage, jobs, name_of):
    for first in range(0, jobs, 10_000):
        numbers = range(first, min(first + 10_000, jobs))
        stage.queue.add_bulk(
            [{"name": "job", "data": {"n": n, "text": TEXT}, "group": name_of(n)} for n in numbers]
        )


def _claim(stage, count):
    return ops.run(stage.queue, exchange, [], count, 600_000, "bench").jobs


def many_groups(stage, runs, size):
    """The peer is Queuedeck itself with 1,000 groups, none of them held."""
    total, jobs = size(100_000), size(30_000)
    free = max(total // 10, 1)
    rate = Row(f"Process, {total:,} groups, nine tenths held", "jobs/s", target=0.5)
    longest = Row("Longest Redis call there", "ms", most=25)
    contender, held = peers.python("our_groups.py"), total - free
    for _ in range(runs):
        stage.clear()
        stage.queue.set_group_limits(concurrency=1)
        _fill(stage, jobs, lambda n: f"g{n % GROUPS}")
        rate.add("peer", _process(stage, contender, jobs, 300), "1,000 groups")

    stage.clear()
    stage.longest_call_ms()
    # Each of these has started its one job of the hour, and has another.
    stage.queue.set_group_limits(rate=(1, 3600))
    _fill(stage, 2 * held, lambda n: f"held{n % held}")
    stage.fill(0, "completed")
    for number in range(free):
        stage.queue.set_group_limits(f"g{number}", rate=(jobs, 1), concurrency=1)
    assert stage.queue.status().held_groups == held
    for _ in range(runs):
        _fill(stage, jobs, lambda n: f"g{n % free}")
        done = stage.queue.counts()["completed"] + jobs
        with stage.start(contender, "process", jobs=jobs, concurrency=300) as result:
            rate.add("ours", jobs / result()["seconds"])
            stage.expect(completed=done, waiting=held)
    stage.queue.get_groups("age", offset=total // 2)
    stage.queue.remove_group_limits()
    longest.add("ours", stage.longest_call_ms())
    return [rate, longest]


def newcomer(stage, runs, size):
    backlog = size(1_000_000)
    ahead = Row(f"Jobs that start before a new group's, behind {backlog:,}", "jobs", most=0)
    stage.clear()
    stage.fill(backlog, group="noisy")
    for number in range(runs):
        _claim(stage, 10)
        job, passed = stage.queue.add("job", group=f"new{number}"), 0
        while _claim(stage, 1)[0].id != job.id:
            passed += 1
        ahead.add("ours", passed)
    return [ahead]


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True).stdout


def without_groups(stage, runs, size):
    """The peer is the last commit that had no groups."""
    first = _git("log", "--diff-filter=A", "--format=%H", "--", "queuecore/model/groups.py")
    archive = _git("archive", f"{first.split()[-1].decode()}^", "queuecore", "bench/contenders")
    rows = {
        scenario: Row(f"No groups, beside the code before them: {title}", "jobs/s", target=0.97)
        for scenario, title in (("single_add", "add"), ("bulk_add", "bulk"), ("process", "process"))
    }
    with TemporaryDirectory() as old, tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(old, filter="data")
        before = ["env", f"PYTHONPATH={old}", sys.executable, Path(old, "bench/contenders/ours.py")]
        for _ in range(runs):
            for side, contender in (("peer", before), ("ours", peers.python("ours.py"))):
                for scenario, jobs in (("single_add", size(5000)), ("bulk_add", size(50_000))):
                    stage.clear()
                    seconds = stage.play(contender, scenario, jobs=jobs, batch=1000)["seconds"]
                    rows[scenario].add(side, jobs / seconds)
                rows["process"].add(side, _process(stage, contender, jobs, 300))
    return list(rows.values())


def measure(stage, runs, size):
    parts = (beside_groupmq, many_groups, newcomer, without_groups)
    return [row for part in parts for row in part(stage, runs, size)]
