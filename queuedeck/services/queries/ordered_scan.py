"""The scan for a search's hits, which come in order of time where a state has several queues."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from queuecore import ops
from queuecore.ops.inspect.search.fetching import whole_jobs
from queuedeck.connections import by_alias, get_connection, get_queue, join_name
from queuedeck.services.queries import matching
from queuedeck.services.queries.interleaving import LINE_READ, Line, Row, Timeline
from queuedeck.services.queries.matching import BY_ID, Hits, Scan, Section

INTERLEAVED = ""  # In the place of a section's queue.
_UNDER_WAY = "."  # The inner cursor during a run. Writing the true one takes reads.


class OrderedScan(Scan):
    """Slower than going queue by queue, so counts and bulk operations do not use it."""

    _timeline: Timeline | None = None

    def run(self, seconds: float = math.inf, limit: float = math.inf) -> Iterator[Hits]:
        yield from super().run(seconds, limit)
        if self._timeline:
            self._inner = self._timeline.cursor()

    def _arrange(self, sections: list[Section], resume_at: Section | None) -> list[Section]:
        self._lines: dict[str, list[Line]] = defaultdict(list)
        for state, queue in sections:
            self._lines[state].append(Line(queue, state))
        shared = {state for state, lines in self._lines.items() if len(lines) > 1} - {BY_ID}
        if resume_at and resume_at.state != BY_ID:  # A state is finished as it was begun.
            shared.discard(resume_at.state)
            shared |= {resume_at.state} if resume_at.queue == INTERLEAVED else set()
        kept = {Section(s.state, INTERLEAVED) if s.state in shared else s for s in sections}
        return super()._arrange(list(kept), resume_at)

    def _scan_slice(self, state: str, name: str, enough: float, deadline: float) -> Iterator[Hits]:
        if name != INTERLEAVED:
            yield from super()._scan_slice(state, name, enough, deadline)
            return
        deadline = max(deadline, time.monotonic() + matching.SLOW_SLICE_SECONDS)
        timeline = self._timeline or Timeline(self._lines[state], self._inner)
        rows = timeline.peek(max(matching.SLICE_IDS, LINE_READ * len(self._lines[state])))
        candidates = self._candidates(rows)
        jobs = {name: whole_jobs(get_queue(name), ids, state) for name, ids in candidates.items()}
        passed = {name: set(ids) for name, ids in candidates.items()}
        for number, row in enumerate(rows, 1):
            if row.id in passed[queue := row.line.queue]:
                _, job = next(jobs[queue])
                if self._is_new_hit(queue, state, job):
                    self.matched += 1
                    yield Hits(queue, state, [row.id], job, 0)
                if self.matched >= enough or time.monotonic() > deadline:
                    rows = rows[:number]
                    break
        timeline.take(rows)
        self.scanned += len(rows)
        if timeline.is_read:
            self._timeline, self._inner = None, timeline.cursor()
        else:
            self._timeline, self._inner = timeline, _UNDER_WAY

    def _candidates(self, rows: Sequence[Row]) -> dict[str, list[str]]:
        """The ids that pass the prefilter, by queue and in their order."""
        by_queue: dict[str, list[str]] = defaultdict(list)
        for row in rows:
            by_queue[row.line.queue].append(row.id)
        return {
            join_name(alias, name): found.ids
            for alias, own in by_alias(by_queue).items()
            for name, found in zip(
                own, ops.run(get_connection(alias), self._prefilter.across, own), strict=True
            )
        }
