"""Jobs that are run with no Redis and no running worker, as in a project's tests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, NamedTuple

from queuecore.model.job import Job
from queuecore.model.keys import Limits, QueueRef
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.outcomes import Finish
from queuecore.worker.engine.admission import screen_job
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.engine.batch import Batch
from queuecore.worker.engine.judging import judge
from queuecore.worker.engine.outcome import Outcome, Setback
from queuecore.worker.executors.calling import call_handler
from queuecore.worker.executors.inline import Detached, NoWriter
from queuecore.worker.handler import NO_HANDLER
from queuecore.worker.job import CURRENT, RunningJob
from queuecore.worker.pending import Pending
from queuecore.worker.worker import Worker, no_handler
from queuecore.worker.workflows.memory import MemoryStepStore


class InlineOutcome(NamedTuple):
    finish: Finish  # What a worker would store.
    error: BaseException | None
    log_lines: list[str]


@contextmanager
def as_current_job(job: Job) -> Iterator[RunningJob]:
    """Within this block, `current_job()` is this job. Its progress and log lines go nowhere."""
    writer = NoWriter(MemoryStepStore(QueueRef(job.queue, "bull", Limits())))
    token = CURRENT.set(running := Attempt(job, NO_HANDLER, Detached(writer)).view())
    try:
        yield running
    finally:
        CURRENT.reset(token)


def attempt_inline(
    worker: Worker,
    job: Job,
    steps: MemoryStepStore,
    children_results: Callable[[], dict[str, Any]],
    run_async: Callable[[Any], Any],
) -> InlineOutcome:
    """One attempt in this thread. What the handler stores goes into the job's fields."""
    writer = _Recorder(steps, job, children_results)
    if (whole := worker._inline_attempt(job, writer)) is None:
        missing = no_handler(job)
        return InlineOutcome(outcomes.set_aside(job, str(missing)), missing, [])
    attempt = whole.members[0] if isinstance(whole, Batch) else whole
    result, error = None, None
    outcome: Outcome | None = screen_job(attempt)
    if outcome is None:
        try:
            result = copy_context().run(call_handler, whole, run_async)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            error = raised
        if isinstance(whole, Batch) and not whole.endings[0].is_open:
            error = whole.endings[0].error
        outcome = judge(whole, result, error)
        if isinstance(whole, Batch) and whole.outcomes:
            outcome = whole.outcomes[0]
    finish = outcome.finish if isinstance(outcome, Setback) else outcome
    assert finish, "Nothing can take the lease of a job that is run inline."
    return InlineOutcome(finish, error, writer.lines)


class _Recorder(NoWriter):
    def __init__(
        self, steps: MemoryStepStore, job: Job, children_results: Callable[[], dict[str, Any]]
    ) -> None:
        super().__init__(steps)
        self.lines: list[str] = []
        self._fields, self._children_results = job.fields, children_results

    def write(self, job: Job, line: str | None = None, progress: str | None = None) -> Pending:
        if line is not None:
            self.lines.append(line)
        if progress is not None:
            self._fields["progress"] = progress
        return Pending.DONE

    def write_field(self, job: Job, name: str, value: str) -> None:
        self._fields[name] = value

    def children_results(self, job: Job) -> dict[str, Any]:
        return self._children_results()
