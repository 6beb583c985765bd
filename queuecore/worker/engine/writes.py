"""Running jobs' log lines and progress, which travel with the calls that finish and claim jobs."""

import os
import threading
from collections.abc import Callable
from typing import Any

from queuecore import ops
from queuecore.model.job import Job
from queuecore.ops.consume.claims import exchange
from queuecore.queue import Queue
from queuecore.transport.scripts import LUA_CHARACTERS
from queuecore.worker.job import on_a_loop
from queuecore.worker.pending import Pending
from queuecore.worker.redis_errors import RedisErrors
from queuecore.worker.workflows.store import RedisStepStore

BATCH_CHARACTERS = 32_000
MAX_BATCHES = 8  # Unsent, for one job. Past that a thread waits, and an outage drops the rest.
_ITEM_COST = 100  # Bounds the number of items in a call as well as their size.


class WriteBatch(Pending):
    """Some consecutive writes of one job."""

    fields: tuple[str, ...] = ()

    def __init__(self, job: Job) -> None:
        Pending.__init__(self)
        self.job = job
        self.lines: list[str] = []
        self.progress: list[str] = []
        self.size = 0

    def add(self, line: str | None, progress: str | None) -> None:
        if line is not None:
            self.lines.append(line)
        if progress is not None:
            self.progress.append(progress)
        self.size += len(line or progress or "") + _ITEM_COST


class WriteBuffer:
    """One queue's unsent writes, from any thread. A job's are in one call at a time, in order."""

    def __init__(self, queue: Queue, errors: RedisErrors, lease_ms: int) -> None:
        self.steps = RedisStepStore(queue, errors, lease_ms)
        self.notify: Callable[[], None] = lambda: None  # There is something new to send.
        self._queue = queue
        self._errors = errors
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._unsent: dict[Job, list[WriteBatch]] = {}
        self._in_flight: set[Job] = set()

    def __bool__(self) -> bool:
        return bool(self._unsent or self._in_flight)

    def write(self, job: Job, line: str | None = None, progress: str | None = None) -> Pending:
        if self._pid != os.getpid():
            return self._write_now(job, line, progress)
        is_away = self._queue.name in self._errors.unreachable
        with self._lock:
            batches = self._unsent.get(job)
            if is_first := not batches:
                batches = self._unsent[job] = [WriteBatch(job)]
            elif batches[-1].size >= BATCH_CHARACTERS:
                if is_away and len(batches) >= MAX_BATCHES:
                    return Pending.DONE
                batches.append(WriteBatch(job))
            assert batches
            batch, oldest = batches[-1], batches[0]
            batch.add(line, progress)
        if is_first:
            self.notify()
        if is_away:
            return Pending.DONE  # An outage must not hold the handler up.
        if len(batches) > MAX_BATCHES and not on_a_loop():
            oldest.wait()
        return batch

    def write_field(self, job: Job, name: str, value: str) -> None:
        batch = WriteBatch(job)
        batch.fields, batch.size = (name, value), len(value) + _ITEM_COST
        if self._pid != os.getpid():
            return self._send([batch])
        with self._lock:
            self._unsent.setdefault(job, []).append(batch)
        return self.notify()

    def take(self) -> list[WriteBatch]:
        """As many batches as fit in one call. Pass them to `sent` when Redis has them."""
        taken, room = [], LUA_CHARACTERS
        with self._lock:
            for job in [job for job in self._unsent if job not in self._in_flight]:
                batches = self._unsent[job]
                while batches and room > 0:
                    taken.append(batch := batches.pop(0))
                    room -= batch.size
                self._in_flight.add(job)
                if not batches:
                    del self._unsent[job]
                if room <= 0:
                    break
        return taken

    def may_finish(self, job: Job, beside: set[Job]) -> bool:
        """Whether an outcome can go in the call that carries the writes of the jobs `beside`."""
        return job not in self._unsent and (job in beside or job not in self._in_flight)

    def sent(self, batches: list[WriteBatch]) -> None:
        with self._lock:
            self._in_flight.difference_update(batch.job for batch in batches)
        for batch in batches:
            batch.resolve()

    def stop_waiting(self, batches: list[WriteBatch]) -> None:
        """Lets handlers go on after a call has failed. Their writes are still sent later."""
        with self._lock:
            unsent = [batch for queued in self._unsent.values() for batch in queued]
        for batch in (*batches, *unsent):
            batch.resolve()

    def flush(self) -> None:
        """Sends from the calling thread, for while the event loop is blocked."""
        while batches := self.take():
            try:
                self._send(batches)
            finally:
                self.sent(batches)
                self.notify()

    def children_results(self, job: Job) -> dict[str, Any]:
        return self._queue.children_results(job.id)

    def _write_now(self, job: Job, line: str | None, progress: str | None) -> Pending:
        """A forked process has no event loop of ours to send for it."""
        batch = WriteBatch(job)
        batch.add(line, progress)
        if self._queue.name not in self._errors.unreachable:
            self._send([batch])
        return Pending.DONE

    def _send(self, writes: list[WriteBatch]) -> None:
        with self._errors.reporting(self._queue.name, "write a job's log"):
            ops.run(self._queue, exchange, [], 0, 1, "", writes=writes)
