"""Running the jobs in memory. The worker's own code judges each attempt."""

from collections.abc import Awaitable
from contextvars import copy_context
from inspect import isawaitable
from typing import Any

from asgiref.sync import async_to_sync

from queuecore import Job
from queuecore.errors import JobFailed
from queuecore.model import error_classes, jsontext
from queuecore.model.workflow import MAX_CHILDREN
from queuecore.worker import Worker, attempt_inline
from queuedeck.connections import split_name
from queuedeck.tasks.registry import find_task
from queuedeck.tasks.results import return_value
from queuedeck.testing.steps import CapturedSteps
from queuedeck.testing.store import MemoryStore, Record
from queuedeck.worker.building import build_worker
from queuedeck.worker.declarations import find_handlers

# Beyond one for each job that was there at the start. Children have a far larger allowance.
MAX_RUNS = 10_000


class Runner:
    def __init__(self, store: MemoryStore, raise_errors: bool) -> None:
        self._store, self._raise_errors = store, raise_errors
        self._workers: dict[str, Worker] = {}

    def run(self, until: float) -> list[Any]:
        results: list[Any] = []
        self._announce_endings()
        runs_left, child_runs_left = MAX_RUNS + sum(1 for _ in self._store.jobs()), MAX_CHILDREN
        while runs_left:
            if not (record := self._store.take(until)):
                return results
            if record.parent and child_runs_left:
                child_runs_left -= 1
            else:
                runs_left -= 1
            error, job = self._attempt(record), record.job
            self._announce_endings()
            if job.state == "completed":
                task = find_task(job.name)
                results.append(return_value(job.name, task, job.result, job.data))
            elif job.state == "failed" and self._raise_errors:
                raise error or JobFailed(job.error or "")
        raise AssertionError(
            f"Jobs are still being added or put off after {MAX_RUNS:,} runs. "
            "To stop at some time, use run(within=...)."
        )

    def _attempt(self, record: Record) -> BaseException | None:
        job, store = record.job, self._store
        job.state = "active"
        job.fields |= {"processedOn": str(store.now()), "ats": str(job.attempts_started + 1)}
        steps = CapturedSteps(store, record)
        finish, error, lines = attempt_inline(
            self._worker(job.queue), _for_worker(job), steps, record.children_results, _run_async
        )
        record.logs += lines
        if job.state == "active":  # Or it was cancelled meanwhile.
            self._store_outcome(record, finish.value, jsontext.load_object(finish.plan))
        return error

    def _store_outcome(self, record: Record, value: str, plan: dict[str, Any]) -> None:
        """What `outcome.lua` does."""
        fields, store = record.job.fields, self._store
        if "atm" in plan:
            fields["atm"] = plan["atm"]
            fields["returnvalue" if plan["to"] == "completed" else "failedReason"] = value
        if "traces" in plan:
            fields |= {"stacktrace": plan["traces"], error_classes.FIELD: plan["classes"]}
        if "redo" in plan:
            fields[plan["redo"]] = "1"
        if "waits" in plan:
            store.suspend(record, value, plan.get("due"))
        elif plan["to"] == "queue":
            record.due = store.now() + plan["delay"]
            store.place(record, front=plan.get("front", False))
        elif plan["to"] == "ext:cancelled":
            fields["failedReason"] = value
            del fields["processedOn"]
            store.end(record, "cancelled")
        else:
            store.end(record, plan["to"])
        if record.job.state in ("failed", "cancelled"):
            store.follow_up(record, value)

    def _announce_endings(self) -> None:
        while self._store.ended:
            job = self._store.ended.pop(0).job
            worker, ended = self._worker(job.queue), _for_worker(job)
            for on_end in worker.hooks.for_ending(ended):
                if isawaitable(work := copy_context().run(on_end, ended)):
                    _run_async(work)

    def _worker(self, queue: str) -> Worker:
        """It is never started."""
        if queue not in self._workers:
            handlers = [one for one in find_handlers([queue]) if one.queue == queue]
            self._workers[queue] = build_worker(handlers) if handlers else Worker()
        return self._workers[queue]


def _for_worker(job: Job) -> Job:
    """It has the same fields, but a worker does not know its connection's alias."""
    return Job(split_name(job.queue)[1], job.id, job.fields, job.state)


def _run_async(work: Awaitable[Any]) -> Any:
    """Its queries come back to this thread, and so see the test's transaction."""

    async def wait() -> Any:
        return await work

    return async_to_sync(wait)()
