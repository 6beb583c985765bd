"""For a project's tests: see what was enqueued, and run it, with no Redis and no worker."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from queuecore import Job
from queuecore.model import error_classes, jsontext
from queuecore.ops.produce.plans import Entry
from queuecore.worker import Worker
from queuedeck.connections import join_name, split_name
from queuedeck.enqueue import outbox, producer
from queuedeck.worker.declarations import find_handlers

__all__ = ["CapturedJobs", "capture_jobs"]

MAX_RUNS = 10_000
_ANY: Any = object()


@contextmanager
def capture_jobs() -> Iterator["CapturedJobs"]:
    """Within this block, tasks and `get_queue` add their jobs to the value that it yields."""
    captured = CapturedJobs()
    with captured.capturing():
        yield captured


@dataclass
class _Added:
    jobs: list[Job]
    database: Any  # Whose transaction has yet to commit, if any.

    def __call__(self) -> None:
        self.database = None

    @property
    def stands(self) -> bool:
        # A TestCase never commits. But a rollback, also to a savepoint, drops the callback.
        return not self.database or any(one[1] is self for one in self.database.run_on_commit)


class CapturedJobs:
    """A sequence of the jobs added so far, but for those whose transaction was rolled back."""

    def __init__(self) -> None:
        self._added: list[_Added] = []

    def __iter__(self) -> Iterator[Job]:
        return (job for added in self._added if added.stands for job in added.jobs)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int) -> Job:
        return list(self)[index]

    def __repr__(self) -> str:
        return "\n".join(f"{job.queue}: {job.name} {job.data_text}" for job in self) or "no jobs"

    def assert_task(self, task: Any, /, *args: Any, **kwargs: Any) -> Job:
        """That the task was enqueued exactly once with these arguments."""
        data = task.get_backend().job_for(task, args, kwargs)["data"]
        return self.assert_job(None, task.module_path, data)

    def assert_job(self, queue: str | None, name: str, data: Any = _ANY) -> Job:
        """That there is exactly one such job."""
        named = [job for job in self if job.name == name and queue in (None, job.queue)]
        found = [job for job in named if data is _ANY or job.data == data]
        if len(found) != 1:
            wanted = name if data is _ANY else f"{name} with {data!r}"
            raise AssertionError(f"Expected one {wanted}, found {len(found)}. Enqueued:\n{self!r}")
        return found[0]

    def run(self) -> list[Any]:
        """Run each job that has not run, and those that they add, and return the results.

        Jobs run once each in this thread, in the order in which they were added, whatever their
        delay or priority. A flow's children go before their parent. An exception is raised.
        """
        results: list[Any] = []
        while waiting := [job for job in self._in_order() if job.state is None]:
            if len(results) > MAX_RUNS:
                raise AssertionError(f"Jobs are still adding jobs after {MAX_RUNS:,} runs.")
            workers = {queue: _worker_for(queue) for queue in {job.queue for job in waiting}}
            with self.capturing():
                results += [_run(workers[job.queue], job) for job in waiting]
        return results

    def add(self, queue: str, entries: list[Entry]) -> list[Job]:
        jobs = [outbox.job_of(_destination(queue, entry), entry) for entry in entries]
        for job in jobs:
            job.fields["timestamp"] = _now()
        database = outbox.open_transaction()
        added = _Added(jobs, database if database and database.in_atomic_block else None)
        if added.database:
            added.database.on_commit(added)
        self._added.append(added)
        return jobs

    def find(self, queue: str, job_id: str) -> Job | None:
        return next((job for job in self if (job.queue, job.id) == (queue, job_id)), None)

    def _in_order(self) -> Iterator[Job]:
        for added in self._added:
            if added.stands:
                is_flow = any("parent" in job.opts for job in added.jobs)
                yield from reversed(added.jobs) if is_flow else added.jobs

    @contextmanager
    def capturing(self) -> Iterator[None]:
        earlier, producer.stand_in = producer.stand_in, self
        try:
            yield
        finally:
            producer.stand_in = earlier


def _destination(queue: str, entry: Entry) -> str:
    """A job of a flow may be for another queue, which its plan names by key prefix."""
    base = jsontext.load_object(entry[3]).get("queue")
    return join_name(split_name(queue)[0], base.split(":")[-2]) if base else queue


def _worker_for(queue: str) -> Worker:
    worker = Worker("redis://unused")
    for declared in find_handlers([queue]):
        if declared.queue == queue:
            worker.register(split_name(queue)[1], declared.function, **declared.options)
    return worker


def _run(worker: Worker, job: Job) -> Any:
    job.fields["processedOn"] = _now()
    job.state = "failed"
    try:
        result = worker.run_inline(Job(split_name(job.queue)[1], job.id, dict(job.fields)))
        job.fields["returnvalue"] = jsontext.dump_text(result, "The result")
    except Exception as error:
        job.fields["failedReason"] = str(error)
        traces, path = [traceback.format_exc()], error_classes.class_path(type(error))
        job.fields["stacktrace"] = jsontext.dump_text(traces)
        job.fields[error_classes.FIELD] = error_classes.updated(job.fields, traces, path)
        raise
    finally:
        job.fields |= {"finishedOn": _now(), "atm": "1"}
    job.state = "completed"
    return result


def _now() -> str:
    return str(time.time_ns() // 1_000_000)
