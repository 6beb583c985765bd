"""A queue's attempts by job name since the last look, worked out by reading alone.

Our workers report theirs. Those of other workers come from the events. Each attempt has one source:
our claim's event has `prev` before `jobId`, which no client notices, and BullMQ's has it after.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from queuecore.errors import RedisUnavailable
from queuecore.model import attempt_reports
from queuecore.model.attempt_stats import MAX_NAME_LENGTH, AttemptOutcome, AttemptStats, ByName
from queuecore.model.integers import stored_number
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.model.times import MINUTE_MS
from queuecore.ops.inspect.recent_events import Event, Stream, read_newest, time_of
from queuecore.transport.pipelining import call_each
from queuecore.transport.steps import Steps, command, pairs

UNKNOWN = "(unknown)"  # The job is gone, and so is the event that named it.

_REPORTS_PER_CALL = 50
_MAX_RUNNING = 2000
_GLANCE = 1000  # Events.
# After a longer gap, the newest events no longer speak for those that were missed.
_SAMPLE_REACH_MS = 300_000
_JOB_FIELDS = (
    *("name", "atm", "ats", "opts"),
    *("timestamp", "ext.readyOn", "processedOn", "finishedOn"),
)

ByMinute: TypeAlias = dict[int, ByName]  # By Unix seconds.


class Streams(NamedTuple):
    reports: Stream
    events: Stream


@dataclass(frozen=True)
class Position:
    """Where one look ended and the next begins. Plain values, fit for JSON."""

    last_report: str = "0-0"
    reports_added: int = 0
    last_event: str = "0-0"
    events_added: int = 0
    # Other workers' attempts that have begun, by job id: their start, name and wait.
    running: dict[str, tuple[int, str | None, int | None]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # The first two that the queue was seen to have.

    def is_behind(self, streams: Streams) -> bool:
        reports, events = streams
        return bool(
            (reports.length and reports.last_id != self.last_report)
            or (events.length and events.last_id != self.last_event)
        )


@dataclass(slots=True)
class _Attempt:
    job_id: str
    start: int | None = None
    name: str | None = None
    wait_ms: int | None = None
    end: int = 0
    outcome: AttemptOutcome | None = None


def read_streams(keyspace: Keyspace, names: Iterable[str]) -> Steps[dict[str, Streams]]:
    return (yield from _read_streams([keyspace.ref(name) for name in names]))


def _read_streams(queues: list[QueueRef]) -> Steps[dict[str, Streams]]:
    keys = (attempt_reports.KEY, "events")
    replies = yield from call_each(
        [(queue, ("XINFO", "STREAM", queue.key(key))) for queue in queues for key in keys]
    )
    if outage := next((reply for reply in replies if isinstance(reply, RedisUnavailable)), None):
        raise outage
    streams = map(Stream.of, replies)
    return {queue.name: Streams(next(streams), next(streams)) for queue in queues}


def read_attempts(queue: QueueRef, since: Position) -> Steps[tuple[ByMinute, Position]]:
    streams = (yield from _read_streams([queue]))[queue.name]
    found: ByMinute = defaultdict(lambda: defaultdict(AttemptStats))
    # A stream that is empty or has expired leaves its position as it was.
    reports, events = streams
    if reports.length:
        yield from _read_reports(queue, reports, since, found)
        since = replace(since, last_report=reports.last_id, reports_added=reports.added)
    if events.length and events.last_id != since.last_event:
        since = yield from _read_events(queue, events, since, found)
    return found, since


def _minute_of(time_ms: int) -> int:
    return time_ms // MINUTE_MS * 60


def _read_reports(queue: QueueRef, stream: Stream, since: Position, found: ByMinute) -> Steps[None]:
    key, after = queue.key(attempt_reports.KEY), since.last_report
    has_gap = 0 < since.reports_added < stream.added - stream.length
    while after != stream.last_id:
        span = f"({after}", stream.last_id, "COUNT", _REPORTS_PER_CALL
        if not (entries := (yield from command(queue, "XRANGE", key, *span))):
            break
        for after, flat in entries:
            for name, stats in attempt_reports.load_report(pairs(flat).get("names", "")).items():
                stats.estimated = stats.total * has_gap
                found[_minute_of(time_of(after))][name].merge(stats)


def _read_events(
    queue: QueueRef, stream: Stream, since: Position, found: ByMinute
) -> Steps[Position]:
    position = replace(since, last_event=stream.last_id, events_added=stream.added, running={})
    last_ms, new = time_of(since.last_event), stream.added - since.events_added
    # Where it would be a sample anyway, a queue that only our workers serve is spared a large one.
    glance = _GLANCE if new > stream.length and since.events_added else 0
    if _claimers((yield from read_newest(queue, stream, glance))) == {"ours"}:
        return position
    events = yield from read_newest(queue, stream, new if new > 0 else stream.length)
    if new <= 0:  # The queue was made anew, or a replica that lagged has taken over.
        events = [event for event in events if event.time > last_ms]
    if not events:
        return position
    has_gap = len(events) < new
    # After a gap, one of our workers may have claimed such a job since.
    running = (
        {} if has_gap else {key: _Attempt(key, *begun) for key, begun in since.running.items()}
    )
    ended = list(_follow(events, running, has_gap))
    newest = list(running.values())[-_MAX_RUNNING:]
    unnamed = yield from _complete([*ended, *newest], queue, events[0].time)
    if unnamed and len(events) < stream.length:
        names = _names_in((yield from read_newest(queue, stream, stream.length)))
        for attempt in unnamed:
            attempt.name = names.get(attempt.job_id)

    is_recent = events[-1].time - last_ms < _SAMPLE_REACH_MS
    seen = [*since.names, *_names_in(events).values(), *(attempt.name for attempt in ended)]
    known = [name[: MAX_NAME_LENGTH + 1] for name in dict.fromkeys(seen) if name is not None][:2]
    # To share nameless attempts out among several names would blame one for another's failures.
    fallback = known[0] if len(known) == 1 else UNKNOWN
    _count(ended, found, new / len(events) if has_gap and is_recent else 1, has_gap, fallback)
    begun = {one.job_id: (one.start or 0, one.name, one.wait_ms) for one in newest}
    return replace(position, running=begun, names=known)


def _is_our_claim(event: Event) -> bool:
    return list(event.fields)[1:2] == ["prev"]


def _claimers(events: list[Event]) -> set[str]:
    claims = (event for event in events if event.name == "active")
    return {"ours" if _is_our_claim(event) else "others" for event in claims}


def _names_in(events: list[Event]) -> dict[str, str]:
    return {event.job_id: event.fields.get("name", "") for event in events if event.name == "added"}


def _follow(events: list[Event], running: dict[str, _Attempt], has_gap: bool) -> Iterator[_Attempt]:
    """The attempts that ended in these events and that no worker of ours reports."""
    names, ready = _names_in(events), dict[str, int]()
    # Whether an attempt whose start was missed can be put down to other workers.
    takes_unclaimed = has_gap and _claimers(events) == {"others"}
    for index, event in enumerate(events):
        time, kind, job_id, fields = event
        left_active = fields.get("prev") == "active"
        if kind == "waiting" and not left_active:
            ready[job_id] = time
        if kind == "active":
            running.pop(job_id, None)
            since = ready.pop(job_id, None)
            if not _is_our_claim(event):
                running[job_id] = _Attempt(job_id, time, names.get(job_id), since and time - since)
        elif kind in ("completed", "failed", "delayed", "waiting", "waiting-children", "removed"):
            attempt = running.pop(job_id, None)
            # No worker reports the attempt in which it died.
            stalled_out = kind == "failed" and _is_stall(events, index - 1, job_id)
            if not attempt and (stalled_out or (takes_unclaimed and left_active)):
                attempt = _Attempt(job_id, name=names.get(job_id))
            if attempt and not (kind == "waiting" and _is_stall(events, index + 1, job_id)):
                attempt.end, attempt.outcome = time, _ENDINGS.get(kind)
                yield attempt


_ENDINGS: dict[str, AttemptOutcome] = {
    "completed": "completed",
    "failed": "failed",
    "delayed": "retried",
    "waiting": "retried",
}


def _is_stall(events: list[Event], index: int, job_id: str) -> bool:
    return 0 <= index < len(events) and events[index][1:3] == ("stalled", job_id)


def _complete(attempts: list[_Attempt], queue: QueueRef, since_ms: int) -> Steps[list[_Attempt]]:
    """Asks the jobs for what the events left open. Returns those that still have no name."""
    asked = [
        attempt
        for attempt in attempts
        if attempt.outcome == "retried"
        or (attempt.name is None and (attempt.start is None or attempt.start >= since_ms))
        or (attempt.wait_ms is None and (attempt.start or 0) >= since_ms)
    ]
    ids = list(dict.fromkeys(attempt.job_id for attempt in asked))
    rows = yield from call_each([(queue, ("HMGET", queue.key(id), *_JOB_FIELDS)) for id in ids])
    jobs = {
        job_id: {name: value for name, value in zip(_JOB_FIELDS, row, strict=True) if value}
        for job_id, row in zip(ids, rows, strict=True)
        if isinstance(row, list)
    }
    for attempt in asked:
        if not (fields := jobs.get(attempt.job_id)):
            continue
        attempt.name = fields.get("name", "")
        if attempt.outcome == "retried" and not _has_failed_before(fields):
            attempt.outcome = None  # It was put off or handed back, which has the same events.
        if attempt.start is None and attempt.outcome == "completed":
            attempt.start = stored_number(fields.get("processedOn"))
        ready = attempt_reports.ready_ms(fields)
        if attempt.wait_ms is None and attempt.start and ready:
            attempt.wait_ms = attempt.start - ready
    return [attempt for attempt in asked if attempt.name is None]


def _has_failed_before(fields: dict[str, str]) -> bool:
    """The attempt that finishes a job is in its count too."""
    return (stored_number(fields.get("atm")) or 0) > ("finishedOn" in fields)


def _count(
    attempts: list[_Attempt], found: ByMinute, scale: float, is_sample: bool, fallback: str
) -> None:
    owed = 0.0
    for attempt in attempts:
        if attempt.outcome:
            owed += scale
            weight = round(owed)
            owed -= weight
            name = fallback if attempt.name is None else attempt.name
            stats = found[_minute_of(attempt.end)][name]
            stats.count(attempt.outcome, weight)
            stats.estimated += weight * (is_sample or attempt.name is None)
            stats.time(attempt.wait_ms, attempt.start and attempt.end - attempt.start, weight)
