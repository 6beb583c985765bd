"""Judges a soak's samples. The first third is for warming up, and the other two are compared."""

from statistics import median
from typing import NamedTuple

from tests.chaos.soak.traffic import QUEUES

# How far a level may wander, by its unit.
SLACK = {"KiB": 2048, "threads": 3, "descriptors": 4, "rows": 3, "keys": 100, "bytes": 8192}
# For each queue and their sum: a bucket a minute, and in ten minutes one more of each period.
_BUCKETS = (len(QUEUES) + 1) * 1.3
# What is kept for longer than a soak lasts: what this traffic adds a minute at most, and why.
RETAINED = {
    "rows of queuedeck_sample": (_BUCKETS, "a row a queue and bucket, for its chart's period"),
    "rows of queuedeck_attemptbucket": (_BUCKETS, "the same"),
    "rows of queuedeck_auditentry": (4.5, "three for each round of actions, for a year"),
    "rows of queuedeck_auditedjob": (30, "with their audit entries"),
    "rows of queuedeck_auditedjobbatch": (2, "with their audit entries"),
    "rows of queuedeck_operation": (2, "one for each round of actions, for 30 days"),
    "rows of queuedeck_confirmation": (2, "one for each round of actions, for an hour"),
    "rows of queuedeck_operationchunk": (2, "with their confirmations"),
    "rows of queuedeck_alert": (0.5, "one for each firing, for 30 days"),
    "rows of queuedeck_alertmessage": (1, "with their alerts"),
    "bytes of ext:attempts": (len(QUEUES) * 10_000, "a day's reports, up to 256 KiB a queue"),
}


class Growth(NamedTuple):
    name: str
    before: float
    after: float
    allowed: float
    reason: str

    @property
    def is_explained(self):
        return self.after - self.before <= self.allowed


def judge(samples, minutes):
    """The growth of each measure. Medians ignore a job's process that was sampled by chance."""
    third = len(samples) // 3
    for name in sorted({name for sample in samples for name in sample}):
        values = [sample.get(name, 0) for sample in samples]
        rate, reason = RETAINED.get(name, (0, ""))
        allowed = SLACK[name.split()[0]] + rate * minutes / 3
        before, after = median(values[-2 * third : -third]), median(values[-third:])
        yield Growth(name, before, after, allowed, reason)
