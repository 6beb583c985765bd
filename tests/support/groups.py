"""What the tests of groups share."""

from queuecore import ops
from queuecore.ops.consume import heartbeats
from tests.queuecore.ops.helpers import fail_next

_TAILS = ("group", "line-", "ranks-", "places-", "kept-", "name-", "waiting", "prioritized")


def add(queue, names, **options):
    """Adds jobs such as "a1 a2 b1", each to the group that its first letter names."""
    return queue.add_bulk([{"name": name, "group": name[0], **options} for name in names.split()])


def add_in_every_state(queue):
    """Fills the ordered group "a" so that no listing has its order. Returns the names in order."""
    options = [{}, {"priority": 5}, {"delay": 60}, {}, {"priority": 1}, {"job_id": "own"}]
    jobs = queue.add_bulk([{"name": f"a{n}", "group": "a", **o} for n, o in enumerate(options)])
    fail_next(queue, retry_in_ms=600_000)
    return [job.name for job in jobs]


def names(jobs):
    return " ".join(job.name for job in jobs)


def abandon(raw, queue, job):
    raw.delete(ops.ref(queue).key(f"{job.id}:lock"))


def beat(queue):
    """One heartbeat of a worker, which also does the upkeep of groups."""
    (reply,) = ops.client(queue).run(heartbeats.beat("test", [(ops.ref(queue), "running", "{}")]))
    assert isinstance(reply, heartbeats.BeatReply), reply
    return reply


def group_keys(raw, queue):
    base = ops.ref(queue).base
    keys = {key.removeprefix(base) for key in raw.scan_iter(f"{base}ext:*", count=10_000)}
    guard = {"de" for _ in raw.scan_iter(f"{base}de", count=10_000)}
    return guard | {key for key in keys if key.removeprefix("ext:").startswith(_TAILS)}
