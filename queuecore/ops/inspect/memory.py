"""How much of Redis's memory a queue takes, from a sample of its jobs."""

from collections.abc import Iterable
from typing import NamedTuple

from queuecore.model.keys import QueueRef
from queuecore.ops.inspect.state_keys import keys_of
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Request, Steps

SAMPLE_JOBS = 100  # Of each state.

_SAMPLE = Script("sample_memory")
_MAX_KEYS = 10
_STREAM_NODES = 2000  # Redis takes the oldest, and a large result has a node of its own.
_OTHER_KEYS = ("events", "ext:attempts", "ext:receipts", "ext:workers", "ext:expiry", "repeat")


class MemorySample(NamedTuple):
    job_bytes: dict[str, int]  # The mean in each state, with the job's logs and its place in line.
    other_bytes: int


def sample_memory(queue: QueueRef, states: Iterable[str]) -> Steps[MemorySample]:
    """Raises RedisRefused if the user may not run MEMORY USAGE."""
    commands = [
        ("MEMORY", "USAGE", queue.key(name), "SAMPLES", _STREAM_NODES) for name in _OTHER_KEYS
    ]
    other = sum(filter(None, (yield Request(commands, queue.base))))
    job_bytes = {}
    for state in states:
        keys = (yield from keys_of(queue, state))[:_MAX_KEYS]
        jobs, total = 0, 0.0
        for key in keys:
            count, own, picked, size = yield from _SAMPLE(queue, key, SAMPLE_JOBS)
            jobs, total = jobs + count, total + own + (size * count / picked if picked else 0)
        if jobs:
            job_bytes[state] = round(total / jobs)
    return MemorySample(job_bytes, other)
