"""Our workers count their attempts in memory, and report the sums to the stream `ext:attempts`."""

import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from queuecore.errors import QueueError
from queuecore.model import jsontext
from queuecore.model.attempt_reports import dump_report, ready_ms
from queuecore.model.attempt_stats import AttemptOutcome, AttemptStats
from queuecore.model.integers import stored_number
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops.consume.outcomes import Finish
from queuecore.transport.pipelining import call_each
from queuecore.transport.scripts import Script, Ticket
from queuecore.transport.steps import Command, Steps

# Every attempt is counted, but timing one costs twenty times as much. So after the first of a
# report, the gap between two timings grows by one attempt with each few timings.
ALWAYS_TIMED, TIMINGS_PER_SKIP = 200, 8

_REPORT = Script("report_attempts")
_NONE = frozenset[str]()


class _NameCount:
    __slots__ = ("attempts", "next_timed", "stats", "timings")

    def __init__(self) -> None:
        self.attempts = self.next_timed = 0
        self.stats = AttemptStats()
        self.timings: list[tuple[int, int | None, int | None]] = []  # Its number, wait and run.

    def total(self) -> AttemptStats:
        """Each timing stands for the attempts up to the next."""
        stats, following = self.stats, self.attempts + 1
        stats.completed = self.attempts - stats.failed - stats.retried
        for number, wait_ms, run_ms in reversed(self.timings):
            stats.time(wait_ms, run_ms, following - number)
            following = number
        return stats


class AttemptCounter:
    """One queue's attempts since the last report. One thread may add while another reports."""

    def __init__(self, queue: QueueRef) -> None:
        self.queue = queue
        self.unanswered: Command | None = None
        self._names: dict[str, _NameCount] = defaultdict(_NameCount)
        self._completions: set[str] = set()  # Plans, which most jobs share.
        self._timed = 0
        self._lock = threading.Lock()
        self._ticket: Ticket | None = None

    def add(self, finishes: Sequence[Finish], refused: Mapping[str, str], now_ms: int) -> None:
        """Counts what Redis has just stored."""
        with self._lock:
            names, completions = self._names, _NONE if refused else self._completions
            for finish in finishes:
                job = finish.job
                if finish.plan in completions:
                    count = names[job.fields.get("name", "")]
                elif outcome := _outcome_of(job, finish.plan, refused.get(job.id)):
                    count = names[job.name]
                    count.stats.count(outcome)
                    if outcome == "completed":
                        self._completions.add(finish.plan)
                else:
                    continue
                count.attempts += 1
                if count.attempts >= count.next_timed:
                    self._time(count, job, now_ms)

    def _time(self, count: _NameCount, job: Job, now_ms: int) -> None:
        self._timed += 1
        skipped = (self._timed - ALWAYS_TIMED) // TIMINGS_PER_SKIP
        # A rare name is not skipped as much as the busy ones beside it.
        count.next_timed = count.attempts + 1 + min(skipped, 2 * count.attempts)
        started, ready = stored_number(job.fields.get("processedOn")), ready_ms(job.fields)
        if started:
            count.timings.append((count.attempts, ready and started - ready, now_ms - started))

    def next_report(self) -> Command | None:
        """The same one until it is answered, so that Redis can tell a repeat."""
        if self._names and not self.unanswered:
            with self._lock:
                names, self._names, self._completions = self._names, defaultdict(_NameCount), set()
                self._timed = 0
            ticket = self._ticket = self._ticket or Ticket()
            ticket.number += 1
            text = dump_report({name: count.total() for name, count in names.items()})
            self.unanswered = _REPORT.command(self.queue, ticket.sender, ticket.number, text)
        return self.unanswered


def report_attempts(counters: Collection[AttemptCounter]) -> Steps[dict[str, QueueError]]:
    """Returns the errors by queue. A queue with nothing to report costs no command."""
    repeats = [counter for counter in counters if counter.unanswered]
    due = [(counter, report) for counter in counters if (report := counter.next_report())]
    replies = yield from call_each([(counter.queue, report) for counter, report in due])
    errors = {}
    for (counter, _), reply in zip(due, replies, strict=True):
        if isinstance(reply, QueueError):
            errors[counter.queue.name] = reply
        else:
            counter.unanswered = None
    if repeats := [counter for counter in repeats if not counter.unanswered]:
        errors |= yield from report_attempts(repeats)
    return errors


def _outcome_of(job: Job, plan: str, refusal: str | None) -> AttemptOutcome | None:
    """None if no attempt was spent, as when a job is put off, handed back or cancelled."""
    if refusal == "children":  # `exchange` has stored a failure in its place.
        return "retried" if job.attempts_made + 1 < job.attempts else "failed"
    steps = jsontext.load_object(plan)
    if refusal or "atm" not in steps:
        return None
    return _BY_DESTINATION.get(steps["to"])


_BY_DESTINATION: dict[str, AttemptOutcome] = {
    "completed": "completed",
    "failed": "failed",
    "queue": "retried",
}
