"""Calling `on_end` for the endings that Redis has noted."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from contextvars import Context
from inspect import iscoroutine
from time import monotonic

from queuecore import ops
from queuecore.model.job import Job
from queuecore.ops.consume import endings
from queuecore.ops.consume.endings import Ending, Settled, take_endings
from queuecore.queue import Queue
from queuecore.transport.client import Client
from queuecore.worker.hooks import Hooks
from queuecore.worker.logs import report
from queuecore.worker.periodic import Periodic
from queuecore.worker.redis_errors import RedisErrors
from queuecore.worker.settings import Settings

THREADS = 8
BATCH = 50
MAX_DELIVERIES = 5
RETRY_MS = 5000  # Before the second delivery. It doubles for each further one.
_FINISH_WITHIN = 1.0


class EndingListener:
    """One thread works until there is a backlog, and then all do."""

    def __init__(
        self,
        queues: Iterable[Queue],
        hooks: Hooks,
        context: Context,
        settings: Settings,
        errors: RedisErrors,
    ) -> None:
        self._queues = {q: wanted for q in queues if (wanted := hooks.wanted_endings(q.name))}
        self.wanted = {queue.name: wanted for queue, wanted in self._queues.items()}
        self.delivered = 0  # Only good for telling whether there have been more.
        self._hooks = hooks
        self._context = context
        self._lease_ms = settings.lease_ms
        self._errors = errors
        self._lock = threading.Lock()
        self._due: dict[Queue, None] = {}
        self._working = 0
        self._is_stopped = False
        self._threads = [Periodic(f"endings-{n + 1}", None, self._work) for n in range(THREADS)]

    @property
    def is_idle(self) -> bool:
        with self._lock:
            return not (self._due or self._working)

    def start(self, client: Client) -> None:
        """Call it before the first claim."""
        client.run(endings.listen((ops.ref(q), wanted) for q, wanted in self._queues.items()))
        for thread in self._threads:
            thread.start()

    def poll(self) -> None:
        self.request(*self._queues)

    def request(self, *queues: Queue) -> None:
        with self._lock:
            self._due.update(dict.fromkeys(queues))
            helpers = self._threads[: self._working + 1]
        for thread in helpers:
            thread.wake()

    def stop(self) -> None:
        """What is not delivered within a moment stays in Redis for the next worker."""
        if not self._errors.unreachable:
            self.poll()
        deadline = monotonic() + _FINISH_WITHIN
        while not self.is_idle and monotonic() < deadline:
            self._threads[0].join(0.01)
        self._is_stopped = True
        for thread in self._threads:
            thread.stop()
        for thread in self._threads:
            thread.join(max(deadline + 0.2 - monotonic(), 0))

    def _work(self) -> None:
        while not self._is_stopped:
            with self._lock:
                if not self._due:
                    return
                del self._due[queue := next(iter(self._due))]
                self._working += 1
            try:
                with self._errors.reporting(queue.name, "deliver endings"):
                    self._deliver_some(queue)
            finally:
                with self._lock:
                    self._working -= 1

    def _deliver_some(self, queue: Queue) -> None:
        until = monotonic() + min(self._lease_ms / 2000, 1)  # So a slow hook's batch is shared out.
        if not (taken := ops.run(queue, take_endings, [], BATCH, self._lease_ms)):
            return
        if len(taken) == BATCH:
            self.request(queue)
        settled = [self._deliver(taken[0])]
        for ending in taken[1:]:
            has_time = monotonic() < until and not self._is_stopped
            settled.append(self._deliver(ending) if has_time else endings.handed_back(ending))
        self.delivered += len(settled)
        ops.run(queue, take_endings, settled, 0, self._lease_ms)
        self.request(queue)

    def _deliver(self, ending: Ending) -> Settled:
        if ending.deliveries <= MAX_DELIVERIES:
            worked = [self._call(hook, ending) for hook in self._hooks.for_ending(ending.job)]
            if all(worked):
                return endings.heard(ending)
        if ending.deliveries < MAX_DELIVERIES:
            return endings.retried(ending, RETRY_MS << (ending.deliveries - 1))
        message = f"has ended, but on_end failed {MAX_DELIVERIES} times and is not called again."
        report(logging.ERROR, "on_end_abandoned", message, ending.job)
        return endings.heard(ending)

    def _call(self, hook: Callable[[Job], object], ending: Ending) -> bool:
        def call(job: Job) -> None:
            with ExitStack() as stack:
                for around in self._hooks.around_end:
                    stack.enter_context(around(job))
                if iscoroutine(result := hook(job)):
                    asyncio.run(result)

        job = ending.job
        try:
            self._context.copy().run(call, Job(job.queue, job.id, job.fields.copy(), job.state))
        except BaseException as error:
            report(logging.ERROR, "on_end_failed", "has ended, but on_end raised.", job, error)
            return False
        return True
