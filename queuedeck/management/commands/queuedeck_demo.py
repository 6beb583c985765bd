import os
import shlex
import sys
from contextlib import ExitStack
from typing import Any

from queuedeck.auth.access import Caller
from queuedeck.connections import get_connection
from queuedeck.demo import rushes
from queuedeck.demo.seed import seed
from queuedeck.management.commands import queuedeck_serve
from queuedeck.services.actions import perform
from queuedeck.services.alerts.rules import all_rules
from queuedeck.site.config import Site
from queuedeck.site.datadir import DataDir
from queuedeck.site.private_redis import private_redis
from queuedeck.site.processes import Child


class Command(queuedeck_serve.Command):
    help = "Serve the site on lifelike traffic, with real workers, in a Redis of its own."
    flags = ("--data-dir", "--public-url")
    standalone_only = True

    def run_from_argv(self, argv: list[str]) -> None:
        if not self.site:
            # From a host project, whose Redis and database the demo must leave alone.
            os.execv(sys.executable, [sys.executable, "-m", "queuedeck", "demo", *argv[2:]])
        super().run_from_argv(argv)

    def start_services(self, site: Site, stack: ExitStack) -> None:
        stack.enter_context(private_redis(site.data, persistent=False))
        os.environ["QUEUEDECK_PERSISTENCE_WARNING"] = "false"  # For the web processes.
        redis = get_connection()
        seed(redis)
        if not all_rules().filter(name=rushes.RULE["name"]).exists():  # With a kept --data-dir.
            perform(Caller.system("cli"), "create_alert_rule", arguments=rushes.RULE)
        for part in ("web", "batch"):
            command = [sys.executable, "-P", "-m", "queuedeck.demo", part]
            command += [site.data.redis_url, redis.prefix]
            stack.enter_context(Child(f"The demo's {part} worker", command, grace=5))

    def describe(self, data: DataDir) -> list[str]:
        return [
            "This is a demo: its jobs are made up, and go when you press Ctrl-C.",
            "For a REST token:",
            f"  queuedeck token demo --role admin --data-dir {shlex.quote(str(data.path))}",
        ]

    def wants_link(self, user: Any) -> bool:
        return True
