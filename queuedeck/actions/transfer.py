"""Importing jobs from a file, and exporting them with their secrets."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.core.files import File

from queuecore.errors import InvalidInput, LimitExceeded
from queuedeck import audit, wording
from queuedeck.access import Permission
from queuedeck.actions.adding import JOB, for_queue, new_ids
from queuedeck.actions.arguments import Argument, Choice, check_request_jobs, clean_arguments
from queuedeck.actions.bulk import FILTER
from queuedeck.actions.registry import Call, Result, action
from queuedeck.conf import get_config
from queuedeck.known_queues import remember
from queuedeck.reads.export import make_export
from queuedeck.reads.matching import Filter, states_of
from queuedeck.transfer.reading import BadImport, read_job, split_file
from queuedeck.transfer.writing import FORMATS

MOST_PROBLEMS = 100


@dataclass(frozen=True, kw_only=True)
class Upload(Argument):
    """An uploaded file, or its bytes or text. The effect gets bytes."""

    audited: bool = False
    json_type = {"type": "string"}

    def clean(self, value: Any) -> bytes:
        limit = get_config().max_request_bytes
        if isinstance(value, File):
            value.seek(0)
            value = value.read(limit + 1)
        elif isinstance(value, str):
            value = value.encode(errors="backslashreplace")
        if not isinstance(value, bytes):
            raise self.invalid("must be a file or its text")
        if len(value) > limit:
            raise LimitExceeded(f"A file has at most {limit:,} bytes (MAX_REQUEST_BYTES).")
        return value

    def form_field(self) -> forms.Field:
        return forms.FileField(**self._field_options())


@dataclass(frozen=True)
class Imported:
    count: int
    existing: int  # Left out, since the queue has a job of that id or deduplication id.


@action(
    label="Import jobs",
    past="imported jobs into",
    subject="queue",
    permission=Permission.ADD,
    creates=True,
    arguments=[Upload("content", "JSON Lines or a JSON array.", required=True, label="File")],
)
def import_jobs(call: Call, content: bytes) -> Result:
    """Add the jobs of a file. If one line is bad, nothing is added."""
    jobs = call.queue.add_bulk(_checked_items(call, content))
    remember(call.queue_name)
    new = new_ids(jobs)
    imported = Imported(len(new), len(jobs) - len(new))
    message = f"Imported {wording.jobs(imported.count)}."
    if imported.existing:
        message += f" Left out {imported.existing:,} whose id the queue has already."
    return Result(message, imported, imported.count, new)


def _checked_items(call: Call, content: bytes) -> list[dict[str, Any]]:
    texts = []
    for entry in split_file(content):
        texts.append(entry)
        check_request_jobs(len(texts))
    if not texts:
        raise InvalidInput("The file has no jobs.")
    queue = call.queue
    items: list[dict[str, Any]] = []
    problems: list[tuple[int, str]] = []
    for line, text in texts:
        try:
            items.append(for_queue(call, call.queue_name, clean_arguments(JOB, read_job(text))))
            queue.check_jobs(items[-1:])
        except InvalidInput as error:
            problems.append((line, str(error).removeprefix("Item 0: ")))
            if len(problems) == MOST_PROBLEMS:
                break
    if problems:
        raise BadImport(problems)
    return items


@action(
    label="Export with secrets",
    past="exported, with secrets, jobs of",
    subject="",
    permission=Permission.REVEAL,
    arguments=[Choice("format", choices=tuple(FORMATS), default="jsonl"), *FILTER],
)
def export_revealed(
    call: Call, format: str, state: str | None, q: str, zone: str, ids: list[str] | None
) -> Result:
    """Export jobs with nothing masked. The search still sees them masked."""
    wanted = Filter(q, call.queue_name or None, states_of(state), zone)

    def record(count: int) -> None:
        audit.finish(call.entry, call.entry.outcome, call.entry.detail, count)

    export = make_export(call.caller, format, wanted, ids, reveal=True, on_end=record)
    return Result(f"Exported {export.filename} with its secrets.", export)
