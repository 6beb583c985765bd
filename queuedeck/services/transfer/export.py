"""The jobs that match a filter, as a file that is written while it is sent."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from queuecore import Job, Queue, ops
from queuecore.errors import InvalidInput
from queuecore.model.states import FINISHED
from queuecore.ops.inspect.flows import count_children
from queuecore.ops.inspect.groups import places_in_order
from queuecore.ops.inspect.search.fetching import whole_jobs
from queuedeck.auth.access import Caller, Permission
from queuedeck.connections import get_queue
from queuedeck.services.queries.matching import Filter, Scan, states_of, valid_id
from queuedeck.services.queries.scope import open_queue, require_all_queues
from queuedeck.services.queries.selection import ticked_jobs
from queuedeck.services.transfer.writing import FORMATS, Record, record_of

T = TypeVar("T")
BATCH_BYTES = 128 * 1024


class _Download(StreamingHttpResponse):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Under ASGI, Django would read the whole file into memory before it sent any."""
        chunks = iter(self)
        while (chunk := await sync_to_async(lambda: next(chunks, None))()) is not None:
            yield chunk


@dataclass(frozen=True)
class Export:
    filename: str
    content_type: str
    # Raises if Redis fails midway, so that the download breaks off rather than seems whole.
    chunks: Iterator[bytes]

    def response(self) -> StreamingHttpResponse:
        headers = {"Content-Disposition": content_disposition_header(True, self.filename)}
        return _Download(self.chunks, content_type=self.content_type, headers=headers)


def export_jobs(
    caller: Caller,
    format: str = "jsonl",
    q: str = "",
    queue: str | None = None,
    state: str | None = None,
    ids: Sequence[str] | None = None,
    zone: str = "UTC",
    jobs: Sequence[Sequence[str]] | None = None,
) -> Export:
    """With secrets masked. The action `export_revealed` gives them."""
    wanted = Filter(q, queue, states_of(state), zone)
    return make_export(caller, format, wanted, ticked_jobs(q, queue, ids, jobs), reveal=False)


def make_export(
    caller: Caller,
    format: str,
    wanted: Filter,
    ticked: dict[str, list[str]] | None,
    reveal: bool,
    on_end: Callable[[int], None] = lambda count: None,
) -> Export:
    caller.require(Permission.VIEW, wanted.queue)
    if format not in FORMATS:
        raise InvalidInput(f"format must be one of {', '.join(FORMATS)}.")
    jobs = _matching(caller, wanted) if ticked is None else _ticked(caller, wanted, ticked)
    records = _counted(_records(caller, jobs, reveal), on_end)
    subject = re.sub(r"[^A-Za-z0-9]+", "-", wanted.queue or "").strip("-")[:60] or "jobs"
    filename = f"{subject}-{timezone.now():%Y%m%d-%H%M%S}.{format}"
    return Export(filename, FORMATS[format].content_type, FORMATS[format].chunks(records))


def _records(caller: Caller, jobs: Iterator[tuple[str, Job]], reveal: bool) -> Iterator[Record]:
    """Each record is made as its job arrives, since Redis reads the next jobs meanwhile."""
    for name, own in groupby(jobs, itemgetter(0)):
        batch, size = [], 0
        for _, job in own:
            batch.append((job, record_of(caller, name, job, reveal)))
            if (size := size + sum(map(len, job.fields.values()))) >= BATCH_BYTES:
                yield from _with_ties(get_queue(name), batch)
                batch, size = [], 0
        yield from _with_ties(get_queue(name), batch)


def _with_ties(queue: Queue, batch: list[tuple[Job, Record]]) -> Iterator[Record]:
    """Adds the number of a job's children, by which an import knows that it has them all,
    and its place in an ordered group, whose jobs are listed apart if their states differ.
    """
    children = ops.run(queue, count_children, [job.id for job, _ in batch])
    grouped = [job.id for job, _ in batch if job.state not in FINISHED and job.group]
    places = ops.run(queue, places_in_order, grouped)
    for job, record in batch:
        record["children"] = children.get(job.id, 0)
        record["place"] = places.get(job.id)
        yield record


def _counted(jobs: Iterator[T], on_end: Callable[[int], None]) -> Iterator[T]:
    count = 0
    try:
        for job in jobs:
            count += 1
            yield job
    finally:  # Also when the download breaks off.
        on_end(count)


def _matching(caller: Caller, wanted: Filter) -> Iterator[tuple[str, Job]]:
    scan = Scan(caller, wanted, with_jobs=True)
    require_all_queues(scan.problems, scan.discovering)
    return ((hits.queue, hits.job) for hits in scan.run() if hits.job)


def _ticked(
    caller: Caller, wanted: Filter, ticked: dict[str, list[str]]
) -> Iterator[tuple[str, Job]]:
    queues = {name: open_queue(caller, name) for name in ticked}  # Before the first byte is sent.
    return (
        (name, job)
        for name, ids in ticked.items()
        for _, job in whole_jobs(queues[name], [*filter(None, map(valid_id, ids))], None)
        if job and job.state in wanted.states and caller.sees(name, job)
    )
