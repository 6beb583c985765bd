"""Failed jobs, grouped by cause."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from queuecore import Connection, ops
from queuecore.model.names import escape_surrogates
from queuecore.model.times import from_ms
from queuecore.ops.inspect.search import parse
from queuecore.ops.inspect.search.terms import Caused, Retrying
from queuecore.ops.inspect.status import queue_statuses
from queuedeck.auth.access import Caller
from queuedeck.connections import join_name
from queuedeck.services.failures.index import indexes
from queuedeck.services.failures.tallies import MAX_CAUSES, Tally
from queuedeck.services.queries.matching import Filter, MaskedJob, Scan
from queuedeck.services.queries.scope import gather
from queuedeck.services.queries.search import STEP_SECONDS

TREND_BUCKETS = 24
TREND_STEPS = (1, 5, 15, 60)  # Minutes. The shortest that shows every failure is used.


@dataclass(frozen=True)
class Group:
    queue: str
    key: str
    q: str  # The search that matches exactly these jobs of the queue.
    type: str
    message: str
    place: str
    count: int
    first_seen: datetime
    last_seen: datetime
    trend: list[int]  # Oldest first; the last bucket holds the present.
    names: list[tuple[str, int]]  # The commonest.
    sample_id: str
    sample_error: str


@dataclass(frozen=True)
class Failures:
    groups: list[Group]  # Largest first.
    grouped: int
    total: int
    other: int  # Grouped jobs whose causes are too rare to list.
    trend_step: timedelta
    problems: dict[str, str]
    discovering: bool  # Queues may be missing, since the first scan for them still runs.

    @property
    def complete(self) -> bool:
        return self.grouped == self.total and not self.discovering

    @property
    def percent(self) -> int:
        return 100 * self.grouped // self.total if self.total else 100


def failure_groups(
    caller: Caller, queue: str | None = None, seconds: float = STEP_SECONDS
) -> Failures:
    """Newest failures are grouped first. If the answer is not complete, the next goes further."""
    found = gather(caller, queue, _failing)
    deadline = time.monotonic() + seconds
    tallies: list[tuple[str, Tally]] = []
    counted = grouped = total = 0
    # Small queues first, so that a huge one does not keep them waiting.
    for index in indexes.of(caller, [name for _, name in sorted(found.items)]):
        # However late it is, each call gets somewhere.
        summary = index.refresh(caller, deadline, grouped == total or time.monotonic() < deadline)
        tallies += [(index.queue, tally) for tally in summary.tallies.values()]
        counted += summary.counted
        grouped += summary.grouped
        total += summary.total

    tallies.sort(key=lambda pair: (-pair[1].count, -pair[1].last_ms))
    del tallies[MAX_CAUSES:]
    now = int(time.time()) // 60
    age = now - min((tally.first_ms // 60_000 for _, tally in tallies), default=now)
    step = next((s for s in TREND_STEPS if age <= s * (TREND_BUCKETS - 1)), TREND_STEPS[-1])
    groups = [group_of(name, tally, "cause", step) for name, tally in tallies]
    other = counted - sum(group.count for group in groups)
    return Failures(
        groups, grouped, total, other, timedelta(minutes=step), found.problems, found.discovering
    )


def cause_in_words(caller: Caller, queue: str | None, q: str) -> str:
    """The cause that a search names by its key. Empty if it names none, or none is found soon."""
    term = next((term for term in parse(q).terms if isinstance(term, Caused | Retrying)), None)
    if term is None or term.key is None:
        return ""
    is_failed = isinstance(term, Caused)
    for group in failure_groups(caller, queue, seconds=0).groups if is_failed else ():
        if group.key == term.key:
            return f"{group.type} {group.message}".strip()
    # This process may not have grouped that far.
    scan = Scan(caller, Filter(f"{'cause' if is_failed else 'retrying'}:{term.key}", queue))
    for hit in list(scan.run(STEP_SECONDS, limit=1)):
        if hit.job:
            cause = MaskedJob(caller, hit.queue, hit.job).cause()
            return escape_surrogates(f"{cause.type} {cause.message}".strip())
    return ""


def _failing(alias: str, connection: Connection, names: list[str]) -> Iterator[tuple[int, str]]:
    for name, status in ops.run(connection, queue_statuses, names).items():
        if status.counts["failed"]:
            yield status.counts["failed"], join_name(alias, name)


def group_of(queue: str, tally: Tally, qualifier: str, step: int) -> Group:
    """`qualifier` is the search's for these jobs, and `step` the minutes in a bar of the trend."""
    trend, now_minute = [0] * TREND_BUCKETS, int(time.time()) // 60
    for minute, count in tally.minutes.items():
        if (age := max(now_minute // step - minute // step, 0)) < TREND_BUCKETS:
            trend[-1 - age] += count
    cause = tally.cause
    return Group(
        queue=queue,
        key=cause.key,
        q=f"{qualifier}:{cause.key}",
        type=escape_surrogates(cause.type),
        message=escape_surrogates(cause.message),
        place=escape_surrogates(cause.place),
        count=tally.count,
        first_seen=from_ms(tally.first_ms),
        last_seen=from_ms(tally.last_ms),
        trend=trend,
        names=tally.names.most_common(),
        sample_id=tally.sample_id,
        sample_error=tally.sample_error,
    )
