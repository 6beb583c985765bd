"""Groups beside GroupMQ and at scale, and what they cost a queue that has none."""

import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from tempfile import TemporaryDirectory

from bench import peers
from bench.report import Row
from bench.stage import TEXT
from queuecore import ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import MAX_GROUPED_JOBS, exchange
from queuecore.ops.produce.adding import SLICE_GROUPED_JOBS
from tests.support import ROOT
from tests.support.groups import beat

GROUPS = 1000
BEFORE_GROUPS = "220e5b6"  # The commit that a queue with no groups is compared with.


def _process(stage, contender, jobs, concurrency):
    report = stage.play(contender, "process", jobs=jobs, concurrency=concurrency)
    assert report["distinct"] == jobs, "a job ran twice"
    return report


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
            single.add(side, add(contender, size(1500), 1))
            for concurrency in (30, 300):
                bulk.add(side, add(contender, jobs := size(5000), 1000))
                seconds = _process(stage, contender, jobs, concurrency)["seconds"]
                process.add(side, jobs / seconds, f"concurrency {concurrency}")
    return [process, bulk, single]


def _fill(stage, jobs, name_of):
    def add(first):
        numbers = range(first, min(first + 10_000, jobs))
        stage.queue.add_bulk(
            [{"name": "job", "data": {"n": n, "text": TEXT}, "group": name_of(n)} for n in numbers]
        )

    with ThreadPoolExecutor(2) as pool:  # So that Redis and Python work at the same time.
        list(pool.map(add, range(0, jobs, 10_000)))


def _claim(stage, count):
    return ops.run(stage.queue, exchange, [], count, 600_000, "bench").jobs


def _largest_calls_ms(stage, free, total):
    """Redis's CPU for each kind of call at its largest. Unlike the clock, it ignores other load."""
    queue = stage.queue

    def cost(work, *arguments):
        before = stage.cpu_seconds()
        work(*arguments)
        return (stage.cpu_seconds() - before) * 1000

    def items(first, **options):
        numbers = range(first, first + SLICE_GROUPED_JOBS)
        return [{"name": "job", "group": f"g{n % free}", **options} for n in numbers]

    yield cost(queue.add_bulk, items(0))
    ends = [outcomes.completed(job, None) for job in _claim(stage, MAX_GROUPED_JOBS)]
    yield cost(queue.add_bulk, items(SLICE_GROUPED_JOBS, delay=0.001))
    time.sleep(0.002)
    yield cost(beat, queue)
    # It finishes, promotes and claims as many jobs as one call may.
    yield cost(ops.run, queue, exchange, ends, 500, 600_000, "bench")
    yield cost(queue.get_groups, "age", total // 2)


def many_groups(stage, runs, size):
    """The peer is Queuedeck itself with 1,000 groups, none of them held."""
    total, jobs = size(100_000), size(20_000)
    free = max(total // 10, 1)
    rate = Row(f"Process, {total:,} groups, nine tenths held", "jobs/s", target=0.5)
    longest = Row("Longest Redis call there, by the clock", "ms", most=25)
    costliest = Row("Costliest Redis call there, by CPU", "ms", most=25)
    contender, held = peers.python("our_groups.py"), total - free
    for _ in range(runs):
        stage.clear()
        stage.queue.set_group_limits(concurrency=1)
        _fill(stage, jobs, lambda n: f"g{n % GROUPS}")
        rate.add("peer", jobs / _process(stage, contender, jobs, 300)["seconds"], "1,000 groups")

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
    for _ in range(runs):
        costliest.add("ours", max(_largest_calls_ms(stage, free, total)))
    stage.queue.remove_group_limits()
    longest.add("ours", stage.longest_call_ms())
    return [rate, longest, costliest]


def newcomer(stage, runs, size):
    backlog = size(1_000_000)
    ahead = Row(f"Jobs that start before a new group's, behind {backlog:,}", "jobs", most=0)
    stage.clear()
    _fill(stage, backlog, lambda n: "noisy")
    for number in range(runs):
        _claim(stage, 10)
        job, passed = stage.queue.add("job", group=f"new{number}"), 0
        while _claim(stage, 1)[0].id != job.id:
            passed += 1
        ahead.add("ours", passed)
    return [ahead]


def without_groups(stage, runs, size):
    command = ["git", "archive", BEFORE_GROUPS, "queuecore"]
    archive = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
    rows = {}

    def record(title, side, jobs, seconds, **cpu_seconds):
        figures = [("", "jobs/s", jobs / seconds)] + [
            (f", {whose}'s CPU", "µs a job", cpu * 1e6 / jobs) for whose, cpu in cpu_seconds.items()
        ]
        for what, unit, value in figures:
            name = f"No groups, beside the code before them: {title}{what}"
            rows.setdefault(name, Row(name, unit, target=0.97)).add(side, value)

    with TemporaryDirectory() as old, tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(old, filter="data")
        before = ["env", f"PYTHONPATH={old}", *peers.python("ours.py")]
        for _ in range(runs):
            for side, contender in (("peer", before), ("ours", peers.python("ours.py"))):
                stage.clear()
                for title, scenario, jobs in (
                    ("add", "single_add", size(3000)),
                    ("bulk", "bulk_add", size(20_000)),
                    ("process", "process", size(3000) + size(20_000)),
                ):
                    start = stage.cpu_seconds()
                    report = stage.play(contender, scenario, jobs=jobs, batch=1000, concurrency=300)
                    redis = stage.cpu_seconds() - start
                    record(title, side, jobs, report["seconds"], Redis=redis, Python=report["cpu"])
    return list(rows.values())


def measure(stage, runs, size):
    parts = (beside_groupmq, many_groups, newcomer, without_groups)
    return [row for part in parts for row in part(stage, runs, size)]
