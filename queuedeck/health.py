"""`/healthz` for load balancers. It is open to all, so it says only up or down."""

from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from queuecore import Connection
from queuecore.errors import QueueError
from queuedeck.connections import all_connections


def _answers(connection: Connection) -> bool:
    try:
        return connection.ping()
    except QueueError:
        return False


@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """Up while any Redis answers: the console is then still of use."""
    if any(map(_answers, all_connections().values())):
        return JsonResponse({"status": "up"})
    return JsonResponse({"status": "down"}, status=503)
