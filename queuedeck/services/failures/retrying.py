"""Jobs that have failed and have attempts left, grouped by the cause of their last failure.

No key lists them, so each queue's unfinished jobs are searched, a part at each call.
"""

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from queuecore import Connection, Job, ops
from queuecore.model.integers import stored_number
from queuecore.ops.inspect.search.terms import RETRYING_STATES
from queuecore.ops.inspect.status import queue_statuses
from queuedeck.auth.access import Caller
from queuedeck.connections import join_name
from queuedeck.services.failures.groups import Group, group_of
from queuedeck.services.failures.per_viewer import PerViewer
from queuedeck.services.failures.tallies import MAX_CAUSES, Tallies, Tally
from queuedeck.services.job_types.attempts import queues_with_retries
from queuedeck.services.queries.matching import Filter, MaskedJob, Scan
from queuedeck.services.queries.scope import gather, queues_in_view
from queuedeck.services.queries.summaries import ERROR_LENGTH, shorten

# Of each state, in serving order. Retries are among the delayed jobs that are due soonest.
MAX_SEARCHED = 50_000
MAX_FOUND = 10_000
# With more queues than this, only those that have had a retry counted are searched.
FEW_QUEUES = 20
JOBS_PER_STEP = 100
REST_FACTOR = 10  # After a search, its result stands for this many times as long as it took.
STALE_SECONDS = 120


@dataclass(frozen=True)
class Retrying:
    groups: list[Group]  # Largest first.
    total: int
    complete: bool  # If not, the next call goes further.
    capped: bool  # A queue has too many unfinished jobs to search them all, so there may be more.


@dataclass
class _Search:
    """One pass over a queue's unfinished jobs."""

    states: list[str]  # Those that are left.
    cursor: str | None = None
    tallies: Tallies = field(default_factory=dict)
    ids: set[str] = field(default_factory=set)  # A job that moves on is met again.
    capped: bool = False
    seconds: float = 0

    def step(self, caller: Caller, queue: str) -> None:
        began = time.monotonic()
        scan = Scan(caller, Filter("retrying:*", queue, self.states[:1]), self.cursor)
        for hit in scan.run(0, JOBS_PER_STEP):
            if hit.job and hit.job.id not in self.ids:
                self._add(MaskedJob(caller, queue, hit.job), hit.job)
        self.cursor = scan.cursor
        if self.cursor and (scan.scanned >= MAX_SEARCHED or len(self.ids) >= MAX_FOUND):
            self.cursor, self.capped = None, True
        if not self.cursor:
            del self.states[0]
        self.seconds += time.monotonic() - began

    def _add(self, masked: MaskedJob, job: Job) -> None:
        self.ids.add(job.id)
        cause, started = masked.cause(), stored_number(job.fields.get("processedOn")) or 0
        if cause.key not in self.tallies and len(self.tallies) < MAX_CAUSES:
            sample = shorten(masked.error, ERROR_LENGTH)
            self.tallies[cause.key] = Tally(cause, started, started, job.id, sample)
        if tally := self.tallies.get(cause.key):
            tally.add(shorten(job.name, ERROR_LENGTH), started)


class _RetryIndex:
    def __init__(self, queue: str) -> None:
        self.queue = queue
        self.ended = -math.inf
        self.lock = threading.Lock()
        self._last = _Search([])
        self._next: _Search | None = None

    def refresh(self, caller: Caller, states: list[str], deadline: float) -> _Search | None:
        """The last whole search, or else the one under way, which still has `states`."""
        is_due = time.monotonic() >= self.ended + self._last.seconds * REST_FACTOR
        while is_due and time.monotonic() < deadline:
            self._next = self._next or _Search(states)
            self._next.step(caller, self.queue)
            if not self._next.states:
                self._last, self._next, self.ended = self._next, None, time.monotonic()
                break
        return self._last if time.monotonic() < self.ended + STALE_SECONDS else self._next


_indexes = PerViewer(_RetryIndex)


def retrying_groups(caller: Caller, queue: str | None, seconds: float) -> Retrying:
    visible = queues_in_view(caller, queue).items
    wanted = set(visible) if len(visible) <= FEW_QUEUES else queues_with_retries(visible)

    def unfinished(
        alias: str, link: Connection, names: list[str]
    ) -> Iterator[tuple[str, list[str]]]:
        names = [name for name in names if join_name(alias, name) in wanted]
        for name, status in ops.run(link, queue_statuses, names).items():
            if states := [state for state in RETRYING_STATES if status.counts[state]]:
                yield join_name(alias, name), states

    states = dict(gather(caller, queue, unfinished).items)
    deadline = time.monotonic() + seconds
    groups: list[Group] = []
    total, complete, capped = 0, True, False
    for index in sorted(_indexes.of(caller, list(states)), key=lambda index: index.ended):
        with index.lock:
            search = index.refresh(caller, states[index.queue], deadline)
            complete &= search is not None and not search.states
            if search:
                groups += (
                    group_of(index.queue, one, "retrying", 1) for one in search.tallies.values()
                )
                total, capped = total + len(search.ids), capped or search.capped
    groups.sort(key=lambda group: -group.count)
    return Retrying(groups[:MAX_CAUSES], total, complete, capped)
