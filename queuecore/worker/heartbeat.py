"""Publishing a worker's load, and obeying what operators have asked of it."""

import logging
import os
import resource
import socket
import time
from pathlib import Path
from typing import Any

from queuecore import roster
from queuecore.queue import Queue
from queuecore.worker.controls import Controls
from queuecore.worker.lane import Lane
from queuecore.worker.logs import Troubles, report
from queuecore.worker.settings import Settings


class Heartbeat:
    def __init__(
        self, lanes: dict[str, Lane], settings: Settings, controls: Controls, troubles: Troubles
    ) -> None:
        self._lanes = lanes
        self._settings = settings
        self._controls = controls
        self._troubles = troubles
        self._handlers = {
            name: [handler.policy.describe() for handler in lane.handlers.values()]
            for name, lane in lanes.items()
        }
        self._obeyed: dict[tuple[str, str], str] = {}
        self._started = time.monotonic()
        self._sampled = self._started, time.process_time()
        self._process: dict[str, Any] = {}

    def measure(self) -> None:
        """Take the process's figures, once for a round of beats."""
        (then, cpu_then), now, cpu = self._sampled, time.monotonic(), time.process_time()
        self._sampled = now, cpu
        memory, most = resident_memory(), self._settings.max_memory
        self._process = {
            "name": self._settings.name,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "lease_ms": self._settings.lease_ms,
            "memory_bytes": memory,
            "cpu_percent": round(100 * (cpu - cpu_then) / max(now - then, 0.5), 1),
            "queue_count": len(self._lanes),
        }
        # Not before it has worked: a limit under its size at start would restart it without end.
        worked = any(lane.completed or lane.failed for lane in self._lanes.values())
        if most and memory > most and worked:
            self._controls.recycle()

    def beat(self, queue: Queue) -> None:
        if self._obey(queue.name, *self._publish(queue)):
            self._publish(queue)  # So that the operator sees the effect at once.
        self._troubles.worked(queue.name)

    def leave(self, queue: Queue) -> None:
        queue.connection.run(roster.leave(queue, self._settings.id))

    def _publish(self, queue: Queue) -> list[str]:
        lane, controls = self._lanes[queue.name], self._controls
        load = roster.QueueLoad(
            queue=lane.name,
            concurrency=controls.slots.get(lane.name, lane.concurrency),
            running=lane.running,
            completed=lane.completed,
            failed=lane.failed,
            overrunning=sorted(job.id for job in lane.overrunning.copy()),
            handlers=self._handlers[lane.name],
        )
        uptime_ms = int((time.monotonic() - self._started) * 1000)
        process = self._process | {"max_concurrency": controls.cap, "uptime_ms": uptime_ms}
        steps = roster.beat(queue, self._settings.id, controls.state, process, load)
        asked: list[str] = queue.connection.run(steps)
        return asked

    def _obey(self, queue: str, mode: str, concurrency: str) -> bool:
        obeyed = False
        for setting, control in (("mode", mode), ("concurrency", concurrency)):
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
