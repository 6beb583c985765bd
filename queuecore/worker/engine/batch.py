"""One call of a batch handler. It has the slot, and each of its jobs keeps its own lease.

To the executors and the watchdog a batch is an attempt like any other.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NoReturn, Protocol

from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.worker.batch_call import Ending
from queuecore.worker.engine import outcome as outcomes
from queuecore.worker.engine.attempt import RETURNED, Attempt
from queuecore.worker.engine.outcome import Outcome, Setback
from queuecore.worker.job import Writer
from queuecore.worker.pending import Pending
from queuecore.worker.workflows.errors import InvalidStep
from queuecore.worker.workflows.replay import Replay


class Timeouts(Protocol):
    def start(self, attempt: Attempt) -> None: ...
    def finish(self, attempt: Attempt) -> None: ...


class _StepsOnly(Replay):
    """A suspension would unwind the call for all the other jobs too."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise InvalidStep("A job of a batch cannot wait. Return RetryLater for it instead.")

    wait = wait_for = wait_for_children = _refuse  # type: ignore[assignment]


class BatchMember(Attempt):
    """Stopping it leaves the handler to go on for the other jobs, for as long as there are any."""

    __slots__ = ("batch",)
    batch: "Batch | None"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.batch = None

    def stop(self, reason: str) -> bool:
        if not super().stop(reason):
            return False
        if (batch := self.batch) and all(member.stop_reason for member in batch.members):
            batch.stop(reason)
        return True

    def workflow(self, view: Job) -> Replay:
        self.replay = self.replay or _StepsOnly(self, view, self.owner.writes.steps)
        return self.replay

    def _where_it_is(self) -> Any:
        return self.batch and self.batch._where_it_is()


class Batch(Attempt):
    """Its `job` stands for all: it has no data, and the longest of their timeouts."""

    __slots__ = ("_members", "_timeouts", "endings", "outcomes")

    def __init__(self, members: Sequence[BatchMember]) -> None:
        limits = [_timeout_ms(member) for member in members]
        first = members[limits.index(max(limits))]
        whole = Job(first.job.queue, first.job.id, first.job.fields | {"data": "null"}, "active")
        super().__init__(whole, first.handler, first.owner, first.key)
        self._members = members
        self.endings = [Ending(member) for member in members]
        self._timeouts: Timeouts | None = None
        self.outcomes: list[Outcome] | None = None
        for member in members:
            member.batch = self

    def time_members(self, timeouts: Timeouts) -> None:
        """Starts the timeouts that are shorter than the batch's own."""
        self._timeouts, longest = timeouts, _timeout_ms(self)
        for member in self._members:
            if _timeout_ms(member) < longest:
                timeouts.start(member)

    @property
    def members(self) -> Sequence[BatchMember]:
        return self._members

    @property
    def writer(self) -> Writer:
        return _ToEach(self.owner.writes, self._members)

    def workflow(self, view: Job) -> NoReturn:
        raise InvalidStep("A step belongs to one job of a batch, and not to current_job().")

    def stop(self, reason: str) -> bool:
        if is_first := super().stop(reason):
            self._pass_on_stop()
        return is_first

    def close(self) -> None:
        """After the call, and before its jobs are judged."""
        if self.stop_reason:
            self._pass_on_stop()  # The thread that stopped it may not have come so far.
        for member in self._members:
            member.blocked_loop = self.blocked_loop
            if self._timeouts:
                self._timeouts.finish(member)

    def _pass_on_stop(self) -> None:
        # A cancel or a lost lease is about one job, so any others go back at no cost.
        shared = "timeout" if self.stop_reason == "timeout" else "shutdown"
        for member in self._members:
            if not member.stop_reason:
                member.stack, member.stop_reason = self.stack, shared

    def refuse(self, outcome_of: Callable[[Job], Outcome]) -> None:
        """Ends a batch that could not be started."""
        self.close()
        self.outcomes = [outcome_of(member.job) for member in self._members]
        self.end(Setback(None))

    def end(self, outcome: Outcome) -> None:
        """`outcome` is of no job. Those of the members were judged with it, unless that broke."""
        self.handler_state, self.task = RETURNED, None
        self.owner.free_slot(self)
        judged = self.outcomes or [
            outcomes.internal_error(member.job, RuntimeError()) for member in self._members
        ]
        returning = []
        for member, own in zip(self._members, judged, strict=True):
            member.handler_state, member.batch = RETURNED, None
            if type(own) is Setback and _goes_to_the_front(own):
                returning.append((member, own))
            else:
                member.settle(own)
        for member, own in reversed(returning):  # So that they keep their order.
            member.settle(own)


def _timeout_ms(attempt: Attempt) -> float:
    return (attempt.may_time_out and attempt.policy.timeout_ms_of(attempt.job)) or inf


def _goes_to_the_front(setback: Setback) -> bool:
    return setback.finish is not None and "front" in jsontext.load_object(setback.finish.plan)


class _ToEach:
    """What is logged for the batch as a whole goes to each of its jobs."""

    def __init__(self, writer: Writer, members: Sequence[Attempt]) -> None:
        self._writer, self._members = writer, members

    def write(self, job: Job, line: str | None = None, progress: str | None = None) -> Pending:
        return [self._writer.write(member.job, line, progress) for member in self._members][-1]

    def write_field(self, job: Job, name: str, value: str) -> None:
        for member in self._members:
            self._writer.write_field(member.job, name, value)

    def children_results(self, job: Job) -> dict[str, Any]:
        found = (self._writer.children_results(member.job) for member in self._members)
        return {key: result for results in found for key, result in results.items()}
