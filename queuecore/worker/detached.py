"""A current job for code that something other than a worker runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from queuecore.model.job import Job
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.executors.inline import Detached, NoWriter
from queuecore.worker.handler import NO_HANDLER
from queuecore.worker.job import CURRENT, RunningJob


@contextmanager
def as_current_job(job: Job) -> Iterator[RunningJob]:
    """Within this block, `current_job()` is this job. Its progress and log lines go nowhere."""
    token = CURRENT.set(running := Attempt(job, NO_HANDLER, Detached(NoWriter())).view())
    try:
        yield running
    finally:
        CURRENT.reset(token)
