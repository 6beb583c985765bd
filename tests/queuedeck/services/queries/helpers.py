"""Jobs written straight into Redis, as any writer might have spelled them."""

import json
import time

from queuecore import ops
from queuedeck.services.actions import perform
from queuedeck.services.bulk.operations import get_operation
from queuedeck.services.queries.search import search_jobs
from tests.support import wait_until


def now_ms():
    return int(time.time() * 1000)


def store(raw, queue, jobs, state="failed", at=None):
    """Jobs by id, each a dict of hash fields. Finished ones end one ms apart, or all `at`."""
    start = now_ms() - 60_000
    with raw.pipeline(transaction=False) as pipe:
        pipe.hset(ops.ref(queue).key("meta"), "opts.maxLenEvents", 10000)
        for number, (job_id, fields) in enumerate(jobs.items()):
            job = {"name": "job", "data": "{}", "opts": "{}", "timestamp": start, **fields}
            if state == "waiting":
                pipe.lpush(ops.ref(queue).key("wait"), job_id)
            else:
                job.setdefault("finishedOn", at or start + number)
                pipe.zadd(ops.ref(queue).key(state), {job_id: job["finishedOn"]})
            pipe.hset(ops.ref(queue).key(job_id), mapping=job)
        pipe.execute()


def failures(count, error, prefix="f", trace=None, **fields):
    """`error` may hold {n}."""
    traces = {"stacktrace": json.dumps([trace])} if trace else {}
    return {
        f"{prefix}{n}": {"failedReason": error.format(n=n), **traces, **fields}
        for n in range(count)
    }


def pages(caller, q, **options):
    cursor = None
    while True:
        yield (found := search_jobs(caller, q, cursor=cursor, **options))
        if not (cursor := found.next):
            return


def find(caller, q, **options):
    return [job.id for found in pages(caller, q, **options) for job in found.jobs]


def finished(caller, operation):
    def ended():
        current = get_operation(caller, operation.pk)
        return current if current.status != "running" else None

    return wait_until(ended)


def bulk(caller, action, queue="jobs", **arguments):
    return finished(caller, perform(caller, f"bulk_{action}", queue, arguments=arguments).value)
