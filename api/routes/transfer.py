"""Jobs to a file and from one."""

from typing import Any

from django.http import StreamingHttpResponse

from queuedeck.api.bodies import read_bytes
from queuedeck.api.paging import QUEUE
from queuedeck.api.routes.adding import refuse_idempotency_key
from queuedeck.api.routes.jobs import FILTER
from queuedeck.api.routing import Ask, Media, Section
from queuedeck.auth.access import Permission
from queuedeck.services.actions import get_action, perform
from queuedeck.services.actions.transfer import KEEP_QUEUES, Imported
from queuedeck.services.arguments import Choice, object_schema
from queuedeck.services.catalogue import REASON
from queuedeck.services.transfer import export
from queuedeck.services.transfer.writing import FORMATS

section = Section("Export and import")
FILE = Media(tuple(entry.content_type.partition(";")[0] for entry in FORMATS.values()))
REVEALED = get_action("export_revealed")


@section.read(
    "/jobs/export", FILE, Choice("format", choices=tuple(FORMATS), default="jsonl"), QUEUE, *FILTER
)
def export_jobs(ask: Ask, **wanted: Any) -> StreamingHttpResponse:
    """Stream the jobs that match as JSON Lines or CSV, with secrets masked."""
    return export.export_jobs(ask.caller, **wanted).response()


@section.route(
    "POST",
    "/jobs/export/reveal",
    description=REVEALED.description,
    permission=Permission.REVEAL,
    answers={200: FILE},
    body=object_schema([QUEUE, *REVEALED.arguments, REASON]),
    example={"queue": "emails", "state": "failed"},
)
def export_revealed(ask: Ask) -> StreamingHttpResponse:
    queue = ask.take(QUEUE)
    file: export.Export = perform(ask.caller, REVEALED.name, queue, arguments=ask.body).value
    return file.response()


@section.route(
    "POST",
    "/queues/{queue}/import",
    permission=Permission.ADD,
    answers={201: Imported},
    query=[KEEP_QUEUES, REASON],
    body=Media(("application/octet-stream",)),
    example='{"name": "welcome", "data": {"user": 7}}\n{"name": "welcome", "data": {"user": 8}}',
)
def import_jobs(ask: Ask, keep_queues: bool, reason: str | None, **_: Any) -> Any:
    """Add the jobs of a file, JSON Lines, JSON or CSV. If one line is bad, none is added."""
    refuse_idempotency_key(ask)
    arguments = {"content": read_bytes(ask.request), "keep_queues": keep_queues, "reason": reason}
    return ask.perform("import_jobs", arguments).value
