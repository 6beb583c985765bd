"""The stream of reports: how it is bounded, and what a reader makes of it on any topology."""

import time
from random import Random

import pytest

from queuecore import Job, ops
from queuecore.model.attempt_reports import KEY, dump_report
from queuecore.model.attempt_stats import AttemptStats
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.attempt_reports import AttemptCounter, report_attempts
from queuecore.ops.inspect.attempts import Position, read_attempts
from tests.queuecore.worker.conftest import spawn  # noqa: F401
from tests.queuecore.worker.helpers import wait_for
from tests.support import wait_until


def report(queue, *names):
    counter = AttemptCounter(ops.ref(queue))
    counter.add([outcomes.completed(Job("jobs", "1", {"name": n}), None) for n in names], {}, 0)
    assert not ops.client(queue).run(report_attempts([counter]))


def totals(queue, since=None):
    found, position = ops.run(queue, read_attempts, since or Position())
    total = AttemptStats()
    for names in found.values():
        for stats in names.values():
            total.merge(stats)
    return total, position


def test_a_long_stream_shrinks_and_a_reader_that_lost_reports_says_so(queue, raw):
    queue.add("job")
    key, old = ops.ref(queue).key(KEY), round(time.time() * 1000) - 3_600_000
    names = [f"task-{number}" for number in range(200)]
    text = dump_report({name: AttemptStats(1) for name in names})
    raw.xadd(key, {"names": text}, f"{old}-0")
    _, position = totals(queue)
    for number in range(1, 60):
        raw.xadd(key, {"names": text}, f"{old + number}-0")
    for _ in range(10):
        report(queue, *names)
    assert raw.xlen(key) == 50
    total, position = totals(queue, position)
    assert total.completed == total.estimated == 50 * 200
    report(queue, "job")
    assert totals(queue, position)[0].dump()[:4] == [1, 0, 0, 0]


def test_a_report_does_not_bring_back_an_obliterated_queue(queue, raw):
    report(queue, "job")
    assert not raw.keys(ops.ref(queue).key("*"))


@pytest.mark.parametrize("attempts", [150, 5000, 60_000])
def test_the_attempts_that_are_timed_speak_for_all(queue, attempts):
    queue.add("job")
    random, counter, now = Random(attempts), AttemptCounter(ops.ref(queue)), 10**12
    runs = [round(1000 * random.lognormvariate(0, 0.7)) for _ in range(attempts)]
    jobs = (Job("jobs", "1", {"name": "a", "processedOn": str(now - ms)}) for ms in runs)
    counter.add([outcomes.completed(job, None) for job in jobs], {}, now)
    ops.client(queue).run(report_attempts([counter]))
    total, _ = totals(queue)
    assert total.completed == total.runs.counts_up_to([])[0] == attempts
    for percent in (50, 95):
        exact = sorted(runs)[attempts * percent // 100]
        assert total.runs.percentile(percent) == pytest.approx(exact, rel=0.15)


def test_the_attempt_that_crashes_its_process_is_counted(queue, spawn):  # noqa: F811
    spawn(batch=10, processes=1)
    wait_for(queue, queue.add("batch", "crash"), "failed")
    wait_until(lambda: totals(queue)[0].failed == 1)
