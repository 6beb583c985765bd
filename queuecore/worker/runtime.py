"""One run of a worker on an event loop, from its first claim to its last hand-back.

Dispatcher   which queue to call; a QueueConsumer each       the event loop
Exchanger    one call: stores outcomes and writes, claims    the event loop
Admission    an Attempt for each claimed job                 the event loop
Batcher      claimed jobs that wait for their batch          the event loop
executors    run the handler, and end the attempt            a task, a thread or a process
Watchdog     timeouts, and following a stop through          a thread
Services     leases, heartbeats, recovery, retention         threads
Monitor      acts for a worker that is blocked or dead       a process
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from time import monotonic
from typing import Any

from queuecore.transport.client import AsyncClient
from queuecore.worker.activity import ActivityTable
from queuecore.worker.background.monitor import Monitor
from queuecore.worker.background.services import Services
from queuecore.worker.background.watchdog import TICK, Watchdog
from queuecore.worker.engine.admission import Admission, Executor
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.engine.batcher import Batcher
from queuecore.worker.engine.consumer import QueueConsumer
from queuecore.worker.engine.dispatcher import Dispatcher
from queuecore.worker.engine.exchanger import Exchanger
from queuecore.worker.engine.judging import describe_timeout, judge_stop
from queuecore.worker.engine.outcome import Setback
from queuecore.worker.engine.suspects import MAX_DELAY, Suspects
from queuecore.worker.executors.calling import run_attempt
from queuecore.worker.executors.tasks import TaskExecutor
from queuecore.worker.executors.threads import ThreadExecutor
from queuecore.worker.executors.timeouts import Timeouts
from queuecore.worker.logs import report, report_aside
from queuecore.worker.periodic import Periodic
from queuecore.worker.resources import Resources
from queuecore.worker.settings import EXIT_BY, STORE_BY
from queuecore.worker.signals import INTERRUPT_SIGNAL, handling, on_main_thread
from queuecore.worker.supervision import exit_code_for, exit_now, limit_exit


class Runtime:
    """Await `serve` on any loop. Close it last of all: it sees to it that the process can exit."""

    def __init__(self, run: Resources, owns_loop: bool) -> None:
        self._run = run
        self._controls = run.controls
        self._owns_loop = owns_loop
        self._takes_signals = owns_loop and on_main_thread()
        self._monitor: Monitor | None = None
        self._undo = ExitStack()

    async def serve(self) -> str:
        """Work until told to stop, and return why."""
        controls, self._loop = self._controls, asyncio.get_running_loop()
        client = AsyncClient(**self._run.target)
        with ExitStack() as undo:
            services = self._assemble(client, undo)
            controls.notify = lambda: self._on_loop(self._dispatcher.apply_controls)
            self._dispatcher.apply_controls()
            services.start()
            self._announce("worker_started", f"serves {self._name_queues()}")
            try:
                await self._work()
                await self._wind_down()
            except BaseException:
                controls.stop("stopped", 0)  # It was cancelled, or it broke. There is no grace.
                raise
            finally:
                try:
                    await self._hand_back()
                finally:
                    controls.notify = lambda: None
                    await self._dispatcher.close()
                    await client.close()
                    await _in_new_thread(services.stop)
        controls.stop(reason := controls.stop_reason or "stopped")  # A recycling had no deadline.
        self._announce("worker_stopped", f"has ended: {reason}")
        return reason

    def close(self) -> None:
        self._undo.close()
        if self._monitor and self._monitor.has_jobs_to_settle:
            exit_now(self._exit_code())
        if self._must_exit():
            is_supervised = self._run.supervisor is not None
            limit_exit(self._controls.deadline + EXIT_BY, self._exit_code(), is_supervised)

    def _assemble(self, client: AsyncClient, undo: ExitStack) -> Services:
        run, controls, activity = self._run, self._controls, ActivityTable()
        self._undo.callback(activity.close)
        timeouts = Timeouts(activity)
        tasks = TaskExecutor(run.context, timeouts, activity)
        undo.callback(tasks.close)
        if self._owns_loop:
            tasks.track_threads()
        executors: dict[str, Executor] = {"loop": tasks}
        for kind, work in (
            ("thread", run_attempt),
            ("process", run.processes and run.processes.run),
        ):
            if work:
                executors[kind] = threads = ThreadExecutor(work, run.context, timeouts, activity)
                undo.callback(threads.close)

        # Jobs that a crashed predecessor put off are not ready, yet a burst must wait for them.
        crashed_at = run.supervisor.crashed_at if run.supervisor else -MAX_DELAY
        self._suspects = Suspects(run.settings.max_stalls, crashed_at + MAX_DELAY)
        numbers = {name: number for number, name in enumerate(run.queues, 1)}
        self._admission = Admission(
            executors, self._suspects, run.settings, controls, numbers, timeouts
        )
        exchanger = Exchanger(client, self._admission, run.settings, run.errors, run.counters)
        self._dispatcher = dispatcher = Dispatcher(exchanger, controls, self._admission.jobs_left)
        watchdog = Watchdog(
            controls, timeouts, activity, tasks, self._on_loop, self._running, self._give_up
        )
        for name, handlers in run.handlers.items():
            queue, writes = client.ref(name), run.writes[name]
            consumer = QueueConsumer(
                queue, handlers, writes, controls, dispatcher.notice, watchdog.watch_stopped
            )
            if any(handler.declared.batch for handler in handlers.values()):
                consumer.batcher = Batcher(handlers.values(), consumer.wake, not run.burst)
            writes.notify = self._announcer(consumer)
            dispatcher.consumers[name] = consumer

        self._start_monitor(activity, undo)
        self._start_watchdog(watchdog, undo)
        if run.supervisor:
            controls.inherited = run.supervisor.inherited
            self._loop.add_reader(run.supervisor.channel, self._hear_supervisor)
            undo.callback(self._loop.remove_reader, run.supervisor.channel)
        return Services(run, dispatcher, watchdog, self._on_loop)

    def _start_monitor(self, activity: ActivityTable, undo: ExitStack) -> None:
        run, settings = self._run, self._run.settings
        orders = {
            **{name: run.target[name] for name in ("url", "prefix")},
            **vars(settings),
            "grace": self._controls.grace,
            "supervisor": run.supervisor and run.supervisor.channel.fileno(),
            "queues": {
                queue: [(name, handler.policy) for name, handler in named.items()]
                for queue, named in run.declared.items()
            },
        }
        self._monitor = Monitor(orders, activity, self._takes_signals)
        undo.callback(self._monitor.release_signals)
        self._undo.callback(self._monitor.close)

    def _start_watchdog(self, watchdog: Watchdog, undo: ExitStack) -> None:
        def tick() -> None:
            watchdog.tick()
            if self._must_exit() and monotonic() > self._controls.deadline + EXIT_BY:
                exit_now(self._exit_code())

        if self._takes_signals:
            undo.enter_context(handling((INTERRUPT_SIGNAL,), watchdog.handle_signal))
            watchdog.takes_signals = True
        thread = Periodic("watchdog", TICK, tick)
        thread.start()
        self._undo.callback(thread.join, 1)
        self._undo.callback(thread.stop)

    # For other threads

    def _on_loop(self, function: Callable[..., object], *arguments: Any) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function, *arguments)

    def _announcer(self, consumer: QueueConsumer) -> Callable[[], None]:
        loop_thread = threading.get_ident()

        def announce() -> None:
            if threading.get_ident() == loop_thread:
                consumer.announce()
            elif not consumer.has_news:  # Else a call is about to take this write too.
                self._on_loop(consumer.announce)

        return announce

    def _running(self) -> list[Attempt]:
        return [one for consumer in self._dispatcher.busy.copy() for one in consumer.running.copy()]

    def _give_up(self, attempt: Attempt) -> None:
        """Its handler cannot be stopped, and the job must not run again beside it."""
        monitor, controls = self._monitor, self._controls
        if not (self._run.supervisor and monitor and monitor.is_alive):
            for one in attempt.members:
                self._on_loop(one.settle, judge_stop(one, is_stuck=True))
            return
        if monotonic() < controls.deadline:
            message = f"could not be stopped ({attempt.stop_reason}), so its process is replaced."
            report_aside(logging.ERROR, "job_stuck", message, attempt.job)
            controls.stop("recycled", 0)
        for one in attempt.members:
            timed_out = one.stop_reason == "timeout"
            monitor.leave_job(one.key, describe_timeout(one) if timed_out else None)
            self._on_loop(one.settle, Setback(None))

    def _must_exit(self) -> bool:
        return self._run.supervisor is not None or self._controls.was_signalled

    def _exit_code(self) -> int:
        return exit_code_for(self._controls.stop_reason) if self._run.supervisor else 0

    # The course of a run

    async def _work(self) -> None:
        run, work_before_poll = self._run, -1
        while not self._controls.stop_reason:
            if run.processes and not run.processes.server.is_alive:
                report(logging.ERROR, "fork_server_died", "The parent of isolated jobs has died.")
                self._controls.recycle()
            if run.burst and self._looks_drained():
                # A job or an `on_end` may have added to a queue that had been found empty.
                work = self._admission.claimed + (run.endings.delivered if run.endings else 0)
                if work == work_before_poll:
                    consumers = self._dispatcher.consumers.values()
                    if refusal := next((one.refusal for one in consumers if one.refusal), None):
                        raise refusal
                    return self._controls.stop("drained")
                work_before_poll = work
                self._dispatcher.poll()
                if run.endings:
                    run.endings.poll()
            if not await self._pause(0.1 if run.burst else 1) and run.burst:
                self._dispatcher.poll(only_unfinished=True)
        return None

    def _looks_drained(self) -> bool:
        return (
            self._dispatcher.is_idle
            and not self._controls.inherited
            and (self._run.endings is None or self._run.endings.is_idle)
            and all(one.refusal or one.is_drained for one in self._dispatcher.consumers.values())
            and monotonic() > self._suspects.postponed_until + 0.2
        )

    async def _wind_down(self) -> None:
        if held := self._dispatcher.held:
            self._announce("worker_stopping", f"is stopping. Jobs still running: {held}")
        await self._store_outcomes(0)

    async def _hand_back(self) -> None:
        if self._dispatcher.held:
            for attempt in self._running():
                attempt.stop("shutdown")
        await self._store_outcomes(STORE_BY)
        if held := self._dispatcher.held:
            message = f"Redis lacks the outcome of {held} jobs. They run again after their lease."
            report(logging.ERROR, "outcomes_lost", message)

    async def _store_outcomes(self, past_deadline: float) -> None:
        """Wait until Redis has every outcome. An outage alone is no reason to wait."""
        dispatcher, supervisor = self._dispatcher, self._run.supervisor
        while (left := self._controls.deadline + past_deadline - monotonic()) > 0:
            if dispatcher.is_idle or (self._run.errors.unreachable and not dispatcher.held):
                return
            if supervisor and self._controls.stop_reason == "recycled":
                supervisor.retire({one.name: one.load for one in dispatcher.busy if one.load})
            await self._pause(min(left, 0.1))

    async def _pause(self, seconds: float) -> bool:
        """Whether something changed before the time was up."""
        changed = self._dispatcher.changed
        try:
            async with asyncio.timeout(seconds):
                await changed.wait()
        except TimeoutError:
            return False
        except asyncio.CancelledError:
            # On our own loop only a handler can do that, by cancelling every task that it finds.
            if not (self._owns_loop and (task := asyncio.current_task())):
                raise
            task.uncancel()
        changed.clear()
        return True

    def _hear_supervisor(self) -> None:
        assert self._run.supervisor
        if (inherited := self._run.supervisor.receive()) is None:
            self._loop.remove_reader(self._run.supervisor.channel)
            self._controls.inherited = {}
            self._controls.stop("stopped")
        else:
            self._controls.inherited = inherited
            self._dispatcher.apply_controls()

    def _name_queues(self) -> str:
        names = list(self._run.queues)
        return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if names[20:] else "")

    def _announce(self, action: str, what: str) -> None:
        name = self._run.settings.name
        report(logging.INFO, action, f"Worker {name} {what}.", worker=name)


async def _in_new_thread(function: Callable[[], None]) -> None:
    """Handlers may have filled the loop's own pool."""
    pool = ThreadPoolExecutor(1, "queuecore-stop")
    try:
        await asyncio.get_running_loop().run_in_executor(pool, function)
    finally:
        pool.shutdown(wait=False)
