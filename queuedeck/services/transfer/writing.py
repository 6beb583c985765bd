"""Jobs as JSON Lines or CSV. Both can be imported again."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from queuecore import Job, RawJson
from queuecore.model.jsonspans import is_json
from queuecore.model.names import escape_surrogates
from queuedeck import exactjson
from queuedeck.auth.access import Caller, Permission
from queuedeck.services.masking import JobMask
from queuedeck.services.queries.job_detail import visible_opts
from queuedeck.services.queries.summaries import safe_text
from queuedeck.services.transfer.cells import guard

FIELDS = (
    *("queue", "id", "name", "state", "data", "opts", "priority", "attempts_made"),
    *("created_at", "run_at", "started_at", "finished_at", "worker", "result", "error", "masked"),
    *("children", "place"),
)
UNREADABLE = "unreadable"  # Holds, as text, the fields that are not valid JSON.
CHUNK_BYTES = 64 * 1024

Record = dict[str, Any]


def record_of(caller: Caller, queue: str, job: Job, reveal: bool) -> Record:
    """Its `children` and `place` are not in the job's hash, and are left to be filled in."""
    mask = JobMask(queue, job, reveal=reveal and caller.may(Permission.REVEAL, queue, job))
    record: Record = {
        "queue": queue,
        "id": job.id,
        "name": job.name,
        "state": job.state,
        "data": mask.data or "{}",
        "opts": visible_opts(caller, queue, job, mask) or "{}",
        "priority": job.priority,
        "attempts_made": job.attempts_made,
        "created_at": job.created_at,
        # A copy of a suspended job has no steps, and nothing to wait for yet.
        "run_at": job.run_at if job.state == "delayed" and not job.waiting_for else None,
        "started_at": job.started_at,
        "finished_at": job.finished_at,
        "worker": job.worker,
        "result": mask.result or "null",
        "error": job.problem or (job.error and safe_text(caller, queue, mask, job.error)),
        "masked": mask.hides_something,
        "children": 0,
        "place": None,
    }
    for name in ("data", "opts", "result"):
        text = record[name]
        if is_json(text) and not (job.problem and name == "data"):
            # In valid JSON a line break can only be white space.
            record[name] = RawJson(text.replace("\n", " ").replace("\r", " "))
        else:
            record[name] = None
            record.setdefault(UNREADABLE, {})[name] = "" if job.problem else text
    return record


def _json_lines(records: Iterable[Record]) -> Iterator[str]:
    return (exactjson.render(record) + "\n" for record in records)


def _csv_lines(records: Iterable[Record]) -> Iterator[str]:
    line = io.StringIO()
    writer = csv.writer(line, quoting=csv.QUOTE_ALL)
    yield "\ufeff" + ",".join(FIELDS) + "\r\n"  # Without the mark, Excel misreads UTF-8.
    for record in records:
        values = record | record.get(UNREADABLE, {})
        writer.writerow(_cell(values[name]) for name in FIELDS)
        yield escape_surrogates(line.getvalue())
        line.seek(0)
        line.truncate()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime | bool):
        return exactjson.render(value).strip('"')
    return guard(value.text if isinstance(value, RawJson) else str(value))


class Format(NamedTuple):
    content_type: str
    lines: Callable[[Iterable[Record]], Iterator[str]]

    def chunks(self, records: Iterable[Record]) -> Iterator[bytes]:
        buffer = bytearray()
        for line in self.lines(records):
            buffer += line.encode()
            if len(buffer) >= CHUNK_BYTES:
                yield bytes(buffer)
                buffer.clear()
        yield bytes(buffer)


FORMATS = {
    "jsonl": Format("application/x-ndjson", _json_lines),
    "csv": Format("text/csv; charset=utf-8", _csv_lines),
}
