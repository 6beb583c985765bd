"""Renewing the leases that a worker holds, and noticing those that were cancelled or lost."""

import logging
from collections.abc import Callable, Iterable
from time import monotonic

from queuecore.errors import QueueError
from queuecore.model.keys import QueueRef
from queuecore.ops.consume.leases import find_leases, renew_many, retake_leases
from queuecore.transport.client import Client
from queuecore.worker.engine.attempt import HELD, Attempt
from queuecore.worker.engine.consumer import QueueConsumer
from queuecore.worker.logs import report
from queuecore.worker.redis_errors import RedisErrors
from queuecore.worker.settings import Settings

_CHECK_EVERY = 0.4  # For cancellation.
_REPORTS = {
    "cancelled": (logging.INFO, "job_cancelled", "was cancelled."),
    "lost": (logging.WARNING, "lease_lost", "lost its lease, and is told to stop."),
}


class LeaseRenewer:
    """All queues share a round trip, so no lease waits for a walk over the others."""

    def __init__(
        self,
        client: Client,
        busy: set[QueueConsumer],
        settings: Settings,
        errors: RedisErrors,
        loop_is_slow: Callable[[], bool],
    ) -> None:
        self._client = client
        self._busy = busy
        self._lease_ms = settings.lease_ms
        self._token_prefix = settings.token_prefix
        self._errors = errors
        self._loop_is_slow = loop_is_slow
        self._renew_every = settings.lease_ms / 4000
        self._renew_at = 0.0
        self.interval = min(_CHECK_EVERY, self._renew_every / 2)

    def tick(self) -> None:
        consumers, now = list(self._busy.copy()), monotonic()
        if not consumers:
            return
        is_due = now >= self._renew_at
        # Before the known leases: a reply that is read in between must not be missed.
        if is_due:
            self._renew_unread(consumers, now - self._renew_every)
        if self._renew_held(consumers, self._lease_ms if is_due else None) and is_due:
            self._renew_at = now + self._renew_every
        if self._loop_is_slow():
            for consumer in consumers:
                consumer.writes.flush()

    def _renew_unread(self, consumers: list[QueueConsumer], sent_before: float) -> None:
        """A blocked loop leaves replies unread, and with them the jobs that they bring."""
        late = [
            consumer.queue
            for consumer in consumers
            if any(sent < sent_before for sent in consumer.calls.copy().values())
        ]
        found = self._client.run(find_leases(late, self._token_prefix))
        self._client.run(renew_many(found, self._lease_ms))

    def _renew_held(self, consumers: list[QueueConsumer], lease_ms: int | None) -> bool:
        """Whether Redis answered for all."""
        groups = [(c.queue, part) for c in consumers for part in _by_distinct_id(c.held.copy())]
        leases = [(q, [(i, one.job.token) for i, one in part.items()]) for q, part in groups]
        replies = self._client.run(renew_many(leases, lease_ms))
        for (queue, attempts), gone in zip(groups, replies, strict=True):
            if isinstance(gone, QueueError):
                self._errors.failed(queue.name, "renew leases", gone)
            elif gone:
                with self._errors.reporting(queue.name, "renew leases"):
                    self._stop(queue, {attempts[job_id]: why for job_id, why in gone.items()})
        return not any(isinstance(reply, QueueError) for reply in replies)

    def _stop(self, queue: QueueRef, gone: dict[Attempt, str]) -> None:
        gone = {one: why for one, why in gone.items() if one.lease_state is HELD}
        kept: set[str] = set()
        if self._errors.had_outage:
            jobs = [attempt.job for attempt, why in gone.items() if why == "lost"]
            kept = self._client.run(retake_leases(queue, jobs, self._lease_ms))
        for attempt, why in gone.items():
            if attempt.job.id not in kept and attempt.stop(why):
                report(*_REPORTS[why], attempt.job)


def _by_distinct_id(attempts: Iterable[Attempt]) -> list[dict[str, Attempt]]:
    """A worker can hold two runs of one job, of which one has lost its lease."""
    rounds: list[dict[str, Attempt]] = []
    for attempt in attempts:
        room = next((taken for taken in rounds if attempt.job.id not in taken), None)
        if room is None:
            rounds.append(room := {})
        room[attempt.job.id] = attempt
    return rounds
