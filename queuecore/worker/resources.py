"""What a run of a worker has before its event loop starts, and until after it has ended."""

import time
from contextlib import ExitStack, closing
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from queuecore import ops
from queuecore.connection import Connection
from queuecore.errors import LoginRefused, RedisUnavailable, UnsupportedServer
from queuecore.ops.consume.attempt_reports import AttemptCounter
from queuecore.ops.inspect.server import ping
from queuecore.transport.client import Client
from queuecore.worker import sentry
from queuecore.worker.controls import Controls
from queuecore.worker.endings import EndingListener
from queuecore.worker.engine.writes import WriteBuffer
from queuecore.worker.executors.processes import ProcessRunner
from queuecore.worker.handler import BoundHandler, Handler, name_of
from queuecore.worker.hooks import Hooks, call_all
from queuecore.worker.log_capture import capturing_logs
from queuecore.worker.periodic import Periodic
from queuecore.worker.redis_errors import RedisErrors
from queuecore.worker.settings import Settings
from queuecore.worker.supervision import SupervisorLink


@dataclass
class Resources:
    """Open and close it with no event loop running in the thread."""

    target: dict[str, Any]  # The arguments of a connection.
    declared: dict[str, dict[str | None, Handler]]
    hooks: Hooks
    settings: Settings
    controls: Controls
    burst: bool
    supervisor: SupervisorLink | None = None

    def __post_init__(self) -> None:
        self.errors = RedisErrors()
        connection = Connection(**self.target, middleware=self.hooks.middleware)
        self.client: Client = ops.client(connection)
        self.queues = {name: connection.queue(name) for name in self.declared}
        self.writes = {
            name: WriteBuffer(q, self.errors, self.settings.lease_ms)
            for name, q in self.queues.items()
        }
        self.counters = {name: AttemptCounter(ops.ref(q)) for name, q in self.queues.items()}
        self.processes: ProcessRunner | None = None
        self.endings: EndingListener | None = None
        self._undo = ExitStack()

    def open(self) -> None:
        handlers = [handler for named in self.declared.values() for handler in named.values()]
        with ExitStack() as undo:
            undo.enter_context(closing(self.client))
            undo.callback(sentry.flush)
            self._reach_redis()
            call_all(self.hooks.start)
            undo.callback(call_all, self.hooks.stop)
            self.context = copy_context()
            self.handlers = self._bind_handlers()  # Only now: a start hook may set Sentry up.
            if levels := [level for one in handlers if (level := one.capture_level)]:
                undo.enter_context(capturing_logs(self.writes.values(), min(levels)))
            if any(handler.isolated for handler in handlers):
                self.processes = ProcessRunner(
                    self.handlers, self.writes.__getitem__, self.hooks.after_fork
                )
                undo.callback(self.processes.server.close)
            if self.hooks.end:
                self.endings = EndingListener(
                    self.queues.values(), self.hooks, self.context, self.settings, self.errors
                )
                self.endings.start(self.client)
                undo.callback(self.endings.stop)
            for interval, function in self.hooks.periodic:
                duty = Periodic(name_of(function), interval, function)
                duty.start()
                undo.callback(duty.join, 2)
                undo.callback(duty.stop)
            self._undo = undo.pop_all()

    def close(self) -> None:
        self._undo.close()

    def _bind_handlers(self) -> dict[str, dict[str | None, BoundHandler]]:
        limits = self.client.limits
        return {
            queue: {name: BoundHandler(one, self.hooks, limits) for name, one in named.items()}
            for queue, named in self.declared.items()
        }

    def _reach_redis(self) -> None:
        """Wait for a Redis that is down. A mistake in the set-up is raised instead."""
        first = next(iter(self.queues))
        while not self.controls.stop_reason:
            if self.supervisor and self.supervisor.must_stop:  # No loop hears of that yet.
                return self.controls.stop("stopped")
            try:
                self.client.run(ping(self.client))
            except RedisUnavailable as error:
                if self.burst or isinstance(error, UnsupportedServer | LoginRefused):
                    raise
                self.errors.failed(first, "connect", error)
                time.sleep(0.5)
            else:
                return self.errors.worked(first)
        return None
