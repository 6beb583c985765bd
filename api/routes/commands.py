"""Commands: BullMQ's methods as messages."""

from dataclasses import dataclass, replace
from typing import Any

from queuecore.commands import COMMANDS
from queuedeck.api.paging import QUEUE
from queuedeck.api.routes.adding import refuse_idempotency_key
from queuedeck.api.routing import Ask, Section
from queuedeck.auth.access import Caller, Permission
from queuedeck.services.actions import perform
from queuedeck.services.arguments import Choice, object_schema
from queuedeck.services.catalogue import REASON

section = Section("Commands")
CMD = Choice("cmd", "Its arguments go beside it.", required=True, choices=tuple(COMMANDS))
ON_QUEUE = replace(QUEUE, help="The queue that it acts on.", required=True)


@dataclass(frozen=True)
class CommandResult:
    payload: Any


@section.route(
    "POST",
    "/commands",
    permission=Permission.VIEW,
    further="the one for the command's kind of change",
    answers={200: CommandResult},
    body=object_schema([CMD, ON_QUEUE, REASON]) | {"additionalProperties": True},
    example={"cmd": "getJobCounts", "queue": "emails"},
)
def run_command(ask: Ask) -> CommandResult:
    """Run one command, named by `cmd`. Its payload has BullMQ's shapes."""
    queue, reason = ask.take(ON_QUEUE), ask.take(REASON)
    if ask.body.get("cmd") in ("add", "addBulk"):
        refuse_idempotency_key(ask)
    caller = Caller(ask.caller.user, "command", ask.caller.token)
    arguments = {"message": ask.body, "reason": reason}
    return CommandResult(perform(caller, "run_command", queue, arguments=arguments).value)
