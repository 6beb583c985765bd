"""The threads that keep a worker's leases and presence alive, whatever its event loop is doing."""

import logging
import time
from collections.abc import Callable, Iterable

from queuecore.claims import MOST_JOBS
from queuecore.errors import RedisUnavailable
from queuecore.leases import take_recovery_turn
from queuecore.queue import Queue
from queuecore.steps import Steps, command
from queuecore.worker.guard import Guard
from queuecore.worker.heartbeat import Heartbeat
from queuecore.worker.job import RunningJob
from queuecore.worker.lane import Lane
from queuecore.worker.logs import Troubles, report
from queuecore.worker.periodic import Periodic
from queuecore.worker.settings import Settings

_CHECK_EVERY = 0.4  # For cancellation.


class Keeper:
    def __init__(
        self,
        queues: dict[str, Queue],
        lanes: dict[str, Lane],
        heartbeat: Heartbeat,
        settings: Settings,
        troubles: Troubles,
        guard: Guard,
        interrupt: Callable[[RunningJob, str], None],
    ) -> None:
        self._queues = queues
        self._lanes = lanes
        self._heartbeat = heartbeat
        self._settings = settings
        self._troubles = troubles
        self._guard = guard
        self._interrupt = interrupt
        self._renew_every = settings.lease_ms / 4000
        self._renew_at = dict.fromkeys(queues, 0.0)
        self._stopped = False
        pace = pace_for(len(queues))
        recover_every = min(max(pace, 2), pace * settings.lease_ms / 2000)
        # A thread each, so that a long round of one duty cannot make another late.
        self._threads = [
            Periodic("leases", min(_CHECK_EVERY, self._renew_every / 2), self._keep_leases),
            Periodic("heartbeat", pace, self._beat),
            Periodic("recovery", recover_every, lambda: self._each("recover jobs", self._recover)),
            Periodic("retention", 5 * pace, lambda: self._each("trim jobs", self._apply_retention)),
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped = True
        for thread in self._threads:
            thread.stop()
        deadline = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if not self._troubles.unreachable:
            self._each("remove the heartbeat", self._heartbeat.leave, even_stopped=True)

    def _each(
        self,
        doing: str,
        duty: Callable[[Queue], object],
        names: Iterable[str] | None = None,
        even_stopped: bool = False,
    ) -> None:
        for name in self._queues if names is None else names:
            if self._stopped and not even_stopped:
                return
            queue = self._queues[name]
            try:
                duty(queue)
            except Exception as error:
                self._troubles.failed(name, doing, error)
                if isinstance(error, RedisUnavailable) and not queue.connection.is_cluster:
                    return

    def _beat(self) -> None:
        self._heartbeat.measure()
        self._each("publish the heartbeat", self._heartbeat.beat)

    def _keep_leases(self) -> None:
        self._guard.reassure()
        busy = [name for name, lane in self._lanes.items() if lane.held or lane.calls]
        self._each("renew leases", self._keep_queue, busy)

    def _keep_queue(self, queue: Queue) -> None:
        lane, now = self._lanes[queue.name], time.monotonic()
        lease_ms = self._settings.lease_ms if now >= self._renew_at[queue.name] else None
        for jobs in _by_distinct_id(lane.held.copy()):
            gone = queue.renew_leases([(job.id, job.token) for job in jobs.values()], lease_ms)
            for job_id, why in gone.items():
                if not (job := jobs[job_id]).ended and job.stop_reason is None:
                    job.stop_reason = why  # A thread sees this even while the loop is blocked.
                    self._interrupt(job, why)
        if lease_ms:
            # A blocked loop leaves replies unread, and with them the jobs that they bring.
            calls = lane.calls.copy()
            if any(sent < now - self._renew_every for sent in calls.values()):
                renew_claims(queue, calls.__contains__, lease_ms)
            self._renew_at[queue.name] = now + self._renew_every

    def _recover(self, queue: Queue) -> None:
        if not queue.run(take_recovery_turn(queue)):
            return
        recovery = queue.recover(max_stalls=self._settings.max_stalls)
        requeued, failed = len(recovery.requeued), len(recovery.failed)
        if requeued or failed:
            message = (
                f"Took back abandoned jobs of queue {queue.name!r}: "
                f"{requeued} will run again, {failed} stalled too often and failed."
            )
            report(logging.WARNING, "jobs_recovered", message, queue=queue.name)

    def _apply_retention(self, queue: Queue) -> None:
        queue.apply_retention()


def pace_for(queues: int) -> float:
    """Seconds between rounds over all queues: longer when there are many."""
    return min(max(queues / 50, 1), 3)


def _by_distinct_id(jobs: Iterable[RunningJob]) -> list[dict[str, RunningJob]]:
    """A worker can hold two runs of one job, of which one has lost its lease."""
    rounds: list[dict[str, RunningJob]] = []
    for job in jobs:
        room = next((taken for taken in rounds if job.id not in taken), None)
        if room is None:
            rounds.append(room := {})
        room[job.id] = job
    return rounds


def renew_claims(queue: Queue, is_ours: Callable[[str], bool], lease_ms: int) -> None:
    """Renew leases of which only the token is known."""
    queue.renew_leases(queue.connection.run(_find_claims(queue, is_ours)), lease_ms)


def _find_claims(queue: Queue, is_ours: Callable[[str], bool]) -> Steps[list[tuple[str, str]]]:
    claims: dict[str, str] = {}
    active, start = queue.key("active"), 0
    while ids := (yield from command(queue, "LRANGE", active, start, start + MOST_JOBS - 1)):
        tokens = yield from command(queue, "MGET", *(queue.key(f"{one}:lock") for one in ids))
        claims |= {one: t for one, t in zip(ids, tokens, strict=True) if t and is_ours(t)}
        start += MOST_JOBS // 2  # Overlapping: ids move up the list as newer jobs finish.
    return list(claims.items())
