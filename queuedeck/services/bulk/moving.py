"""What it takes to move jobs into a queue, beside the right to move them out of their own."""

from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.connections import get_queue
from queuedeck.errors import InvalidArgument


def require_destination(caller: Caller, source: str | None, destination: str) -> None:
    caller.require(Permission.ADD, destination)
    get_queue(destination)  # Refuses a name that no queue can have.
    if source == destination:
        raise InvalidArgument("to", "to must be another queue than the one that the jobs are in.")
    if get_config().mask:  # The destination's rules may hide less than the source's.
        caller.require(Permission.REVEAL, source)
