"""What the commands share. They run on the standalone site and in a host project."""

from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from queuecore import ops
from queuecore.errors import QueueError, UnsupportedServer
from queuecore.ops.inspect.server import ping
from queuedeck.conf import get_config
from queuedeck.connections import all_connections
from queuedeck.site.config import Site, standalone_site
from queuedeck.site.datadir import DataDir
from queuedeck.site.flags import FLAGS, add_flags


class SiteCommand(BaseCommand):
    flags: Sequence[str] = ("--data-dir",)
    standalone_only = False
    requires_system_checks: Any = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    @property
    def site(self) -> Site | None:
        return standalone_site()

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> Any:
        parser: ArgumentParser = super().create_parser(
            prog_name, subcommand, allow_abbrev=False, **options
        )
        add_flags(parser, self.flags)
        return parser

    def execute(self, *args: Any, **options: Any) -> Any:
        # On the standalone site these flags never get this far.
        for name in self.flags:
            if options.get(FLAGS[name].variable):
                raise CommandError(
                    f"{name} belongs to the `queuedeck` script. "
                    "In a project, use the QUEUEDECK setting."
                )
        if self.standalone_only and not self.site:
            raise CommandError("This is for the standalone site. Use the `queuedeck` script.")
        get_config()
        try:
            if self.site:
                self._migrate(self.site.data)
            return super().execute(*args, **options)
        except QueueError as error:
            raise CommandError(error) from None
        except OperationalError as error:
            raise CommandError(f"Cannot use the database: {error}") from None

    def _migrate(self, data: DataDir) -> None:
        with data.lock("migrate"):
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)

    def check_servers(self) -> None:
        """Refuse a Redis that cannot do the work. One that is down may come back."""
        for redis in all_connections().values():
            try:
                ops.run(redis, ping)
            except UnsupportedServer:
                raise
            except QueueError as error:
                self.stderr.write(f"{error} Starting all the same.")
        self.check(tags=["queuedeck"] if self.site else None)

    def tie_to_redis(self, may_switch: bool) -> AbstractContextManager[bool]:
        """Yields whether the database is about the Redis in the settings. See `DataDir`."""
        if not self.site:
            return nullcontext(True)
        redis = all_connections()[""]
        return self.site.data.describing(
            f"{ops.client(redis).address}, prefix {redis.prefix}", may_switch
        )
