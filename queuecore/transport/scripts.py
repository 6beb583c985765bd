"""Loading and calling the Lua scripts."""

import os
import re
import secrets
from hashlib import sha1
from pathlib import Path
from typing import Any

from queuecore.model.keys import QueueRef
from queuecore.model.names import RESERVED_IDS
from queuecore.model.version import VERSION
from queuecore.transport.steps import Command, Request, Steps

LUA = Path(__file__).parents[1] / "lua"
# Larger values would block Redis while they are copied into Lua, so they travel beside it.
LUA_BYTES = 1 << 20
# Text of this length fits in any script, so it need not be measured.
LUA_CHARACTERS = LUA_BYTES // 4
SOURCES: dict[str, str] = {}

_INCLUDE = re.compile(r"^--#include (\w+)\n", re.MULTILINE)
_REFUSE_CLASSIC = """--#include classic
do
  local refusal = classic_refusal(KEYS[1])
  if refusal then return refusal end
end
"""
_RESERVED_TABLE = "{" + ", ".join(f"['{name}'] = true" for name in sorted(RESERVED_IDS)) + "}"


def _expand(source: str, included: set[str]) -> str:
    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return _expand((LUA / "include" / f"{match[1]}.lua").read_text("utf-8"), included)

    return _INCLUDE.sub(include, source)


class Script:
    """A Lua file: a path, or the name of one in `lua/`. Must be safe to run twice."""

    def __init__(self, path: Path | str) -> None:
        file = path if isinstance(path, Path) else LUA / f"{path}.lua"
        header, _, body = file.read_text("utf-8").partition("\n")
        writes = "no-writes" not in header
        if writes and "--#include classic\n" not in body:
            body = _REFUSE_CLASSIC + body
        source = _expand(f"{header}\n{body}", set())
        source = source.replace("@VERSION@", f"queuedeck:{VERSION}")
        source = source.replace("@RESERVED_IDS@", _RESERVED_TABLE)
        self.sha = sha1(source.encode(), usedforsecurity=False).hexdigest()
        SOURCES[self.sha] = source
        # EVALSHA counts as a write to its keys, which a read-only Redis user is denied.
        self._call = "EVALSHA" if writes else "EVALSHA_RO"

    def command(self, queue: QueueRef, *arguments: Any) -> Command:
        # The first key never exists. While a cluster moves the slot, a call with a missing key
        # is turned away whole, so a script never runs with part of the queue on another node.
        return (self._call, self.sha, "2", queue.base, queue.meta, *arguments)

    def __call__(self, queue: QueueRef, *arguments: Any) -> Steps[Any]:
        return (yield Request((self.command(queue, *arguments),), queue.base))[0]


# Raises UnsupportedQueue for a queue of classic Bull, as every script that writes does by itself.
require_supported = Script("classic")


class Ticket:
    """Names one call, so that Redis can answer a resent one from its receipt.

    A sender has one call in flight at a time, so Redis keeps only its latest receipt.
    """

    __slots__ = ("number", "sender")

    def __init__(self) -> None:
        self.sender = secrets.token_urlsafe(12)
        self.number = 0

    @staticmethod
    def take() -> "Ticket":
        try:
            ticket = _free_tickets.pop()
        except IndexError:
            ticket = Ticket()
        ticket.number += 1
        return ticket

    def give_back(self) -> None:
        _free_tickets.append(self)


_free_tickets: list[Ticket] = []
if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_free_tickets.clear)


class Change(Script):
    """A script that keeps a receipt. Its first two arguments are filled in here."""

    def __call__(
        self, queue: QueueRef, *arguments: Any, first: Command | None = None, durable: bool = False
    ) -> Steps[Any]:
        """`first` is a command that runs just before the script, in one transaction with it."""
        if first:
            yield from require_supported(queue)
        ticket = Ticket.take()
        call = self.command(queue, ticket.sender, ticket.number, *arguments)
        commands = (first, call) if first else (call,)
        replies = yield Request(commands, queue.base, atomic=bool(first), durable=durable)
        ticket.give_back()
        return replies[-1]
