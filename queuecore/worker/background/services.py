"""The threads that keep a worker's leases and presence alive, and its queues in order."""

import threading
from collections.abc import Callable
from functools import partial
from math import inf
from time import monotonic

from queuecore.ops.consume.attempt_reports import report_attempts
from queuecore.ops.consume.heartbeats import BeatReply
from queuecore.worker.background.health import Health
from queuecore.worker.background.heartbeat import Heartbeat
from queuecore.worker.background.lease_renewer import LeaseRenewer
from queuecore.worker.background.maintenance import QueueDuty, clean_up, recover
from queuecore.worker.background.watchdog import Watchdog
from queuecore.worker.engine.consumer import QueueConsumer
from queuecore.worker.engine.dispatcher import Dispatcher
from queuecore.worker.periodic import Periodic
from queuecore.worker.probes import ProbeState
from queuecore.worker.resources import Resources

_STOP_WITHIN = 0.5
_PROBE_STATE_EVERY, _ANSWER_WITHIN = 0.25, 3.0
_REPORT_EVERY = 3.0  # A process that is killed takes this much of its counts with it.


class Services:
    def __init__(
        self,
        run: Resources,
        dispatcher: Dispatcher,
        watchdog: Watchdog,
        on_loop: Callable[..., None],
    ) -> None:
        self._run = run
        self._on_loop = on_loop
        consumers, settings, errors = list(dispatcher.consumers.values()), run.settings, run.errors
        health = Health(watchdog, run.controls)
        wanted = run.endings.wanted if run.endings else None
        self._heartbeat = Heartbeat(
            run.client, consumers, health, settings, run.controls, errors, self._act_on, wanted
        )
        leases = LeaseRenewer(
            run.client, dispatcher.busy, settings, errors, lambda: watchdog.loop_is_slow
        )
        take_back = partial(recover, max_stalls=settings.max_stalls)
        self._recoverer = QueueDuty("recover jobs", take_back, errors)
        self._janitor = QueueDuty("trim jobs", clean_up, errors)
        self._sweep_every = 5 + len(consumers) / 10
        self._sweep_at: dict[str, float] = {}
        self._reporting = threading.Lock()
        self._threads = [
            Periodic("leases", leases.interval, leases.tick),
            Periodic("heartbeat", self._heartbeat.interval, self._heartbeat.beat),
            Periodic("attempts", _REPORT_EVERY, self._report_attempts),
            self._recoverer.thread,
            self._janitor.thread,
        ]
        self._answered_at = -inf
        if run.supervisor:
            note = partial(self._note_probe_state, run.supervisor.probe_state, watchdog)
            self._threads.append(Periodic("probe_state", _PROBE_STATE_EVERY, note))

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()
        deadline = monotonic() + _STOP_WITHIN
        for thread in self._threads:
            thread.join(max(deadline - monotonic(), 0))
        if not self._run.errors.unreachable:
            self._report_attempts()
            self._heartbeat.leave()

    def _note_probe_state(self, probe_state: ProbeState, watchdog: Watchdog) -> None:
        """On a thread of its own, so that a Redis that hangs does not make the worker seem dead."""
        controls, max_wait = self._run.controls, self._heartbeat.interval + _ANSWER_WITHIN
        is_willing = not (controls.problems or controls.stop_reason)
        ready_until = self._answered_at + max_wait if is_willing else 0
        probe_state.note(watchdog.loop_problem() is None, ready_until)

    def _report_attempts(self) -> None:
        run = self._run
        with self._reporting:
            for queue, error in run.client.run(report_attempts(run.counters.values())).items():
                run.errors.failed(queue, "report its attempts", error)

    def _act_on(self, consumer: QueueConsumer, reply: BeatReply) -> None:
        name, self._answered_at = consumer.name, monotonic()
        if reply.claim_in_ms == 0:
            self._on_loop(consumer.wake)
        elif 0 < reply.claim_in_ms < 2000 * self._heartbeat.interval:
            self._on_loop(consumer.wake_in, reply.claim_in_ms / 1000)
        if reply.has_endings and self._run.endings:
            self._run.endings.request(self._run.queues[name])
        # After an outage, the workers that lived through it first get to take their leases again.
        if reply.may_have_expired_leases and not self._run.errors.had_outage:
            self._recoverer.request(self._run.queues[name])
        # BullMQ can delete a cancelled job and leave its entry, which only a look can tell.
        may_be_stale = reply.has_cancelled_jobs and monotonic() > self._sweep_at.get(name, 0)
        if reply.is_retention_due or may_be_stale:
            self._sweep_at[name] = monotonic() + self._sweep_every
            self._janitor.request(self._run.queues[name])
