"""Jobs to a file and from one."""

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
from queuedeck.services.actions import get_action, perform
from queuedeck.services.actions.transfer import FormatSerializer, Imported, KeepQueuesField
from queuedeck.services.catalogue import ReasonSerializer
from queuedeck.services.serializers import StrictSerializer, combine
from queuedeck.services.transfer import export
from queuedeck.services.transfer.writing import FORMATS

FILE = Media(tuple(entry.content_type.partition(";")[0] for entry in FORMATS.values()))


class ImportQuery(StrictSerializer):
    keep_queues = KeepQueuesField()


class ExportView(ApiView):
    @operation(
        "export_jobs", FILE, query=combine("export", FormatSerializer, QueueQuery, SearchQuery)
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        """Stream the jobs that match as JSON Lines or CSV, with secrets masked."""
        return export.export_jobs(self.caller, **self.query).response()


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
