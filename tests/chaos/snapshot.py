"""What Redis holds in the end, read with plain commands so that the engine has no say in it."""

import json
from collections import defaultdict
from dataclasses import dataclass

from tests.chaos.workload import PREFIX, QUEUES

LISTS = ("wait", "paused", "active")
SETS = ("prioritized", "delayed", "waiting-children", "completed", "failed", "ext:cancelled")
_FIELDS = ("data", "ats", "atm", "returnvalue", "failedReason")


@dataclass(slots=True)
class Stored:
    states: list[str]
    key: str | None
    claims: int
    attempts: int
    # The result or the error, in which a handler names its run.
    outcome: str


def take_snapshot(client):
    """Each job by queue and id: every hash with data, and every id that a state lists."""
    states = defaultdict(list)
    for queue in QUEUES:
        for state in LISTS + SETS:
            read = client.lrange if state in LISTS else client.zrange
            for job_id in read(f"{PREFIX}:{queue}:{state}", 0, -1):
                states[queue, job_id].append(state.removeprefix("ext:"))
    listed = set(states)
    for key in client.scan_iter(f"{PREFIX}:*", count=10_000, _type="hash"):
        _, queue, tail = key.split(":", 2)
        if not (tail.startswith("repeat:") and tail.count(":") == 1):  # A scheduler's template.
            states.setdefault((queue, tail), [])

    jobs, names = {}, list(states)
    for start in range(0, len(names), 10_000):
        part, pipeline = names[start : start + 10_000], client.pipeline(transaction=False)
        for queue, job_id in part:
            pipeline.hmget(f"{PREFIX}:{queue}:{job_id}", _FIELDS)
        for name, (data, ats, atm, result, error) in zip(part, pipeline.execute(), strict=True):
            if data or name in listed:
                key = json.loads(data or "{}").get("key")
                outcome = json.loads(result) if "completed" in states[name] and result else error
                jobs[name] = Stored(states[name], key, int(ats or 0), int(atm or 0), outcome or "")
    return jobs


def counted_by_groups(client, queue):
    """The ids that have a slot or any other place in one of the queue's groups."""
    base = f"{PREFIX}:{queue}:ext:"
    ids = [
        i for kind in ("slots", "deferred", "heads") for i in client.hkeys(f"{base}group-{kind}")
    ]
    ids += client.smembers(f"{PREFIX}:{queue}:de")
    lines = ("line-*", "ranks-*", "places-*", "kept-*", "name-*", "group-name-*")
    for kind in (*lines, "waiting", "prioritized"):
        for key in client.scan_iter(base + kind, count=10_000):
            ids += client.zrange(key, 0, -1)
    return ids
