"""Runs the project's WSGI application on granian."""

import ipaddress
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.core.management.base import CommandError
from django.urls import NoReverseMatch, reverse
from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from queuedeck.conf import MIB, get_config
from queuedeck.site.config import standalone_site
from queuedeck.site.gateway import Gateway
from queuedeck.site.processes import exit_on_signals, stop_with_parent

MAX_REQUESTS = 8192  # Under way at once. One that waits for its client costs next to nothing.


class Server:
    def __init__(self, host: str, port: int, processes: int) -> None:
        """Checks the address at once, so that nothing else is started in vain."""
        try:
            family, _, _, _, address = socket.getaddrinfo(
                host, port, socket.AF_INET if host == "localhost" else 0, socket.SOCK_STREAM
            )[0]
            # granian sets SO_REUSEPORT, and would quietly share the port with another granian.
            with socket.create_server(address[:2], family=family) as probe:
                self.address, self.port = probe.getsockname()[:2]
        except OSError as error:
            raise CommandError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. "
                "Choose another --host or --port."
            ) from None
        self.processes = processes
        bound = ipaddress.ip_address(self.address)
        self.is_local = bound.is_loopback
        self._reach = self.address
        if bound.is_unspecified:
            self._reach = "::1" if bound.version == 6 else "127.0.0.1"

    @property
    def url(self) -> str:
        host = f"[{self._reach}]" if ":" in self._reach else self._reach
        return f"http://{host}:{self.port}/"

    def run(self, on_ready: Callable[[], None]) -> None:
        """Serve until SIGINT or SIGTERM."""
        server = Granian(
            f"{__name__}:load_application",
            factory=True,
            interface=Interfaces.ASGINL,
            address=self.address,
            port=self.port,
            workers=self.processes,
            backpressure=MAX_REQUESTS,
            backpressure_timeout=10_000,
            websockets=False,
            respawn_failed_workers=True,
            workers_kill_timeout=5,
            log_level=LogLevels.error,
        )
        hangup = getattr(signal, "SIGHUP", None)  # Windows has none.
        hangup_ignored = hangup and signal.getsignal(hangup) == signal.SIG_IGN
        first_signal = threading.Lock()

        def stop(*_: object) -> None:
            # Granian's handler takes a lock, and deadlocks if a second signal interrupts it.
            if first_signal.acquire(blocking=False):
                server.signal_handler_interrupt()  # type: ignore[no-untyped-call]

        @server.on_startup
        def started() -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)
            # To granian a hangup means "reload", which would outlast a closed terminal.
            if hangup:
                signal.signal(hangup, signal.SIG_IGN if hangup_ignored else stop)
            threading.Thread(target=self._announce, args=[on_ready], daemon=True).start()

        try:
            server.serve()
        finally:
            exit_on_signals()

    def _announce(self, on_ready: Callable[[], None]) -> None:
        while True:
            try:
                socket.create_connection((self._reach, self.port), timeout=1).close()
            except OSError:
                time.sleep(0.03)
            else:
                return on_ready()


def load_application() -> Any:
    """Runs in each web process."""
    from django.core.servers.basehttp import get_internal_wsgi_application

    stop_with_parent()
    application = get_internal_wsgi_application()
    max_bytes = get_config().max_request_bytes + MIB
    site = standalone_site()
    health_paths = []
    with suppress(NoReverseMatch):
        health_paths.append(reverse("queuedeck:healthz"))
    if site and site.public_url:
        health_paths.append(f"{site.public_url.path}/healthz")
    # A host project's own views may change something before they read their body.
    return Gateway(application, max_bytes, ask_first=site is not None, health_paths=health_paths)
