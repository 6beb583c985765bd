"""Search, and the count of what a search matches. Both answer in steps, with progress."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter

from queuecore.model.times import from_ms
from queuedeck.auth.access import Caller
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.matching import Filter, Scan, states_of
from queuedeck.services.queries.ordered_scan import OrderedScan
from queuedeck.services.queries.selection import filter_for
from queuedeck.services.queries.summaries import JobSummary, summarize

STEP_SECONDS = 0.25


@dataclass(frozen=True, kw_only=True)
class Progress:
    next: str | None  # None once every job has been looked at.
    scanned: int
    total: int
    # Why the jobs of a connection were not looked at, by its alias.
    problems: dict[str, str]
    # True while a scan for queues is still running, so that some may have been left out.
    discovering: bool

    @property
    def complete(self) -> bool:
        return self.next is None

    @property
    def percent(self) -> int:
        return 100 if self.complete else min(100 * self.scanned // max(self.total, 1), 99)


@dataclass(frozen=True, kw_only=True)
class Found(Progress):
    jobs: list[JobSummary]


@dataclass(frozen=True, kw_only=True)
class Counted(Progress):
    count: int
    as_of: datetime  # Give it to the bulk action, and later arrivals are left alone.


def search_jobs(
    caller: Caller,
    q: str,
    queue: str | None = None,
    state: str | None = None,
    cursor: str | None = None,
    limit: int | None = None,
    zone: str = "UTC",
    seconds: float = STEP_SECONDS,
) -> Found:
    """The next hits. There may be none yet: only `next` says whether the search is over."""
    scan = OrderedScan(caller, Filter(q, queue, states_of(state), zone), cursor, with_jobs=True)
    rows = []
    for hits in scan.run(seconds, page_rows(limit, 50)):
        rows += summarize(caller, hits.queue, [hits.job] if hits.job else [])
    return Found(jobs=rows, **vars(progress_of(scan)))


def recheck_hits(
    caller: Caller, wanted: Filter, hits: Sequence[tuple[str, str]], cursor: str | None
) -> Found:
    """A search's hits so far, each a queue and an id, as they are now. Nothing is scanned.

    `cursor` is where that search stands, or None if it is complete.
    """
    scan = OrderedScan(caller, wanted, cursor, with_jobs=True)
    found = {}
    for queue, own in groupby(sorted(set(hits)), itemgetter(0)):
        for job in scan.recheck(queue, [job_id for _, job_id in own]):
            found[queue, job.id] = summarize(caller, queue, [job])
    rows = [row for hit in dict.fromkeys(hits) for row in found.get(hit, ())]
    return Found(jobs=rows, **vars(replace(progress_of(scan), next=cursor and scan.cursor)))


def count_jobs(
    caller: Caller,
    q: str = "",
    queue: str | None = None,
    state: str | None = None,
    action: str | None = None,
    cursor: str | None = None,
    zone: str = "UTC",
    seconds: float = STEP_SECONDS,
) -> Counted:
    """How many jobs have matched so far. With `action`, those that this bulk action would take."""
    if action:
        wanted = filter_for(caller, action, q, queue, state, zone)
    else:
        wanted = Filter(q, queue, states_of(state), zone)
    scan = Scan(caller, wanted, cursor, frozen=True)
    scan.count_unread()
    for _ in scan.run(seconds):
        pass
    return Counted(count=scan.matched, as_of=from_ms(scan.as_of_ms), **vars(progress_of(scan)))


def progress_of(scan: Scan) -> Progress:
    return Progress(
        next=scan.cursor,
        scanned=scan.scanned,
        total=scan.expected,
        problems=scan.problems,
        discovering=scan.discovering,
    )
