"""Jobs to a file and from one."""

from typing import Any

from django.http import StreamingHttpResponse
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.actions import (
    action_operation,
)
from queuedeck.api.base import ApiView, Media, operation
from queuedeck.api.paging import (
    QueueQuery,
)
from queuedeck.api.parsers import JsonRequest, read_bytes
from queuedeck.api.views.adding import refuse_idempotency_key
from queuedeck.api.views.jobs import SearchQuery
from queuedeck.api.views.queues import QUEUE
from queuedeck.auth.access import Permission
from queuedeck.services import fields
from queuedeck.services.actions import get_action, perform
from queuedeck.services.actions.bulk import FilterSerializer
from queuedeck.services.actions.transfer import FormatSerializer, Imported, KeepQueuesField
from queuedeck.services.catalogue import ReasonSerializer
from queuedeck.services.serializers import StrictSerializer, combine, validate
from queuedeck.services.transfer import export
from queuedeck.services.transfer.writing import FORMATS

FILE = Media(tuple(entry.content_type.partition(";")[0] for entry in FORMATS.values()))


class ImportQuery(StrictSerializer):
    keep_queues = KeepQueuesField()


class CommaSeparatedField(fields.CharField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(data).split(",")


class ExportQuery(FormatSerializer, QueueQuery, SearchQuery):
    ids = CommaSeparatedField(
        default=None,
        max_length=8000,
        help_text="Only these jobs of the queue, with commas between.",
    )


class ExportSelectedSerializer(FormatSerializer, QueueQuery, FilterSerializer):
    pass


class ExportView(ApiView):
    @operation("export_jobs", FILE, query=ExportQuery)
    def get(self, request: Request) -> StreamingHttpResponse:
        """Stream the jobs that match as JSON Lines or CSV, with secrets masked."""
        return export.export_jobs(self.caller, **self.query).response()

    @operation(
        "export_selected",
        FILE,
        body=[ExportSelectedSerializer],
        example={"jobs": [["emails", "7"], ["reports", "12"]]},
    )
    def post(self, request: Request) -> StreamingHttpResponse:
        """The same for a selection that is too long for an address, or spans queues."""
        given = validate(ExportSelectedSerializer, self.body)
        return export.export_jobs(self.caller, **given).response()


class RevealedExportView(ApiView):
    @action_operation(
        "export_revealed",
        FILE,
        body=[combine("export_revealed", QueueQuery, get_action("export_revealed").serializer)],
        example={"queue": "emails", "state": "failed"},
    )
    def post(self, request: Request) -> StreamingHttpResponse:
        queue = self.take(QueueQuery)["queue"]
        file: export.Export = perform(self.caller, "export_revealed", queue, "", self.body).value
        return file.response()


class ImportView(ApiView):
    @operation(
        "import_jobs",
        {201: Imported},
        permission=Permission.ADD,
        query=combine("import", ImportQuery, ReasonSerializer),
        upload=Media(("application/octet-stream",)),
        example='{"name": "welcome", "data": {"user": 7}}\n'
        '{"name": "welcome", "data": {"user": 8}}',
    )
    def post(self, request: JsonRequest, queue: str) -> Response:
        """Add the jobs of a file, JSON Lines, JSON or CSV. If one line is bad, none is added."""
        refuse_idempotency_key(request)
        arguments = {"content": read_bytes(request.http), **self.query}
        return self.respond(self.perform("import_jobs", arguments).value)


urlpatterns = [
    path("jobs/export", ExportView.as_view(), name="export_jobs"),
    path("jobs/export/reveal", RevealedExportView.as_view(), name="export_revealed"),
    path(f"{QUEUE}/import", ImportView.as_view(), name="import_jobs"),
]
