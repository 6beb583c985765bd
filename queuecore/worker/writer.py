"""A running job's own traffic with Redis: log lines, progress, and its children's results."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from queuecore.errors import JobNotFound, QueueError
from queuecore.jsontext import RawJson
from queuecore.queue import Queue
from queuecore.worker.job import Pending, RunningJob
from queuecore.worker.logs import Troubles

_MOST_PENDING = 1000


class InlineWriter:
    """Stands in where a job runs without Redis. Log lines collect in `lines`."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def log(self, job: RunningJob, line: str) -> Pending:
        self.lines.append(line)
        return Pending()

    def progress(self, job: RunningJob, text: str) -> Pending:
        return Pending()

    def children_results(self, job: RunningJob) -> Any:
        return asyncio.sleep(0, {}) if on_a_loop() else {}


class Writer:
    """Writes at once for a thread. For an event loop, one thread of its own writes, in order."""

    def __init__(self, queues: dict[str, Queue], troubles: Troubles) -> None:
        self._queues = queues
        self._troubles = troubles
        self._thread = ThreadPoolExecutor(1, "queuecore-writer")
        self._room = threading.Semaphore(_MOST_PENDING)

    def log(self, job: RunningJob, line: str) -> Pending:
        return self._submit(job, self._queues[job.queue].add_job_log, line)

    def progress(self, job: RunningJob, text: str) -> Pending:
        return self._submit(job, self._queues[job.queue].update_progress, RawJson(text))

    def children_results(self, job: RunningJob) -> Any:
        read = self._queues[job.queue].children_results
        return asyncio.to_thread(read, job.id) if on_a_loop() else read(job.id)

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _submit(self, job: RunningJob, write: Callable[[str, Any], Any], value: Any) -> Pending:
        if not on_a_loop():
            self._write(job, write, value)
            return Pending()
        # A handler that never awaits its writes is slowed down rather than allowed to fill memory.
        self._room.acquire()
        job.last_write = future = self._thread.submit(self._write, job, write, value)
        future.add_done_callback(lambda _: self._room.release())
        return Pending(future)

    def _write(self, job: RunningJob, write: Callable[[str, Any], Any], value: Any) -> None:
        # An outage costs these writes, never the job. After a lost lease they are another run's.
        if job.queue in self._troubles.unreachable or job.stop_reason == "lost":
            return
        try:
            write(job.id, value)
        except JobNotFound:
            pass
        except QueueError as error:
            self._troubles.failed(job.queue, "write a job's log or progress", error)


def on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
