"""Telling a job that kills its worker from the jobs that ran beside it.

A crash counts as a stall against every job that the worker held. So of the jobs that have
stalled twice a worker holds one at a time, and postpones the rest: the next crash can then
count against only one of them.
"""

import math
import random
import time

from queuecore.worker.job import RunningJob

NOTE = "Its worker died more than once, so it runs apart from other such jobs."
QUIET_START = 1.0  # Most crashes come at once. For this long, nothing else is claimed.


class Suspects:
    def __init__(self, max_stalls: int) -> None:
        self.stalls = max(min(2, max_stalls), 1)  # From this many on, a job is a suspect.
        self.job: RunningJob | None = None
        self.started_at = math.inf
        self.postponed_until = 0.0

    @property
    def waiting(self) -> bool:
        """Whether a suspect has yet to start."""
        return self.job is not None and self.started_at == math.inf

    @property
    def blocks_claims(self) -> bool:
        return self.job is not None and time.monotonic() < self.started_at + QUIET_START

    def start(self) -> RunningJob:
        assert self.job is not None
        self.started_at = time.monotonic()
        return self.job

    def postponement_ms(self) -> int:
        """Grows with the time that the present suspect has taken, and spreads the others out."""
        now = time.monotonic()
        delay = min(max(now - self.started_at, 0.2), 10) * random.uniform(0.5, 1)
        self.postponed_until = max(self.postponed_until, now + delay)
        return int(delay * 1000)

    def release(self, job: RunningJob) -> None:
        if job is self.job:
            self.job, self.started_at = None, math.inf
