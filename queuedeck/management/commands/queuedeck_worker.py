import os
import sys
from contextlib import ExitStack
from importlib import import_module
from types import ModuleType
from typing import Any

from django.core.checks import Tags
from django.core.management.base import CommandError, CommandParser

from queuecore.worker import Worker, supervise
from queuedeck.conf import MIB, get_config
from queuedeck.enqueue import outbox
from queuedeck.logs import log_to_console
from queuedeck.management.arguments import seconds, whole_number
from queuedeck.management.base import SiteCommand
from queuedeck.site.private_redis import require_private_redis
from queuedeck.tasks.registry import discover
from queuedeck.worker.building import add_duties, add_middleware, build_worker, choose
from queuedeck.worker.database import close_connections, manage_connections
from queuedeck.worker.declarations import find_handlers
from queuedeck.worker.reloading import is_under_reloader, run_reloader
from queuedeck.worker.schedules import ScheduleSync

# Flags that are arguments of Worker.
TUNING = ("concurrency", "lease", "grace", "max_jobs", "max_memory")


class Command(SiteCommand):
    help = "Run the handlers and tasks of installed apps, and of the modules named."
    flags = ("--redis", "--prefix", "--data-dir", "--config")

    def add_arguments(self, parser: CommandParser) -> None:
        add, count = parser.add_argument, whole_number(1)
        add("modules", nargs="*", metavar="MODULE", help="Such as shop.jobs, or shop/jobs.py.")
        add("--queue", action="append", default=[], help="Serve only this queue. Repeatable.")
        add("--concurrency", type=count, metavar="N", help="Jobs at a time in each process.")
        add("--processes", type=count, metavar="N", help="Worker processes. By default 1.")
        add("--max-jobs", type=count, metavar="N", help="Replace a process after so many jobs.")
        add("--max-memory", type=count, metavar="MIB", help="Replace a process at this size.")
        add(
            "--lease",
            type=seconds,
            metavar="DURATION",
            help="Until a dead worker's job runs again.",
        )
        add("--grace", type=seconds, metavar="DURATION", help="For running jobs to end on SIGTERM.")
        add("--health-port", type=whole_number(1, 65535), metavar="N", help="For /live and /ready.")
        add("--health-host", default="", metavar="HOST", help="Its address. By default, every one.")
        add("--burst", action="store_true", help="Exit once nothing is ready or running.")
        add("--reload", action="store_true", help="Restart when the code changes. For development.")
        add("--log-format", choices=["plain", "json"], help="By default, as LOGGING says.")

    def handle(self, *args: Any, modules: list[str], queue: list[str], **options: Any) -> None:
        if options["reload"] and options["burst"]:
            raise CommandError("--reload keeps a worker running, so it does not go with --burst.")
        if options["reload"] and not is_under_reloader():
            sys.exit(run_reloader(lambda: [discover(), *map(_load, modules)], self.stderr.write))
        log_to_console(options["log_format"], standalone=bool(self.site))
        if self.site:
            # For a module that makes a Worker or a Queue of its own.
            os.environ["QUEUEDECK_REDIS_URL"] = get_config().redis_url
            os.environ["QUEUEDECK_PREFIX"] = get_config().prefix
        else:
            self.check(tags=[Tags.urls])  # Loads the views, and any tasks declared beside them.
        tuning = {name: options[name] for name in TUNING if options[name] is not None}
        if "max_memory" in tuning:
            tuning["max_memory"] *= MIB
        own = _own_worker([_load(name) for name in modules], tuning)
        handlers = [] if own else choose(find_handlers(queue, tuning.get("concurrency")), queue)
        private = self.site and self.site.private_redis
        sync = ScheduleSync({handler.queue for handler in handlers}, modules)
        if not own:
            if self.site and private:
                require_private_redis(self.site.data)
            self.check_servers()
        else:
            add_middleware(own)
            own.only(queue or own.queues)
        sync()

        def build() -> Worker:
            worker = own or build_worker(handlers, **tuning)
            manage_connections(worker)
            sync.continue_in(worker)
            if has_duties:
                add_duties(worker)
            return worker

        with ExitStack() as stack:
            stack.callback(sync.leave)
            # A private Redis runs only under `serve`, which has the duties in hand.
            has_duties = not private and stack.enter_context(self.tie_to_redis(may_switch=False))
            if not (has_duties or private):
                self.stderr.write("No duties here: the data directory is about another Redis.")
            elif has_duties and options["burst"]:
                outbox.sweep_all()
            close_connections()
            probes = {name: options[name] for name in ("health_port", "health_host")}
            if code := supervise(build, options["processes"] or 1, options["burst"], **probes):
                sys.exit(code)


def _load(name: str) -> ModuleType:
    if name.endswith(".py"):
        if os.path.isabs(name) or name.startswith(".."):
            directory, name = os.path.split(os.path.abspath(name))
            sys.path.append(directory)
        name = os.path.normpath(name).removesuffix(".py").replace(os.sep, ".")
    if not all(name.split(".")):
        raise CommandError(f"{name!r} is not the name of a module.")
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise CommandError(f"There is no module {name!r} in {os.getcwd()}.") from None
        raise


def _own_worker(modules: list[ModuleType], tuning: dict[str, Any]) -> Worker | None:
    """A module may set up a `queuecore.Worker` by itself. That one is then run as it is."""
    values = (value for module in modules for value in vars(module).values())
    workers = {value for value in values if issubclass(type(value), Worker)}
    if len(workers) > 1:
        raise CommandError("These modules make several Workers. Run each with its own command.")
    if workers and tuning:
        name = next(iter(tuning))
        raise CommandError(f"The module makes its own Worker, so give `{name}` to that.")
    return workers.pop() if workers else None
