"""Importing jobs from a file, and exporting them with their secrets."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.core.files import File
from rest_framework.fields import FileField

from queuecore import ops
from queuecore.errors import LimitExceeded
from queuecore.ops.produce import importing
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.conf import get_config
from queuedeck.services import audit, fields
from queuedeck.services.actions.adding import new_ids, record_queues
from queuedeck.services.actions.bulk import FilterSerializer
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.matching import Filter, states_of
from queuedeck.services.queries.selection import ticked_jobs
from queuedeck.services.serializers import StrictSerializer
from queuedeck.services.transfer.export import make_export
from queuedeck.services.transfer.planning import describe, plan_import
from queuedeck.services.transfer.writing import FORMATS

KeepQueuesField = partial(
    fields.BooleanField,
    help_text="Add each exported job to the queue that it came from. "
    "A flow across queues needs this.",
)


class UploadField(fields.Field, FileField):
    """An uploaded file, or its bytes or text. The effect gets bytes."""

    audited = False

    def to_internal_value(self, value: Any) -> Any:
        limit = get_config().max_request_bytes
        if isinstance(value, File):
            value.seek(0)
            value = value.read(limit + 1)
        elif isinstance(value, str):
            value = value.encode(errors="backslashreplace")
        if not isinstance(value, bytes):
            self.refuse("must be a file or its text")
        if len(value) > limit:
            raise LimitExceeded(f"A file has at most {limit:,} bytes (MAX_REQUEST_BYTES).")
        return value


class FormatSerializer(StrictSerializer):
    format = fields.ChoiceField(choices=tuple(FORMATS), default="jsonl")


@dataclass(frozen=True)
class Imported:
    count: int
    existing: int  # Left out, since the queue has a job of that id or deduplication id.
    notes: list[str]  # What was not plain about the file, such as jobs of several queues.


def _import_question(call: Call) -> str:
    plan = plan_import(call, **call.arguments)
    is_spread = any(line.queue != call.queue_name for line in plan.lines)
    question = f"Import {wording.jobs(len(plan.lines))}"
    question += "?" if is_spread else f" into {call.queue_name}?"
    return " ".join([question, *describe(plan, call.queue_name), *_left_out(plan.existing)])


def _left_out(count: int) -> list[str]:
    return [f"Left out: {count:,} whose id the queue has already."] if count else []


class ImportJobsSerializer(StrictSerializer):
    content = UploadField(label="File", help_text="JSON Lines, JSON or CSV.")
    keep_queues = KeepQueuesField()


@action(
    label="Import jobs",
    past="imported jobs into",
    subject="queue",
    permission=Permission.ADD,
    creates=True,
    serializer=ImportJobsSerializer,
    confirm=_import_question,
    form=Form(
        form_class="queues.Import",
        watched=["content", "keep_queues"],
        labels={
            "content": ("File", "An export, or JSON or CSV with a name and data for each job."),
            "keep_queues": ("Keep the queues", "Each job goes to the queue it was exported from."),
        },
    ),
    icon="up",
)
def import_jobs(call: Call, content: bytes, keep_queues: bool) -> Result:
    """Add the jobs of a file. If one line is bad, nothing is added."""
    plan = plan_import(call, content, keep_queues)
    jobs = ops.run(call.queue, importing.import_jobs, plan.jobs())
    ids: dict[str, list[str]] = {}
    for line, job in zip(plan.lines, jobs, strict=True):
        ids.setdefault(line.queue, []).extend(new_ids([job]))
    record_queues(call, "import_jobs", ids, lambda own: f"Imported {wording.jobs(len(own))}.")
    count = sum(map(len, ids.values()))
    imported = Imported(count, plan.existing + len(jobs) - count, describe(plan, call.queue_name))
    message = " ".join([f"Imported {wording.jobs(count)}.", *_left_out(imported.existing)])
    return Result(message, imported, count, ids.get(call.queue_name, ()))


class ExportRevealedSerializer(FormatSerializer, FilterSerializer):
    pass


@action(
    label="Export with secrets",
    past="exported, with secrets, jobs of",
    subject="",
    permission=Permission.REVEAL,
    serializer=ExportRevealedSerializer,
    form=Form(form_class="secrets.ExportRevealed", shown=["format"], intro=wording.REVEAL_RECORDED),
    icon="down",
)
def export_revealed(
    call: Call, format: str, state: str | None, q: str, zone: str, **picked: Any
) -> Result:
    """Export jobs with nothing masked. The search still sees them masked."""
    wanted = Filter(q, call.queue_name or None, states_of(state), zone)
    ticked = ticked_jobs(q, wanted.queue, picked["ids"], picked["jobs"])

    def record(count: int) -> None:
        audit.finish(call.entry, call.entry.outcome, call.entry.detail, count)

    export = make_export(call.caller, format, wanted, ticked, reveal=True, on_end=record)
    return Result(f"Exported {export.filename} with its secrets.", export)
