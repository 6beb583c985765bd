"""Driving jobs by hand, as a worker would."""

from queuecore import ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from queuecore.ops.inspect.events import read_events


def claim(queue, count=1, lease_ms=30_000):
    return ops.run(queue, exchange, [], count, lease_ms, "test").jobs


def finish(queue, *finishes):
    return ops.run(queue, exchange, finishes, 0, 30_000, "test").refused


def complete_next(queue, result=None):
    (job,) = claim(queue)
    assert finish(queue, outcomes.completed(job, result)) == {}
    return job


def fail_next(queue, reason="boom", retry_in_ms=None):
    (job,) = claim(queue)
    assert finish(queue, outcomes.failed(job, reason, f"trace of {reason}", retry_in_ms)) == {}
    return job


def finish_all(queue, failing=False):
    """Ends every ready job, and returns their names in the order of service."""
    names = []
    while jobs := claim(queue, 500):
        ends = [
            outcomes.failed(job, "boom", "", None) if failing else outcomes.completed(job, None)
            for job in jobs
        ]
        assert finish(queue, *ends) == {}
        names += [job.name for job in jobs]
    return names


def fill(queue, count, **options):
    return queue.add_bulk([{"name": str(n), "data": {"n": n}, **options} for n in range(count)])


def nonzero_counts(queue):
    return {state: count for state, count in queue.counts().items() if count}


def event_names(queue):
    return [event.name for event in ops.run(queue, read_events)]


def keys_of(raw, queue):
    return {
        key.removeprefix(ops.ref(queue).base)
        for key in raw.scan_iter(f"{ops.ref(queue).base}*", count=10_000)
    }


def watched(queue, steps, after_each):
    """Runs an operation, and calls `after_each(request, replies)` between its round trips."""

    def watch():
        replies = None
        while True:
            try:
                request = steps.send(replies)
            except StopIteration as end:
                return end.value
            replies = yield request
            after_each(request, replies)

    return ops.client(queue).run(watch())
