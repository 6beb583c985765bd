"""`/live` and `/ready` over HTTP. The supervisor answers, so a busy child never delays a probe.

It has no threads, since it forks. So this is a small server that never blocks, on its own loop.
"""

import mmap
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from time import monotonic

from queuecore.errors import InvalidInput
from queuecore.model.integers import whole

# Since a child last said that it can work. Its event loop has 3 seconds before that.
UNABLE_AFTER = 7.0
_MAX_CLIENTS, _MAX_REQUEST_BYTES, _CLIENT_SECONDS = 64, 16_384, 5.0

Check = Callable[[], str | None]  # What is wrong, if anything.


class ProbeState:
    """What a child says of itself, in memory that its supervisor shares."""

    def __init__(self) -> None:
        self._times = memoryview(mmap.mmap(-1, 16)).cast("d")

    def note(self, can_work: bool, ready_until: float) -> None:
        """Times are on the monotonic clock."""
        if can_work:
            self._times[0] = monotonic()
        self._times[1] = ready_until if can_work else 0

    @property
    def has_started(self) -> bool:
        return self._times[0] > 0

    @property
    def is_blocked(self) -> bool:
        return self.has_started and monotonic() - self._times[0] > UNABLE_AFTER

    @property
    def is_ready(self) -> bool:
        return monotonic() < self._times[1]


class ProbeServer:
    def __init__(self, host: str, port: int) -> None:
        """An empty host stands for every address."""
        whole(port, "health_port", 1, 65535)
        is_dual = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server(
                (host, port), family=family, dualstack_ipv6=is_dual
            )
        except OSError as error:
            raise InvalidInput(f"The health port {port} cannot be used: {error.strerror}") from None
        self._listener.setblocking(False)
        self._clients: dict[socket.socket, tuple[float, bytearray]] = {}

    @property
    def sockets(self) -> list[socket.socket]:
        return [self._listener, *self._clients]

    def close(self) -> None:
        for one in self.sockets:
            one.close()

    def serve(self, checks: Mapping[str, Check]) -> None:
        """Answers the requests that have arrived."""
        with suppress(OSError):  # There is none left to accept.
            for _ in range(_MAX_CLIENTS):
                client = self._listener.accept()[0]
                client.setblocking(False)
                self._clients[client] = monotonic() + _CLIENT_SECONDS, bytearray()
        # The oldest make room, so clients that say nothing cannot keep a probe out.
        surplus = len(self._clients) - _MAX_CLIENTS
        for number, (client, (deadline, request)) in enumerate(list(self._clients.items())):
            if _is_done(client, request, checks) or number < surplus or monotonic() > deadline:
                del self._clients[client]
                client.close()


def _is_done(client: socket.socket, request: bytearray, checks: Mapping[str, Check]) -> bool:
    try:
        received = client.recv(_MAX_REQUEST_BYTES)
        request += received
        # To close with a part of the request unread would reset the connection.
        if b"\r\n\r\n" not in request:
            return not received or len(request) >= _MAX_REQUEST_BYTES
        client.send(_response(request, checks))
    except BlockingIOError:
        return False
    except OSError:
        pass
    return True


def _response(request: bytearray, checks: Mapping[str, Check]) -> bytes:
    method, _, rest = request.decode("latin-1").partition(" ")
    check = checks.get(rest.partition(" ")[0].partition("?")[0])
    if check is None:
        status, text = HTTPStatus.NOT_FOUND, f"The probes are {' and '.join(checks)}."
    elif problem := check():
        status, text = HTTPStatus.SERVICE_UNAVAILABLE, problem
    else:
        status, text = HTTPStatus.OK, "ok"
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\n"
        f"Content-Length: {len(text) + 1}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
    )
    return (head if method == "HEAD" else f"{head}{text}\n").encode()
