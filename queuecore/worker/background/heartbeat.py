"""Publishing a worker's load on each queue, and acting on what the queues and operators answer."""

import logging
import os
import resource
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from queuecore.errors import QueueError
from queuecore.model import jsontext
from queuecore.ops.consume import heartbeats, workers
from queuecore.ops.consume.heartbeats import BeatReply
from queuecore.transport.client import Client
from queuecore.worker.background.health import Health
from queuecore.worker.controls import Controls
from queuecore.worker.engine.consumer import QueueConsumer
from queuecore.worker.logs import report
from queuecore.worker.redis_errors import RedisErrors
from queuecore.worker.settings import Settings

MIN_INTERVAL, MAX_INTERVAL = 1, 5  # Seconds. It is longer with thousands of queues.


class Heartbeat:
    """The one call that an idle queue costs. It also stands in for polling the queue."""

    def __init__(
        self,
        client: Client,
        consumers: list[QueueConsumer],
        health: Health,
        settings: Settings,
        controls: Controls,
        errors: RedisErrors,
        on_reply: Callable[[QueueConsumer, BeatReply], None],
        wanted_endings: Mapping[str, str] | None,
    ) -> None:
        self.interval = max(min(len(consumers) / 1000, MAX_INTERVAL), MIN_INTERVAL)
        self._client = client
        self._consumers = consumers
        self._health = health
        self._settings = settings
        self._controls = controls
        self._errors = errors
        self._on_reply = on_reply
        self._wanted_endings = wanted_endings
        self._loads: dict[
            str, tuple[object, str]
        ] = {}  # Each with the figures that it was made of.
        self._obeyed: dict[tuple[str, str], str] = {}
        self._started = time.monotonic()
        self._sampled = self._started, time.process_time()

    def beat(self) -> None:
        obeyed = False
        for consumer, reply in zip(self._consumers, self._publish(), strict=True):
            if isinstance(reply, QueueError):
                self._errors.failed(consumer.name, "publish the heartbeat", reply)
                continue
            if self._errors.unreachable:
                self._errors.worked(consumer.name)
            if reply.mode or reply.concurrency:
                obeyed |= self._obey(consumer.name, reply)
            self._on_reply(consumer, reply)
        if obeyed:
            self._publish()  # So that the operator sees the effect at once.

    def leave(self) -> None:
        queues = (consumer.queue for consumer in self._consumers)
        self._client.run(heartbeats.leave(queues, self._settings.id))

    def _publish(self) -> list[BeatReply | QueueError]:
        process, state, diagnose = self._measure(), self._controls.state, self._health.examine()
        running = sum(len(consumer.running) for consumer in self._consumers)
        reports = []
        for consumer in self._consumers:
            problem, can_work = diagnose(consumer)
            text = heartbeats.dump_report(process, self._load_of(consumer), problem, running)
            is_unwell = state == "running" and not can_work
            reports.append((consumer.queue, "unwell" if is_unwell else state, text))
        return self._client.run(heartbeats.beat(self._settings.id, reports, self._wanted_endings))

    def _measure(self) -> str:
        (then, cpu_then), now, cpu = self._sampled, time.monotonic(), time.process_time()
        self._sampled = now, cpu
        memory, limit = resident_memory(), self._settings.max_memory
        # Not before it has worked: a limit under its size at start would restart it without end.
        if limit and memory > limit and any(c.completed or c.failed for c in self._consumers):
            self._controls.recycle()
        process = {
            "name": self._settings.name,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "lease_ms": self._settings.lease_ms,
            "memory_bytes": memory,
            "cpu_percent": round(100 * (cpu - cpu_then) / max(now - then, 0.5), 1),
            "queue_count": len(self._consumers),
            "max_concurrency": self._controls.cap,
            "uptime_ms": int((now - self._started) * 1000),
        }
        return jsontext.dump_text(process)

    def _load_of(self, consumer: QueueConsumer) -> str:
        concurrency = self._controls.slots.get(consumer.name, consumer.concurrency)
        overrunning = self._health.overrunning(consumer) if consumer.running else []
        figures = concurrency, len(consumer.running), consumer.completed, consumer.failed
        made_of, text = self._loads.get(consumer.name, (None, ""))
        if made_of != (figures, overrunning):
            handlers = [handler.declared.describe() for handler in consumer.handlers.values()]
            text = heartbeats.dump_load(
                workers.QueueLoad(consumer.name, *figures, overrunning, handlers)
            )
            self._loads[consumer.name] = (figures, overrunning), text
        return text

    def _obey(self, queue: str, reply: BeatReply) -> bool:
        obeyed = False
        for setting, control in (("mode", reply.mode), ("concurrency", reply.concurrency)):
            if not control or self._obeyed.get((queue, setting)) == control:
                continue
            self._obeyed[queue, setting], obeyed = control, True
            value = control.split()[0]
            message = f"An operator set this worker's {setting} to {value}."
            report(logging.INFO, "worker_controlled", message, queue=queue)
            if setting == "concurrency":
                self._controls.set_concurrency(int(value), queue)
            elif value == "stop":
                self._controls.stop("dismissed")
            else:
                self._controls.set_paused(value == "pause")
        return obeyed


def resident_memory() -> int:
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS: the peak, in bytes.
