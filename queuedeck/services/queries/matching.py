"""The one scan behind search, counts, export and bulk operations.

It matches against the job as the caller would see it. Its progress moves by whole slices or to a
true hit, so nothing that it reports depends on what a masked value holds.
"""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from queuecore import Connection, Job, JobRef, Queue, ops
from queuecore.errors import InvalidInput
from queuecore.model import times
from queuecore.model.names import check_job_id
from queuecore.model.states import READY, STATES, states_named
from queuecore.ops.inspect.listing import Page, cursor_after, list_ids
from queuecore.ops.inspect.search import Subject, parse
from queuecore.ops.inspect.search.fetching import queues_holding, whole_jobs
from queuecore.ops.inspect.search.prefilter import Candidates, Prefilter
from queuecore.ops.inspect.status import queue_statuses
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import get_queue, join_name, split_name
from queuedeck.services.masking import MASK, JobMask
from queuedeck.services.queries.listing import bad_cursor, read_cursor, write_cursor
from queuedeck.services.queries.scope import gather
from queuedeck.services.queries.summaries import safe_text, sees_key

SLICE_IDS = 2000
SLOW_SLICE_SECONDS = 1.5
BY_ID = ""  # In the place of a state: the job is looked up, not listed.
# The way jobs travel, so that one which moves on during the scan is met further down.
ORDER = (
    *(BY_ID, "waiting-children", "delayed", "prioritized", "waiting", "active"),
    *("failed", "cancelled", "completed"),
)


class MaskedJob(Subject):
    def __init__(self, caller: Caller, queue: str, job: Job) -> None:
        super().__init__(job)
        self._caller, self._queue, self._mask = caller, queue, JobMask(queue, job)

    def data_text(self) -> str:
        return self._mask.data or ""

    def parent(self) -> JobRef | None:
        is_seen = sees_key(self._caller, self._queue, self.job.fields.get("parentKey", ""))
        return self.job.parent if is_seen else None

    def scrub(self, text: str) -> str:
        return safe_text(self._caller, self._queue, self._mask, text)


@dataclass(frozen=True)
class Filter:
    q: str = ""
    queue: str | None = None
    states: Collection[str] = STATES
    zone: str = "UTC"
    queues: Collection[str] | None = None  # With no `queue`: only these.


def states_of(state: str | None) -> tuple[str, ...]:
    return states_named(state) if state else STATES


class Hits(NamedTuple):
    queue: str
    state: str
    ids: Sequence[str]
    job: Job | None  # Whole and unmasked. Set if it had to be read; it is then the only hit.
    latest_ms: int  # With `as_of`: none of them finished later.


class Section(NamedTuple):
    state: str
    queue: str

    @property
    def place(self) -> tuple[int, tuple[str, str]]:
        return ORDER.index(self.state), split_name(self.queue)


