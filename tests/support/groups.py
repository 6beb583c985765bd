"""What the tests of groups share."""

from queuecore import ops
from queuecore.ops.consume import workers

_TAILS = ("group", "line-", "ranks-", "places-", "kept-", "name-", "waiting", "prioritized")


def add(queue, names, **options):
    """Adds jobs such as "a1 a2 b1", each to the group that its first letter names."""
    return queue.add_bulk([{"name": name, "group": name[0], **options} for name in names.split()])


def names(jobs):
    return " ".join(job.name for job in jobs)


def abandon(raw, queue, job):
    raw.delete(ops.ref(queue).key(f"{job.id}:lock"))


def beat(queue):
    """One heartbeat of a worker, which also does the upkeep of groups."""
    (reply,) = ops.client(queue).run(workers.beat("test", [(ops.ref(queue), "running", "{}")]))
    assert isinstance(reply, workers.BeatReply), reply
    return reply


def group_keys(raw, queue):
    base = ops.ref(queue).base
    keys = {key.removeprefix(base) for key in raw.scan_iter(f"{base}ext:*", count=10_000)}
    return {key for key in keys if key.removeprefix("ext:").startswith(_TAILS)}
