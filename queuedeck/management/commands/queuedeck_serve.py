import os
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandError, CommandParser
from django.db import connections

from queuecore import ops
from queuedeck.conf import get_config
from queuedeck.connections import all_connections
from queuedeck.duties.runner import DutyRunner
from queuedeck.management.arguments import whole_number
from queuedeck.management.base import SiteCommand
from queuedeck.site.accounts import owner
from queuedeck.site.assets import collect_static
from queuedeck.site.config import Site
from queuedeck.site.datadir import DataDir
from queuedeck.site.flags import FLAGS
from queuedeck.site.links import login_link
from queuedeck.site.private_redis import private_redis
from queuedeck.site.processes import exit_on_signals
from queuedeck.site.server import Server


class Command(SiteCommand):
    help = "Serve the site on a production server, and run the background duties."
    flags = tuple(FLAGS)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--host",
            default=os.getenv("QUEUEDECK_HOST") or "127.0.0.1",
            help="The address to listen on: 127.0.0.1. [QUEUEDECK_HOST]",
        )
        parser.add_argument(
            "--port",
            type=whole_number(0, 65535),
            default=os.getenv("QUEUEDECK_PORT") or "8000",
            help="The port: 8000. With 0, any free one. [QUEUEDECK_PORT]",
        )
        parser.add_argument(
            "--processes", type=whole_number(1), default=1, help="The number of web processes: 1."
        )

    def handle(self, *args: Any, host: str, port: int, processes: int, **options: Any) -> None:
        exit_on_signals()
        server = Server(host, port, processes)
        with ExitStack() as stack:
            if self.site:
                self.start_services(self.site, stack)
                banner = self._prepare_site(self.site, server)
            else:
                self.check_servers()
                self.check_migrations()
                banner = [f"Serving this project at {server.url}"]
            connections.close_all()
            stack.enter_context(DutyRunner())
            server.run(on_ready=lambda: self._print(banner))

    def start_services(self, site: Site, stack: ExitStack) -> None:
        data = site.data
        if not stack.enter_context(self.tie_to_redis(may_switch=True)):
            raise CommandError(
                f"Another Queuedeck is using {data.path} for a different Redis ({data.source()}). "
                "Stop it, or choose another --data-dir."
            )
        if site.private_redis:
            stack.enter_context(private_redis(data))
        self.check_servers()

    def describe(self, data: DataDir) -> list[str]:
        redises = [
            f"{ops.client(one).address}, prefix {one.prefix}" for one in all_connections().values()
        ]
        return [*(f"  Redis  {one}" for one in redises), f"  Data   {data.path}"]

    def wants_link(self, user: Any) -> bool:
        return user.last_login is None

    def _prepare_site(self, site: Site, server: Server) -> list[str]:
        data = site.data
        collect_static(data)
        call_command("clearsessions", skip_checks=True)
        url = str(site.public_url or server.url)
        data.address.write_text(url)
        hosts = [*settings.ALLOWED_HOSTS, server.address] if server.is_local else ["*"]
        os.environ.setdefault("QUEUEDECK_ALLOWED_HOSTS", ",".join(hosts))
        mode = ", read-only," if get_config().read_only else ""
        lines = [f"Queuedeck is running{mode} on port {server.port}.", *self.describe(data)]
        if not server.is_local and not url.startswith("https:"):
            lines.append("Passwords and tokens cross the network unencrypted. Add a TLS proxy.")
        if self.wants_link(user := owner()):
            return [*lines, "", "Open this link to sign in. It works once.", login_link(url, user)]
        return [*lines, "", "Without a password, sign in with `queuedeck login-link`.", url]

    def _print(self, lines: list[str]) -> None:
        self.stdout.write("\n".join(lines))
        self.stdout.flush()
