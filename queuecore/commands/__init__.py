"""The queue driven by messages: `cmd` and its arguments in, `payload` out.

Names, units (ms) and results are BullMQ's. docs/reference/commands.md lists them all.
"""

from collections.abc import Mapping
from typing import Any

from queuecore.commands import administration, jobs, schedulers  # noqa: F401 (they fill COMMANDS)
from queuecore.commands.registry import COMMANDS, Command, find_command
from queuecore.commands.shapes import Done, to_payload
from queuecore.model.keys import QueueRef
from queuecore.transport.steps import Steps

__all__ = ["COMMANDS", "Command", "Done", "find_command", "run_command", "to_payload"]


def run_command(queue: QueueRef, message: Mapping[str, Any]) -> Steps[dict[str, Any]]:
    """Runs one command, and returns a copy of the message with the result as its `payload`."""
    result = yield from find_command(message).run(queue, message)
    return {**message, "payload": to_payload(queue, result)}
