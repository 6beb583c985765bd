"""One queue's failures, tallied by time ranges, so that a change costs only its range."""

import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from queuecore import Job, ops
from queuecore.model.integers import stored_number
from queuecore.ops.inspect.search.fetching import whole_jobs
from queuecore.ops.inspect.search.time_ranges import Entry, TimeRange, survey_failed
from queuedeck.auth.access import Caller
from queuedeck.connections import get_queue
from queuedeck.services.failures.per_viewer import PerViewer
from queuedeck.services.failures.tallies import MAX_CAUSES, Tallies, Tally, combine
from queuedeck.services.queries.matching import MaskedJob
from queuedeck.services.queries.summaries import ERROR_LENGTH, shorten

STEP_IDS = 2000
TIME_RANGES = 200  # About how many a large set is kept in.


class Part(NamedTuple):
    rank: int
    time_range: TimeRange
    tallies: Tallies
    counted: int  # Its jobs, less those that the caller may not see.


class Summary(NamedTuple):
    tallies: Tallies
    counted: int
    grouped: int
    total: int


class FailureIndex:
    def __init__(self, queue: str) -> None:
        self.queue = queue
        self._parts: list[Part] = []  # Newest first.
        self._sum: Tallies | None = None
        self._lock = threading.Lock()

    def refresh(self, caller: Caller, deadline: float, work: bool) -> Summary:
        """Forget what has changed and, with `work`, tally what is new until the deadline."""
        with self._lock:
            while True:
                total = self._step(caller, deadline, STEP_IDS if work else 0)
                grouped = sum(part.time_range.size for part in self._parts)
                if grouped == total or not work or time.monotonic() >= deadline:
                    break
            if self._sum is None:
                self._sum = combine([part.tallies for part in self._parts])
            return Summary(self._sum, sum(part.counted for part in self._parts), grouped, total)

    def _step(self, caller: Caller, deadline: float, max_ids: int) -> int:
        queue = get_queue(self.queue)
        known = [part.time_range for part in self._parts]
        size, ranks, gaps = ops.run(queue, survey_failed, known, max_ids)
        parts = [
            part._replace(rank=rank)
            for part, rank in zip(self._parts, ranks, strict=True)
            if rank is not None
        ]
        ids = [entry.id for _, entries in gaps for entry in entries]
        jobs = (job for _, job in whole_jobs(queue, ids, "failed", ahead=True))
        for rank, entries in _pieces(gaps):
            parts.append(self._tally(caller, rank, entries, jobs, deadline))
            if time.monotonic() >= deadline:
                break
        if gaps or None in ranks:
            self._sum = None
        parts.sort(key=lambda part: part.rank)
        self._parts = _joined(parts, max(size // TIME_RANGES, MAX_CAUSES))
        return size

    def _tally(
        self,
        caller: Caller,
        rank: int,
        entries: list[Entry],
        jobs: Iterator[Job | None],
        deadline: float,
    ) -> Part:
        """Takes from `jobs` one for each entry."""
        tallies: Tallies = {}
        done = counted = 0
        for entry, job in zip(entries, jobs, strict=False):
            done += 1
            # One that has left `failed` since makes the next survey drop this range.
            if job and job.state == "failed" and caller.sees(self.queue, job):
                masked = MaskedJob(caller, self.queue, job)
                cause, failed_ms = masked.cause(), stored_number(entry.score) or 0
                if cause.key not in tallies:
                    sample = shorten(job.problem or masked.error, ERROR_LENGTH)
                    tallies[cause.key] = Tally(cause, failed_ms, failed_ms, job.id, sample)
                tallies[cause.key].add(shorten(job.name, ERROR_LENGTH), failed_ms)
                counted += 1
            if time.monotonic() >= deadline:
                break
        return Part(rank, TimeRange(entries[0], entries[done - 1], done), tallies, counted)


def _pieces(gaps: list[tuple[int, list[Entry]]]) -> Iterator[tuple[int, list[Entry]]]:
    for rank, entries in gaps:
        for first in range(0, len(entries), MAX_CAUSES):
            yield rank + first, entries[first : first + MAX_CAUSES]


def _joined(parts: list[Part], max_jobs: int) -> list[Part]:
    """Neighbours are joined, so that the number of parts does not grow with the set."""
    joined: list[Part] = []
    for part in parts:
        if joined:
            newer = joined[-1]
            size = newer.time_range.size + part.time_range.size
            if newer.rank + newer.time_range.size == part.rank and size <= max_jobs:
                time_range = TimeRange(newer.time_range.newest, part.time_range.oldest, size)
                tallies = combine([newer.tallies, part.tallies])
                joined[-1] = Part(newer.rank, time_range, tallies, newer.counted + part.counted)
                continue
        joined.append(part)
    return joined


indexes = PerViewer(FailureIndex)