class Scan:
    """`frozen` leaves out jobs that arrived after `as_of_ms`, which is the start by default."""

    def __init__(
        self,
        caller: Caller,
        wanted: Filter,
        cursor: str | None = None,
        *,
        frozen: bool = False,
        as_of_ms: int | None = None,
        with_jobs: bool = False,
    ) -> None:
        caller.require(Permission.VIEW, wanted.queue)
        self._caller, self._wanted = caller, wanted
        self._inner, self.scanned, self.matched, self.total = "", 0, 0, 0
        self._is_sparse = False  # Whether the last slice had no candidate.
        self._next_page: Page[str] | None = None
        resume_at = None
        if cursor:
            state, queue, self._inner, *numbers = read_cursor(cursor, *[str] * 3, *[int] * 4)
            if state not in ORDER or not all(0 <= number < 2**53 for number in numbers):
                raise bad_cursor()
            self.scanned, self.matched, self.total, as_of_ms = numbers
            resume_at = Section(state, queue)

        zone = times.zone(wanted.zone)
        self._query = parse(wanted.q, zone=zone)
        self._states = [state for state in wanted.states if self._query.may_match(state)]
        exact, likely = self._query.exact_ids, None if frozen else self._query.likely_id
        self._is_by_id = exact is not None
        self._ids = [*filter(None, map(valid_id, exact or [likely or ""]))]
        self._reads_jobs = with_jobs or bool(self._query.terms) or caller.is_hooked
        self._redis_now_ms = 0
        found = gather(caller, wanted.queue, self._find_sections)
        self.problems, self.discovering = found.problems, found.discovering
        self._sections = self._arrange([section for section, _ in found.items], resume_at)
        if resume_at:
            self._sections = [s for s in self._sections if s.place >= resume_at.place]
            self._inner = self._inner if self._sections[:1] == [resume_at] else ""
        else:
            self.total = sum(size for _, size in found.items)

        self.as_of_ms = as_of_ms or self._redis_now_ms or int(time.time() * 1000)
        # Read again, so that "after:2h" means the same on every page.
        self._query = parse(wanted.q, times.from_ms(self.as_of_ms), zone)
        same_state = len(wanted.states) == 1 or set(wanted.states) == set(READY)
        self._prefilter = Prefilter(
            self._query, MASK, self.as_of_ms if frozen else None, same_state
        )

    @property
    def cursor(self) -> str | None:
        """Where to go on, or None once every job has been looked at."""
        if not self._sections:
            return None
        numbers = (self.scanned, self.matched, self.total, self.as_of_ms)
        return write_cursor(*self._sections[0], self._inner, *numbers)

    @property
    def expected(self) -> int:
        """How many jobs the scan will have looked at by its end, as far as is known."""
        return max(self.total, self.scanned) if self._sections else self.scanned

    def count_unread(self) -> None:
        """If every job matches, finish at once: the sizes of the states are the answer."""
        if not self._reads_jobs and not self.scanned:
            self.scanned = self.matched = self.total
            self._sections = []

    def run(self, seconds: float = math.inf, limit: float = math.inf) -> Iterator[Hits]:
        """Works for about that long, or up to that many hits. Must be consumed to its end."""
        deadline, enough = time.monotonic() + seconds, self.matched + limit
        while self._sections and self.matched < enough:
            state, queue = self._sections[0]
            if state == BY_ID:
                yield from self._look_up(queue, enough)
            else:
                yield from self._scan_slice(state, queue, enough, deadline)
            if not self._inner:
                del self._sections[0]
            if time.monotonic() >= deadline:
                break

    def recheck(self, name: str, ids: Sequence[str]) -> Iterator[Job]:
        """Those of a queue's jobs that match now, wherever the scan stands."""
        if self._wanted.queue in (None, name) and self._caller.sees(name):
            for _, job in whole_jobs(get_queue(name), [*filter(None, map(valid_id, ids))], None):
                if job and job.state in self._states and self._is_hit(name, job):
                    yield job

    def _arrange(self, sections: list[Section], resume_at: Section | None) -> list[Section]:
        return sorted(sections, key=lambda section: section.place)

    def _find_sections(
        self, alias: str, connection: Connection, names: list[str]
    ) -> Iterator[tuple[Section, int]]:
        if (only := self._wanted.queues) is not None:
            only = set(only)
            names = [name for name in names if join_name(alias, name) in only]
        if self._ids:
            queues = [*map(ops.ref(connection).ref, names)]
            for name in ops.client(connection).run(queues_holding(queues, self._ids)):
                yield Section(BY_ID, join_name(alias, name)), len(self._ids) * self._is_by_id
        if self._is_by_id:
            return
        for name, status in ops.run(connection, queue_statuses, names).items():
            self._redis_now_ms = max(self._redis_now_ms, times.instant_ms(status.now))
            for state in self._states:
                # Running jobs may reach a state that is empty now before the scan does.
                if status.counts[state] or (status.counts["active"] and not status.problem):
                    yield Section(state, join_name(alias, name)), status.counts[state]

    def _look_up(self, name: str, enough: float) -> Iterator[Hits]:
        """Here the inner cursor is the id to go on with."""
        queue = get_queue(name)
        left = self._ids[self._ids.index(self._inner) if self._inner in self._ids else 0 :]
        ids, latest = ops.run(queue, self._prefilter, left)
        done = len(left)
        for job_id, job in whole_jobs(queue, ids, None):
            if job and job.state and job.state in self._states and self._is_hit(name, job):
                self.matched += 1
                yield Hits(name, job.state, [job_id], job, latest)
                if self.matched >= enough:
                    done = left.index(job_id) + 1
                    break
        self.scanned += done * self._is_by_id
        self._inner = left[done] if done < len(left) else ""

    def _scan_slice(self, state: str, name: str, enough: float, deadline: float) -> Iterator[Hits]:
        queue = get_queue(name)
        # Only large jobs make a slice this slow, and those are read whatever they hold.
        deadline = max(deadline, time.monotonic() + SLOW_SLICE_SECONDS)
        page, (ids, latest) = self._read_slice(state, queue)
        done, following = len(page.items), page.next or ""
        if not self._reads_jobs:
            self.matched += len(ids)
            yield Hits(name, state, ids, None, latest)
        else:
            for job_id, job in whole_jobs(queue, ids, state, ahead=enough == math.inf):
                if self._is_new_hit(name, state, job):
                    self.matched += 1
                    yield Hits(name, state, [job_id], job, latest)
                if self.matched >= enough or time.monotonic() > deadline:
                    if (reached := page.items.index(job_id) + 1) < done:
                        done = reached
                        following = ops.run(queue, cursor_after, state, page, done)
                        if not following:  # They have all left the state: start it again.
                            self._sections.insert(0, self._sections[0])
                    break
        self.scanned += done
        self._inner = following

    def _read_slice(self, state: str, queue: Queue) -> tuple[Page[str], Candidates]:
        """Where candidates are rare Redis is the limit, so it is not kept waiting for Python."""
        page = self._next_page or ops.run(queue, list_ids, state, self._inner or None, SLICE_IDS)
        reads: list[Any] = [self._prefilter(ops.ref(queue), page.items)]
        if page.next and self._is_sparse:
            reads.insert(0, list_ids(ops.ref(queue), state, page.next, SLICE_IDS))
        *following, candidates = ops.client(queue).run_ahead(reads)
        # With a candidate, the scan may stop inside this page.
        self._is_sparse = not candidates.ids
        self._next_page = following[0] if following and self._is_sparse else None
        return page, candidates

    def _is_new_hit(self, queue: str, state: str, job: Job | None) -> bool:
        """A job that was looked up by its id has been given already."""
        if not job or job.state != state or job.id in self._ids:
            return False
        return self._is_hit(queue, job)

    def _is_hit(self, queue: str, job: Job) -> bool:
        caller, query = self._caller, self._query
        matches = not query.terms or query.matches(MaskedJob(caller, queue, job))
        return matches and caller.sees(queue, job)


def valid_id(text: str | None) -> str:
    try:
        return check_job_id(text)
    except InvalidInput:
        return ""
