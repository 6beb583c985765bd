"""Attempts that no event loop of a worker looks after: isolated ones, and those of tests."""

from typing import Any

from queuecore.model.job import Job
from queuecore.worker.engine.attempt import Attempt, Writes
from queuecore.worker.engine.outcome import Outcome
from queuecore.worker.pending import Pending
from queuecore.worker.workflows.store import StepStore


class NoWriter:
    """Stands in where a job runs without Redis."""

    def __init__(self, steps: StepStore) -> None:
        self.steps = steps

    def write(self, job: Job, line: str | None = None, progress: str | None = None) -> Pending:
        return Pending.DONE

    def write_field(self, job: Job, name: str, value: str) -> None:
        pass

    def children_results(self, job: Job) -> dict[str, Any]:
        return {}


class Detached:
    """An owner whose caller takes the outcome itself."""

    was_signalled = False

    def __init__(self, writes: Writes) -> None:
        self.writes = writes

    def accept_outcome(self, attempt: Attempt, outcome: Outcome) -> None:
        pass

    def free_slot(self, attempt: Attempt) -> None:
        pass

    def watch_stopped(self, attempt: Attempt) -> None:
        pass
