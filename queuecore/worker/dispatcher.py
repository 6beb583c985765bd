"""Deciding which queues to call Redis for, and making those calls."""

import asyncio
import logging
import secrets
import sys
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import Context
from itertools import cycle, islice
from operator import itemgetter
from time import monotonic
from typing import Any

from queuecore import outcomes
from queuecore.claims import Exchange
from queuecore.errors import QueueError, RedisUnavailable
from queuecore.outcomes import Finish
from queuecore.queue import AsyncQueue
from queuecore.throttling import extend_hold
from queuecore.worker.controls import Controls
from queuecore.worker.execution import Execution
from queuecore.worker.handler import BoundHandler
from queuecore.worker.job import RunningJob
from queuecore.worker.lane import Lane, share_slots
from queuecore.worker.logs import Troubles, log, report
from queuecore.worker.markers import MarkerWatch
from queuecore.worker.settings import Settings
from queuecore.worker.vigil import Vigil

_MOST_CALLS = 16  # In flight over all queues. Each takes a connection.
_UNLIMITED = sys.maxsize
_JOB_OF = itemgetter(0)
_REFUSALS = {
    "cancelled": "it was cancelled",
    "lost": "its lease was lost",
    "children": "it has unfinished or failed children",
}


class Dispatcher:
    """Runs on the event loop. Everything that happens in one turn of it goes out in one call."""

    def __init__(
        self,
        handlers: dict[AsyncQueue, dict[str | None, BoundHandler]],
        settings: Settings,
        controls: Controls,
        troubles: Troubles,
        context: Context,
    ) -> None:
        self.lanes = {q.name: Lane(q, named, self._notice) for q, named in handlers.items()}
        self.execution = Execution(self.lanes, settings, context)
        self.changed = asyncio.Event()  # Set when a control changes, or no work is in hand.
        self.claimed = 0
        self.token_start = secrets.token_urlsafe(9)  # Of every lease that it takes.
        self._settings = settings
        self._controls = controls
        self._troubles = troubles
        self._loop = asyncio.get_running_loop()
        self._markers = MarkerWatch(self._spawn, lambda lane: lane.room > 0 and self._free() > 0)
        self._vigil = Vigil()
        self._rotation = cycle(self.lanes.values())
        self._attention: dict[Lane, None] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._pump_is_due = False
        self._calls = 0
        self._turn = 0

    @property
    def idle(self) -> bool:
        """Whether it holds no job and awaits no reply."""
        return not self._calls and not any(lane.held for lane in self.lanes.values())

    @property
    def held(self) -> int:
        return sum(len(lane.held) for lane in self.lanes.values())

    def apply_controls(self) -> None:
        for lane in self.lanes.values():
            stated = [handler.policy.concurrency for handler in lane.handlers.values()]
            default = min(filter(None, stated), default=self._controls.cap or 1)
            lane.resize(self._controls.slots.get(lane.name, default))
        self.poll()
        self.changed.set()

    def poll(self, count: int | None = None) -> None:
        """Try a claim on every queue, or on the next `count` in turn."""
        for lane in islice(self._rotation, count or len(self.lanes)):
            lane.wake()

    async def close(self) -> None:
        self._pump_is_due = True  # For good: nothing more is sent.
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)
        self.execution.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _notice(self, lane: Lane) -> None:
        self._attention[lane] = None
        if not self._pump_is_due:
            self._pump_is_due = True
            self._loop.call_soon(self._pump)

    def _free(self) -> int:
        """How many more jobs the process may claim."""
        controls, suspects, lanes = self._controls, self.execution.suspects, self.lanes.values()
        if controls.paused or controls.stop_reason or (suspects.job and suspects.blocks_claims):
            return 0
        free = _UNLIMITED
        if controls.cap:
            free = controls.cap - sum(lane.load for lane in lanes)
        if self._settings.max_jobs:
            left = self._settings.max_jobs - self.execution.started
            if left <= 0:
                controls.recycle()
            free = min(free, left - sum(lane.reserved for lane in lanes))
        return free

    def _pump(self) -> None:
        lanes, self._attention, self._pump_is_due = self._attention, {}, False
        free, shares, idle = self._free(), None, []
        if free != _UNLIMITED:
            shares = share_slots([lane for lane in lanes if lane.can_call() and lane.wants()], free)
        for lane in lanes:
            if not lane.can_call():
                continue  # The end of its call, or of its rest, brings it back.
            wanted = lane.wants()
            claim = wanted if shares is None else shares.get(lane, 0)
            if (claim or lane.must_call()) and self._calls < _MOST_CALLS:
                self._call(lane, claim)
                if claim and lane.wants() and lane.can_call():
                    lane.notice()
                elif lane.must_call() or (wanted and not claim):
                    self._attention[lane] = None
            elif wanted or lane.must_call():
                self._attention[lane] = None  # Until another queue frees a slot or a connection.
            elif not (lane.calls or lane.watched or lane.hungry) and lane.room > 0:
                if free > 0:
                    idle.append(lane)
                else:
                    self._attention[lane] = None
        if idle:
            self._markers.watch(idle)
        if not self._calls:
            self._when_quiet()

    def _when_quiet(self) -> None:
        unsent = (lane.must_call() and not lane.failures for lane in self.lanes.values())
        if self.execution.suspects.waiting and not any(unsent):
            self.execution.start_suspect()
        if self.idle:
            self.changed.set()

    def _call(self, lane: Lane, claim: int) -> None:
        self._turn += 1
        self._calls += 1
        if claim:
            lane.reserved += claim
            # With a backlog, a second call claims for the other slots without waiting for this one.
            lane.hungry, lane.turn = lane.backlog and lane.room > 0, self._turn
        if lane.unanswered:
            token, finishes = lane.unanswered.pop(0)
            lane.hungry = True
        else:
            token, finishes = f"{self.token_start}{self._turn:x}", lane.take_finishes()
        lane.calls[token] = monotonic()
        self._spawn(self._exchange(lane, claim, token, finishes))
        if lane.backlog and not lane.running:
            self._vigil.begin()

    async def _exchange(self, lane: Lane, claim: int, token: str, finishes: list[Finish]) -> None:
        settings, reply = self._settings, None
        try:
            if hold := lane.rate_limit_ms:
                await lane.queue.run(extend_hold(lane.queue, hold / 1000))
                if lane.rate_limit_ms == hold:  # Else a longer one was asked for meanwhile.
                    lane.rate_limit_ms = 0
            reply = await lane.queue.exchange(
                finishes, claim, settings.lease_ms, settings.name, job_class=RunningJob, token=token
            )
            lane.held.update(reply.jobs)
            if reply.jobs and monotonic() - lane.calls[token] > min(settings.lease_ms / 2000, 1):
                await self._drop_stale(lane, reply.jobs)
        except Exception as error:
            self._troubles.failed(lane.name, "finish or claim jobs", error)
            lane.refusal = None if isinstance(error, RedisUnavailable) else error
            lane.rest()
        finally:
            self._vigil.end()
            self._calls -= 1
            lane.reserved -= claim
            del lane.calls[token]
            if reply is None:
                lane.unanswered.append((token, finishes))  # It may have claimed jobs.
            else:
                self._accept(lane, claim, finishes, reply)
            lane.notice()

    def _accept(self, lane: Lane, claim: int, finishes: list[Finish], reply: Exchange) -> None:
        jobs = reply.jobs
        lane.held.difference_update(map(_JOB_OF, finishes))
        lane.unfinished, lane.failures, lane.refusal = reply.unfinished, 0, None
        if self._troubles.unreachable:
            self._troubles.worked(lane.name)
        if reply.refused or log.isEnabledFor(logging.DEBUG):
            _log_outcomes(finishes, reply.refused)
        if claim:
            lane.backlog = len(jobs) >= claim
        if claim and (lane.backlog or reply.wait_ms == 0):
            lane.hungry = True
        elif reply.wait_ms is not None:
            lane.wake_in(reply.wait_ms / 1000)
        if not jobs:
            return
        self.claimed += len(jobs)
        # A repeated call can bring more jobs than there is now room for.
        room = 0 if self._controls.paused or self._controls.stop_reason else claim
        while len(jobs) > room:
            job = jobs.pop()  # Each goes to the front, so the last goes first.
            self.execution.conclude(job, outcomes.handed_back(job))
        self.execution.admit(lane, jobs)

    async def _drop_stale(self, lane: Lane, jobs: list[RunningJob]) -> None:
        """A reply that was read late may list jobs that have since been cancelled or recovered."""
        with suppress(QueueError):
            leases = [(job.id, job.token) for job in jobs]
            gone = await lane.queue.renew_leases(leases, self._settings.lease_ms)
            lane.held.difference_update(job for job in jobs if job.id in gone)
            jobs[:] = [job for job in jobs if job.id not in gone]
            lane.hungry = True


def _log_outcomes(finishes: list[Finish], refused: dict[str, str]) -> None:
    for job, _, _ in finishes:
        if why := refused.get(job.id):
            message = f"had its outcome refused: {_REFUSALS[why]}."
            report(logging.WARNING, "result_refused", message, job)
        else:
            report(logging.DEBUG, "job_finished", "has its outcome stored.", job)
