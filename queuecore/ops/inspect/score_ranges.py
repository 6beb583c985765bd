"""Looks into one sorted set of many queues at once."""

from collections.abc import Mapping

from queuecore.model.keys import Keyspace
from queuecore.ops.inspect.status import SLICE_QUEUES
from queuecore.transport.steps import Command, Request, Steps


def failed_after(
    keyspace: Keyspace, times: Mapping[str, int], limit: int
) -> Steps[dict[str, list[str]]]:
    """For each queue, the ids of the newest jobs that failed after its time, in ms."""
    ranges = {name: ("+inf", f"({ms}") for name, ms in times.items()}
    return (yield from _highest(keyspace, "failed", ranges, limit))


def schedulers_due_by(
    keyspace: Keyspace, times: Mapping[str, int], limit: int
) -> Steps[dict[str, list[str]]]:
    """For each queue, the ids of the schedulers whose next run is no later than its time."""
    ranges = {name: (str(ms), "-inf") for name, ms in times.items()}
    return (yield from _highest(keyspace, "repeat", ranges, limit))


def _highest(
    keyspace: Keyspace, key: str, ranges: Mapping[str, tuple[str, str]], limit: int
) -> Steps[dict[str, list[str]]]:
    """A queue with no such members, or whose key is corrupt, is left out."""
    names, found = list(ranges), {}
    for start in range(0, len(names), SLICE_QUEUES):
        keys = {name: keyspace.ref(name).key(key) for name in names[start : start + SLICE_QUEUES]}
        calls: list[Command] = [
            ("ZREVRANGEBYSCORE", full, *ranges[name], "LIMIT", 0, limit)
            for name, full in keys.items()
        ]
        replies = yield Request(calls, list(keys.values()), keep_errors=True)
        for name, reply in zip(keys, replies, strict=True):
            if reply and isinstance(reply, list):
                found[name] = reply
    return found
