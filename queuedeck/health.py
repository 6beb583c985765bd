"""`/healthz` for load balancers. It is open to all, so it says only up or down."""

import threading
import time
from concurrent.futures import Future, as_completed
from contextlib import suppress
from weakref import WeakKeyDictionary

from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from queuecore import Connection, ops
from queuecore.errors import QueueError
from queuecore.ops.inspect import server
from queuedeck.connections import all_connections

MAX_WAIT_SECONDS = 1.2


class Ping(Future[bool]):
    """In a thread, since a Redis that hangs holds its caller for the whole timeout."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.deadline = time.monotonic() + MAX_WAIT_SECONDS
        threading.Thread(target=self._run, args=[connection], name="ping", daemon=True).start()

    def _run(self, connection: Connection) -> None:
        answered = False
        try:
            with suppress(QueueError):
                answered = ops.run(connection, server.ping)
        finally:
            self.set_result(answered)


_lock = threading.Lock()
_pings: WeakKeyDictionary[Connection, Ping] = WeakKeyDictionary()


def _ping(connection: Connection) -> Ping:
    """Callers share one that is under way, and its deadline, so that their waits never add up."""
    with _lock:
        if connection not in _pings or _pings[connection].done():
            _pings[connection] = Ping(connection)
        return _pings[connection]


@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """Up while any Redis answers: the console is then still of use."""
    pings = [_ping(connection) for connection in all_connections().values()]
    seconds = max(ping.deadline for ping in pings) - time.monotonic()
    with suppress(TimeoutError):
        if any(ping.result() for ping in as_completed(pings, max(seconds, 0))):
            return JsonResponse({"status": "up"})
    return JsonResponse({"status": "down"}, status=503)
