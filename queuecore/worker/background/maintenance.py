"""Recovery and retention, for just the queues whose heartbeat found some to be due."""

import logging
from collections.abc import Callable

from queuecore import ops
from queuecore.model.job import Job
from queuecore.ops.consume.leases import take_recovery_turn
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.manage.jobs import finish_interrupted
from queuecore.queue import Queue
from queuecore.worker import sentry
from queuecore.worker.logs import report
from queuecore.worker.periodic import Periodic
from queuecore.worker.redis_errors import RedisErrors


class QueueDuty:
    """A thread of its own, so that a long piece of one duty cannot make another late."""

    def __init__(self, doing: str, work: Callable[[Queue], object], errors: RedisErrors) -> None:
        self.thread = Periodic(doing.split()[0], None, self._run)
        self._doing = doing
        self._work = work
        self._errors = errors
        self._due: dict[Queue, None] = {}

    def request(self, queue: Queue) -> None:
        self._due[queue] = None
        self.thread.wake()

    def _run(self) -> None:
        for queue in self._due.copy():
            del self._due[queue]
            if not self.thread.is_stopped:
                with self._errors.reporting(queue.name, self._doing):
                    self._work(queue)


def clean_up(queue: Queue) -> None:
    ops.run(queue, finish_interrupted)
    queue.apply_retention()


def recover(queue: Queue, max_stalls: int) -> None:
    if not ops.run(queue, take_recovery_turn):
        return
    recovery = queue.recover(max_stalls=max_stalls)
    requeued, failed = len(recovery.requeued), len(recovery.failed)
    if requeued or failed:
        message = (
            f"Took back abandoned jobs of queue {queue.name!r}: "
            f"{requeued} will run again, {failed} stalled too often and failed."
        )
        report(logging.WARNING, "jobs_recovered", message, queue=queue.name)
    if failed and sentry.is_imported():
        jobs = ops.run(queue, read_jobs, recovery.failed, 1024)
        for job_id, job in zip(recovery.failed, jobs, strict=True):
            job = job or Job(queue.name, job_id, {})  # Its `remove_on_fail` has deleted it.
            sentry.capture_failure(job, "Its worker died too often.", None)
