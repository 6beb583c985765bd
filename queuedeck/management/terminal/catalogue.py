"""Every command by its name."""

from functools import cache

from queuedeck.api.local import routes
from queuedeck.management.terminal.acting import ActionCommand
from queuedeck.management.terminal.command import Subcommand
from queuedeck.management.terminal.reading import OperationCommand, ReadCommand
from queuedeck.services.actions import all_actions

# The others go by their own name, without `list_`, `get_`, `bulk_` or `_queue`.
SHORT_NAMES = {
    "list_queues": "status",
    "get_queue": "queue",
    "get_worker": "get-worker",  # `queuedeck worker` runs one.
    "count_jobs": "count",
    "export_jobs": "export",
    "import_jobs": "import",
    "add_job": "add",
}
READERS = {"get_operation": OperationCommand}
# `jobs` and `schedulers` do the same with --queue.
REDUNDANT = ("list_queue_jobs", "list_queue_schedulers")


@cache
def all_commands() -> dict[str, Subcommand]:
    found = list(routes())
    route_of = {
        name: route
        for route in found
        if route.method != "get"
        for name in route.operation.actions or [route.operation.name]
    }
    reads = [r for r in found if r.method == "get" and r.operation.name not in REDUNDANT]
    actions = [ActionCommand(action, route_of.get(name)) for name, action in all_actions().items()]
    commands: dict[str, Subcommand] = {}
    readers = [READERS.get(route.operation.name, ReadCommand)(route) for route in reads]
    for command in (*readers, *actions):
        short = _short_name(command.name)
        commands[command.name.replace("_", "-") if short in commands else short] = command
    return commands


def find_command(typed: str) -> Subcommand | None:
    """By its short name, or by the name that REST and the audit log have for it."""
    commands, full = all_commands(), typed.replace("-", "_")
    named = (command for command in commands.values() if command.name == full)
    return commands.get("status" if typed == "queues" else typed) or next(named, None)


def _short_name(name: str) -> str:
    bare = name.removeprefix("list_").removeprefix("get_").removeprefix("bulk_")
    return SHORT_NAMES.get(name) or bare.removesuffix("_queue").replace("_", "-")
