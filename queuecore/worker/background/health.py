"""What keeps a worker from working, in words for each of its queues."""

import logging
from collections.abc import Callable

from queuecore.job import Job
from queuecore.roster import OTHER_JOB
from queuecore.worker.background.watchdog import Watchdog
from queuecore.worker.controls import Controls
from queuecore.worker.engine.consumer import QueueConsumer
from queuecore.worker.logs import report_aside

Diagnosis = tuple[str | None, bool]  # The problem, and whether the worker can take jobs even so.


def name_job(job: Job | None, queue: str) -> str:
    """Whoever sees one queue must learn nothing of the others."""
    if job is None:
        return "code outside any job"
    return f"job {job.id} ({job.name})" if job.queue == queue else OTHER_JOB


class Health:
    def __init__(self, watchdog: Watchdog, controls: Controls) -> None:
        self._watchdog = watchdog
        self._controls = controls
        self._was_blocked = False

    def overrunning(self, consumer: QueueConsumer) -> list[str]:
        late = filter(self._watchdog.is_overrunning, consumer.running.copy())
        return sorted(attempt.job.id for attempt in late)

    def examine(self) -> Callable[[QueueConsumer], Diagnosis]:
        blocked, was_blocked = self._watchdog.loop_problem(), self._was_blocked
        self._was_blocked = blocked is not None
        if blocked:
            length, attempt = blocked
            job = attempt.job if attempt else None
            if not was_blocked:
                what = "has blocked" if job else "Code outside any job has blocked"
                message = f"{what} the event loop for {length}."
                report_aside(logging.WARNING, "loop_blocked", message, job)
            text = f"Its event loop has been blocked for {length} by"
            return lambda consumer: (f"{text} {name_job(job, consumer.name)}.", False)
        if problems := self._controls.problems:
            return lambda _: (" ".join(problems), False)
        return self._stuck_slots if self._watchdog.stuck else lambda _: (None, True)

    def _stuck_slots(self, consumer: QueueConsumer) -> Diagnosis:
        stuck = self._watchdog.stuck.copy()
        own = [attempt.job for attempt in stuck if attempt.owner is consumer]
        cap = self._controls.cap
        can_work = len(own) < consumer.concurrency and not (cap and len(stuck) >= cap)
        if can_work and not own:
            return None, True
        job = min(own, key=lambda job: job.id) if own else None
        which = name_job(job, consumer.name) if job else OTHER_JOB
        more = f", nor could {len(own) - 1:,} more" if len(own) > 1 else ""
        advice = "Restart the worker to free the slot."
        return f"The handler of {which} could not be stopped{more}. {advice}", can_work
