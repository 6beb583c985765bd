"""What a pool of connections is told to do: send packed commands, or reconnect."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import hiredis

from queuecore.errors import InvalidInput
from queuecore.transport.address import Node
from queuecore.transport.steps import Command

T = TypeVar("T")
_pack_one: Callable[[Any], bytes] = hiredis.pack_command


@dataclass(slots=True)
class Send:
    """Write these bytes to a node and read so many replies. Error replies come back as values."""

    node: Node
    payload: bytes
    replies: int
    blocks: float = 0
    # It waits for something to happen, so it must not keep quick commands from their turn.
    is_watch: bool = False


@dataclass(slots=True)
class Reconnect:
    """Close the idle links, which have probably failed too, and wait."""

    seconds: float


Wire: TypeAlias = Generator[Send | Reconnect, Any, T]


def ask(node: Node, *command: Any) -> Wire[Any]:
    (reply,) = yield Send(node, _pack_one(command), 1)
    return reply


def pack(commands: list[Command] | tuple[Command, ...]) -> bytes:
    try:
        if len(commands) == 1:
            return _pack_one(commands[0])
        return b"".join(map(_pack_one, commands))
    except UnicodeEncodeError:
        raise InvalidInput("The text holds half of a surrogate pair: not valid Unicode.") from None
