"""One run of a worker, from its first connection to its last hand-back.

Dispatcher   finishes and claims jobs, one Lane per queue         the event loop
Execution    starts, stops and settles them                       the event loop
handlers     TaskRunner, ThreadRunner, or a child of the Nursery
Keeper       leases, cancellation, heartbeats, recovery           threads of its own
Guard        leases while a handler holds the GIL                 a process of its own
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from queuecore.connection import AsyncConnection, Connection
from queuecore.errors import LoginRefused, RedisUnavailable, UnsupportedServer
from queuecore.queue import AsyncQueue, Queue
from queuecore.worker.controls import Controls
from queuecore.worker.dispatcher import Dispatcher
from queuecore.worker.guard import Guard
from queuecore.worker.handler import BoundHandler, Handler, name_of
from queuecore.worker.heartbeat import Heartbeat
from queuecore.worker.hooks import Hooks, call_all
from queuecore.worker.isolation import Nursery
from queuecore.worker.keeper import Keeper, pace_for
from queuecore.worker.logs import Troubles, capturing_logs, report
from queuecore.worker.periodic import Periodic
from queuecore.worker.settings import Settings
from queuecore.worker.writer import Writer

_POLLS_AT_ONCE = 8
_HAND_BACK_FOR = 4.0  # After the grace period. What Redis lacks by then waits for recovery.


class Runtime:
    """Enter it with no event loop running in the thread, then await `serve` on any loop."""

    def __init__(
        self,
        target: dict[str, Any],
        handlers: dict[str, dict[str | None, Handler]],
        hooks: Hooks,
        settings: Settings,
        controls: Controls,
        burst: bool,
    ) -> None:
        self._target = target
        self._hooks = hooks
        self._settings = settings
        self._controls = controls
        self._burst = burst
        self._troubles = Troubles()
        self._connection = Connection(**target)
        self._queues = {name: Queue(name, self._connection) for name in handlers}
        self._writer = Writer(self._queues, self._troubles)
        bind = partial(BoundHandler, hooks=hooks, writer=self._writer, limits=target["limits"])
        self._handlers = {
            queue: {name: bind(handler) for name, handler in named.items()}
            for queue, named in handlers.items()
        }
        self._nursery: Nursery | None = None
        self._undo = ExitStack()

    def open(self) -> None:
        with ExitStack() as undo:
            undo.enter_context(closing(self._connection))
            undo.enter_context(closing(self._writer))
            self._reach_redis()
            call_all(self._hooks.start)
            undo.callback(call_all, self._hooks.stop)
            self._context = copy_context()
            bound = [handler for named in self._handlers.values() for handler in named.values()]
            if levels := [level for one in bound if (level := one.policy.capture_level)]:
                undo.enter_context(capturing_logs(self._writer, min(levels)))
            if isolated := [handler for handler in bound if handler.policy.isolated]:
                self._nursery = Nursery(isolated, self._hooks.after_fork)
                undo.callback(self._nursery.close)
                for handler in isolated:
                    handler.attempt = self._nursery.attempt
            for interval, function in self._hooks.periodic:
                duty = Periodic(name_of(function), interval, function)
                duty.start()
                undo.callback(duty.join, 2)
                undo.callback(duty.stop)
            self._undo = undo.pop_all()

    def close(self) -> None:
        self._undo.close()

    async def serve(self) -> str:
        """Work until told to stop, and return why."""
        loop, controls = asyncio.get_running_loop(), self._controls

        def on_loop(function: Callable[..., object], *arguments: Any) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(function, *arguments)

        connection = AsyncConnection(**self._target)
        handlers = {AsyncQueue(name, connection): named for name, named in self._handlers.items()}
        dispatcher = Dispatcher(handlers, self._settings, controls, self._troubles, self._context)
        guard = Guard(
            url=self._target["url"],
            prefix=self._target["prefix"],
            queues=list(self._queues),
            token_start=dispatcher.token_start,
            lease_ms=self._settings.lease_ms,
        )
        self._undo.callback(guard.close)
        keeper = Keeper(
            self._queues,
            dispatcher.lanes,
            Heartbeat(dispatcher.lanes, self._settings, controls, self._troubles),
            self._settings,
            self._troubles,
            guard,
            lambda job, why: on_loop(dispatcher.execution.interrupt, job, why),
        )
        controls.notify = lambda: on_loop(dispatcher.apply_controls)
        dispatcher.apply_controls()
        keeper.start()
        self._announce("worker_started", f"serves {', '.join(self._queues)}")
        try:
            await self._work(dispatcher)
            await self._wind_down(dispatcher)
        finally:
            # If it was cancelled or broke, there is no grace.
            controls.stop(controls.stop_reason or "stopped", 0)
            try:
                await self._hand_back(dispatcher)
            finally:
                controls.notify = lambda: None
                await dispatcher.close()
                await connection.close()
                await asyncio.to_thread(keeper.stop)
        self._announce("worker_stopped", f"has ended: {controls.stop_reason}")
        return controls.stop_reason or "stopped"

    def _announce(self, action: str, what: str) -> None:
        name = self._settings.name
        report(logging.INFO, action, f"Worker {name} {what}.", worker=name)

    def _reach_redis(self) -> None:
        """Wait for a Redis that is down. A mistake in the set-up is raised instead."""
        first = next(iter(self._queues))
        while not self._controls.stop_reason:
            try:
                self._connection.ping()
            except RedisUnavailable as error:
                if self._burst or isinstance(error, UnsupportedServer | LoginRefused):
                    raise
                self._troubles.failed(first, "connect", error)
                time.sleep(0.5)
            else:
                return self._troubles.worked(first)
        return None

    async def _work(self, dispatcher: Dispatcher) -> None:
        controls, lanes = self._controls, dispatcher.lanes.values()
        # A few queues at a time, so that a new job never waits behind hundreds of polls.
        batch = min(len(lanes), _POLLS_AT_ONCE)
        pace = 0.1 if self._burst else pace_for(len(lanes)) * batch / len(lanes)
        poll_at, claimed_before_poll = time.monotonic() + pace, 0
        while not controls.stop_reason:
            await _wait(dispatcher.changed, poll_at - time.monotonic())
            if self._nursery and not self._nursery.alive:
                report(logging.ERROR, "nursery_died", "The parent of isolated jobs has died.")
                controls.recycle()
            if self._burst and self._looks_drained(dispatcher):
                # A job may have added to a queue that had already been found empty.
                if dispatcher.claimed == claimed_before_poll:
                    if refusal := next((lane.refusal for lane in lanes if lane.refusal), None):
                        raise refusal
                    controls.stop("drained")
                claimed_before_poll = dispatcher.claimed
                dispatcher.poll()
            elif time.monotonic() >= poll_at:
                poll_at = time.monotonic() + pace
                dispatcher.poll(batch)

    def _looks_drained(self, dispatcher: Dispatcher) -> bool:
        lanes = dispatcher.lanes.values()
        return (
            dispatcher.idle
            and all(lane.refusal or lane.drained for lane in lanes)
            and time.monotonic() > dispatcher.execution.suspects.postponed_until + 0.2
        )

    async def _wind_down(self, dispatcher: Dispatcher) -> None:
        if held := dispatcher.held:
            self._announce("worker_stopping", f"is stopping. Jobs still running: {held}")
        await self._settle(dispatcher, lambda: self._controls.deadline)

    async def _hand_back(self, dispatcher: Dispatcher) -> None:
        for lane in dispatcher.lanes.values():
            for job in lane.held.copy():
                dispatcher.execution.interrupt(job, "shutdown")
        deadline = time.monotonic() + _HAND_BACK_FOR
        await self._settle(dispatcher, lambda: deadline)
        if held := dispatcher.held:
            message = f"Redis lacks the outcome of {held} jobs. They run again after their lease."
            report(logging.ERROR, "outcomes_lost", message)

    async def _settle(self, dispatcher: Dispatcher, deadline: Callable[[], float]) -> None:
        """Wait until Redis has every outcome. An outage alone is no reason to wait."""
        while (left := deadline() - time.monotonic()) > 0:
            if dispatcher.idle or (self._troubles.unreachable and not dispatcher.held):
                return
            await _wait(dispatcher.changed, min(left, 0.5))


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(max(seconds, 0.001)):
            await event.wait()
    event.clear()
