"""Loading and calling the Lua scripts."""

import os
import re
import secrets
from hashlib import sha1
from typing import Any

from queuecore.model.keys import QueueRef
from queuecore.transport.lua_source import Source
from queuecore.transport.steps import Command, Request, Steps

# Larger values would block Redis while they are copied into Lua, so they travel beside it.
LUA_BYTES = 1 << 20
# Text of this length fits in any script, so it need not be measured.
LUA_CHARACTERS = LUA_BYTES // 4
SOURCES: dict[str, str] = {}
_LINE = re.compile(r"@?user_script:(\d+)")
_by_sha: dict[str, Source] = {}


def with_places(sha: str, message: str) -> str:
    """Redis's message about a script, with our files and lines in place of its line numbers."""
    source = _by_sha.get(sha)
    return _LINE.sub(lambda found: source.place(int(found[1])), message) if source else message


class Script:
    """A file of `lua/`, by its name. Must be safe to run twice."""

    def __init__(self, name: str) -> None:
        source = Source(name)
        self.sha = sha1(source.text.encode(), usedforsecurity=False).hexdigest()
        SOURCES[self.sha], _by_sha[self.sha] = source.text, source
        # EVALSHA counts as a write to its keys, which a read-only Redis user is denied.
        self._call = "EVALSHA" if source.writes else "EVALSHA_RO"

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
