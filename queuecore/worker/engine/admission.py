"""Making an attempt of each claimed job, and starting it or settling it unrun."""

import asyncio
from functools import partial
from typing import Any, Protocol

from queuecore.model.job import Job
from queuecore.ops.consume import outcomes
from queuecore.ops.schedulers.running import OVERLAPS
from queuecore.worker.activity import job_key
from queuecore.worker.controls import Controls
from queuecore.worker.engine import outcome
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.engine.batch import Batch, BatchMember, Timeouts
from queuecore.worker.engine.batcher import Batcher
from queuecore.worker.engine.consumer import QueueConsumer
from queuecore.worker.engine.expiry import reason_to_expire
from queuecore.worker.engine.outcome import Setback
from queuecore.worker.engine.suspects import START_DELAY, Suspects
from queuecore.worker.handler import NO_HANDLER
from queuecore.worker.settings import Settings


class Executor(Protocol):
    def start(self, attempt: Attempt) -> None:
        """Runs the handler, and then calls `attempt.end` on the event loop."""


class Admission:
    def __init__(
        self,
        executors: dict[str, Executor],
        suspects: Suspects,
        settings: Settings,
        controls: Controls,
        queue_numbers: dict[str, int],
        timeouts: Timeouts,
    ) -> None:
        self.claimed = self.started = 0
        self._executors = executors
        self._suspects = suspects
        self._settings = settings
        self._controls = controls
        self._queue_numbers = queue_numbers
        self._timeouts = timeouts

    def jobs_left(self) -> int | None:
        """Until `max_jobs`."""
        return self._settings.max_jobs and self._settings.max_jobs - self.started

    def admit(self, consumer: QueueConsumer, jobs: list[Job], room: int) -> None:
        self.claimed += len(jobs)
        room = room if self._controls.may_claim else 0
        # A repeated call can bring more than there is room for. Each goes back to the front.
        for job in jobs[room:][::-1]:
            consumer.held.add(attempt := Attempt(job, NO_HANDLER, consumer))
            attempt.end(Setback(outcomes.handed_back(job)))

        handlers, fallback = consumer.handlers, consumer.handlers.get(None, NO_HANDLER)
        number, executors = self._queue_numbers[consumer.name], self._executors
        hold, take_slot = consumer.held.add, consumer.running.add
        for job in jobs[:room]:
            fields = job.fields
            handler = handlers.get(fields.get("name"), fallback)
            hold(attempt := Attempt(job, handler, consumer, job_key(number, job.id)))
            try:
                is_plain = handler is not NO_HANDLER and _NEEDS_SCREENING.isdisjoint(fields)
                if is_plain and not attempt.expires_ms:
                    take_slot(attempt)
                    executors[handler.runs_in].start(attempt)
                    self.started += 1
                elif setback := self._screen(attempt, consumer):
                    attempt.end(setback)
                else:
                    self._start(consumer, [attempt])
            except Exception as error:
                attempt.end(_not_started(job, error))

    def admit_to_batches(
        self, consumer: QueueConsumer, batcher: Batcher, jobs: list[Job], slots: int, has_more: bool
    ) -> None:
        """As `admit`, for a queue with a batch handler. Its jobs start when their batch is due."""
        self.claimed += len(jobs)
        handlers, fallback = consumer.handlers, consumer.handlers.get(None, NO_HANDLER)
        number, arrived = self._queue_numbers[consumer.name], set()
        for job in jobs:
            handler = handlers.get(job.fields.get("name"), fallback)
            kind = BatchMember if handler.declared.batch else Attempt
            consumer.held.add(attempt := kind(job, handler, consumer, job_key(number, job.id)))
            try:
                is_plain = handler is not NO_HANDLER and _NEEDS_SCREENING.isdisjoint(job.fields)
                setback = (
                    None if is_plain and not attempt.expires_ms else self._screen(attempt, consumer)
                )
            except Exception as error:
                setback = _not_started(job, error)
            if setback:
                attempt.end(setback)
            else:
                batcher.add(attempt)
                arrived.add(handler)
        batcher.drop_stopped()
        if batcher.limits.is_held or not self._controls.may_claim:
            return batcher.hand_back()
        filling = arrived if has_more else ()
        while slots and (due := batcher.take(self.jobs_left(), filling)):
            self._start(consumer, due)
            slots -= 1
        consumer.may_have_jobs |= bool(not slots and len(batcher))
        return batcher.wake_when_due()

    def _start(self, consumer: QueueConsumer, due: list[Any]) -> None:
        attempt = Batch(due) if due[0].handler.declared.batch else due[0]
        consumer.running.add(attempt)
        self.started += len(due)
        if self._suspects.include_any(due):
            asyncio.get_running_loop().call_later(START_DELAY, self._execute, attempt)
        else:
            self._execute(attempt)

    def _execute(self, attempt: Attempt) -> None:
        try:
            if isinstance(attempt, Batch):
                attempt.time_members(self._timeouts)
            self._executors[attempt.handler.runs_in].start(attempt)
        except Exception as error:
            if isinstance(attempt, Batch):
                attempt.refuse(partial(_not_started, error=error))
            else:
                attempt.end(_not_started(attempt.job, error))

    def _screen(self, attempt: Attempt, consumer: QueueConsumer) -> Setback | None:
        job = attempt.job
        if setback := screen_job(attempt):
            return setback
        if attempt.handler is NO_HANDLER:
            return outcome.unhandled(job, self._settings.unhandled_ms)
        return self._suspects.screen(attempt, consumer.concurrency)


_NEEDS_SCREENING = frozenset(("defa", "stc", OVERLAPS, outcomes.CRASH_GROUP))


def screen_job(attempt: Attempt) -> Setback | None:
    """The ending of a job that no worker should start."""
    job = attempt.job
    if reason := job.deferred_failure:
        return outcome.refusal(job, reason)
    if earlier := job.fields.get(OVERLAPS):
        return outcome.cancellation(job, f"Skipped: the run {earlier} had not ended.")
    if attempt.expires_ms and (reason := reason_to_expire(job, attempt.expires_ms)):
        return outcome.cancellation(job, reason)
    return None


def _not_started(job: Job, error: Exception) -> Setback:
    if isinstance(error, RuntimeError | MemoryError):  # Such as no thread to be had.
        return outcome.postponement(job, 1000, f"The worker could not start it: {error}")
    return outcome.internal_error(job, error)
