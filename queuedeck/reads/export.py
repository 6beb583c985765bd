"""The jobs that match a filter, as a file that is written while it is sent."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.utils import timezone

from queuecore import Job
from queuecore.errors import InvalidInput, RedisUnavailable
from queuecore.search.fetching import whole_jobs
from queuedeck.access import Caller, Permission
from queuedeck.reads.matching import Filter, Scan, states_of, valid_id
from queuedeck.reads.scope import open_queue
from queuedeck.transfer.writing import FORMATS, record_of


@dataclass(frozen=True)
class Export:
    filename: str
    content_type: str
    # Raises if Redis fails midway, so that the download breaks off rather than seems whole.
    chunks: Iterator[bytes]


def export_jobs(
    caller: Caller,
    format: str = "jsonl",
    q: str = "",
    queue: str | None = None,
    state: str | None = None,
    ids: Sequence[str] | None = None,
    zone: str = "UTC",
) -> Export:
    """With secrets masked. The action `export_revealed` gives them."""
    return make_export(caller, format, Filter(q, queue, states_of(state), zone), ids, reveal=False)


def make_export(
    caller: Caller, format: str, wanted: Filter, ids: Sequence[str] | None, reveal: bool
) -> Export:
    caller.require(Permission.VIEW, wanted.queue)
    if format not in FORMATS:
        raise InvalidInput(f"format must be one of {', '.join(FORMATS)}.")
    jobs = _matching(caller, wanted) if ids is None else _ticked(caller, wanted, ids)
    records = (record_of(caller, queue, job, reveal) for queue, job in jobs)
    subject = re.sub(r"[^A-Za-z0-9]+", "-", wanted.queue or "").strip("-")[:60] or "jobs"
    filename = f"{subject}-{timezone.now():%Y%m%d-%H%M%S}.{format}"
    return Export(filename, FORMATS[format].content_type, FORMATS[format].chunks(records))


def _matching(caller: Caller, wanted: Filter) -> Iterator[tuple[str, Job]]:
    scan = Scan(caller, wanted, with_jobs=True)
    # A file has no place to say that it is partial.
    for problem in scan.problems.values():
        raise RedisUnavailable(f"{problem} Export one queue at a time.")
    if scan.discovering:
        raise RedisUnavailable("The scan for queues is still running. Try again in a moment.")
    return ((hits.queue, hits.job) for hits in scan.run() if hits.job)


def _ticked(caller: Caller, wanted: Filter, ids: Sequence[str]) -> Iterator[tuple[str, Job]]:
    name = wanted.queue
    if name is None or wanted.q.strip():
        raise InvalidInput("ids needs a queue, and cannot be combined with q.")
    possible = list(dict.fromkeys(filter(None, map(valid_id, ids))))
    jobs = (job for _, job in whole_jobs(open_queue(caller, name), possible, None) if job)
    return ((name, job) for job in jobs if job.state in wanted.states and caller.sees(name, job))
