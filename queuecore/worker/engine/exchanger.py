"""Making one call to Redis for a queue, and acting on its reply."""

import logging
from contextlib import suppress
from time import monotonic

from queuecore.errors import QueueError, RedisRefused, RedisUnavailable
from queuecore.model.job import Job
from queuecore.ops.consume.attempt_reports import AttemptCounter
from queuecore.ops.consume.claims import Exchange, exchange
from queuecore.ops.consume.leases import renew_leases, retake_leases
from queuecore.ops.manage.limits import extend_hold
from queuecore.transport.client import AsyncClient
from queuecore.worker.engine.admission import Admission
from queuecore.worker.engine.consumer import Call, QueueConsumer
from queuecore.worker.logs import log, report
from queuecore.worker.redis_errors import RedisErrors
from queuecore.worker.settings import Settings

_REFUSALS = {
    "cancelled": "it was cancelled",
    "lost": "its lease was lost",
    "children": "it has unfinished or failed children",
}


class Exchanger:
    def __init__(
        self,
        client: AsyncClient,
        admission: Admission,
        settings: Settings,
        errors: RedisErrors,
        counters: dict[str, AttemptCounter],
    ) -> None:
        self.client = client
        self.token_prefix = settings.token_prefix
        self._admission = admission
        self._settings = settings
        self._errors = errors
        self._counters = counters

    async def exchange(self, consumer: QueueConsumer, call: Call, slots: int) -> None:
        batcher, claim = consumer.batcher, slots
        if batcher is not None and slots:
            claim = batcher.jobs_for(slots, self._admission.jobs_left())
            consumer.may_have_jobs |= not claim  # It has not looked.
        try:
            reply = await self._send(consumer, call, claim)
        except Exception as error:
            self._errors.failed(consumer.name, "finish or claim jobs", error)
            consumer.refusal = None if isinstance(error, RedisUnavailable) else error
            return
        consumer.complete_call(call)
        if call.attempts:
            self._counters[consumer.name].add(call.finishes, reply.refused, reply.now_ms)
        consumer.is_unfinished = reply.unfinished
        if claim:
            consumer.has_backlog = len(reply.jobs) >= claim
            consumer.expect_bulky_jobs(2 * reply.fetched > len(reply.jobs))
        if claim and (consumer.has_backlog or reply.wait_ms == 0):
            consumer.may_have_jobs = True
        elif reply.wait_ms is not None:
            consumer.wake_in(reply.wait_ms / 1000)
        if batcher is None:
            self._admission.admit(consumer, reply.jobs, claim)
        else:
            has_more = consumer.has_backlog or reply.wait_ms == 0
            self._admission.admit_to_batches(consumer, batcher, reply.jobs, slots, has_more)
        if self._errors.unreachable:
            self._errors.worked(consumer.name)
        for job_id, cause in reply.errors.items():
            refusal = RedisRefused(f"job {job_id!r}: {cause}")
            self._errors.failed(consumer.name, "write to a job", refusal)
        if reply.refused or log.isEnabledFor(logging.DEBUG):
            _log_outcomes(call, reply)

    async def _send(self, consumer: QueueConsumer, call: Call, claim: int) -> Exchange:
        queue, settings = consumer.queue, self._settings
        if call.attempts and self._errors.had_outage:
            jobs = [attempt.job for attempt in call.attempts]
            await self.client.run(retake_leases(queue, jobs, settings.lease_ms))
        if hold_ms := consumer.hold_ms:
            await self.client.run(extend_hold(queue, hold_ms / 1000))
            if consumer.hold_ms == hold_ms:  # Else a longer one was asked for meanwhile.
                consumer.hold_ms = 0
        writes = call.batches
        reply = await self.client.run(
            exchange(
                queue, call.finishes, claim, settings.lease_ms, settings.name, call.token, writes
            )
        )
        if len(consumer.calls) > 1:
            await consumer.stagger.wait()
        if consumer.batcher is not None:
            with suppress(QueueError):  # The jobs that were claimed must not be lost over it.
                await consumer.batcher.read_limits(self.client, queue, reply.jobs, claim)
        if reply.jobs and monotonic() - consumer.calls[call.token] > settings.stale_after:
            reply.jobs = await self._still_ours(consumer, reply.jobs)
        return reply

    async def _still_ours(self, consumer: QueueConsumer, jobs: list[Job]) -> list[Job]:
        """A reply that was read late may list jobs that have since been cancelled or recovered."""
        consumer.may_have_jobs = True
        leases = [(job.id, job.token) for job in jobs]
        try:
            gone = await self.client.run(
                renew_leases(consumer.queue, leases, self._settings.lease_ms)
            )
        except QueueError:
            self._admission.admit(consumer, jobs, room=0)  # In doubt, so they go back unrun.
            return []
        return [job for job in jobs if job.id not in gone]


def _log_outcomes(call: Call, reply: Exchange) -> None:
    for attempt in call.attempts:
        if why := reply.refused.get(attempt.job.id):
            cause = reply.errors.get(attempt.job.id) or _REFUSALS[why]
            message = f"had its outcome refused: {cause}."
            report(logging.WARNING, "result_refused", message, attempt.job)
        else:
            report(logging.DEBUG, "job_finished", "has its outcome stored.", attempt.job)
