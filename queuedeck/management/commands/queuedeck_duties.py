import time
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from queuedeck.duties.runner import DutyRunner
from queuedeck.site.config import standalone_site
from queuedeck.site.processes import exit_on_signals


class Command(BaseCommand):
    help = "Run the background duties, for a project that runs neither a worker nor serve."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--once", action="store_true", help="Run each duty once, and exit.")

    def handle(self, *args: Any, once: bool, **options: Any) -> None:
        if standalone_site():
            raise CommandError("On the standalone site, `serve` runs the duties.")
        if once:
            if failed := [name for name, error in DutyRunner().run_once().items() if error]:
                raise CommandError(f"These duties failed: {', '.join(sorted(failed))}.")
            return
        exit_on_signals()
        with DutyRunner() as runner:
            self.stdout.write(f"Standing by for: {', '.join(runner.duties)}.")
            while True:
                time.sleep(3600)
