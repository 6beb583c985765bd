"""Which server holds a key: the only one, Sentinel's primary, or a node of a cluster."""

from bisect import bisect_right
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import hiredis
import redis
from redis.crc import key_slot

from queuecore.address import Address, Node, node_name
from queuecore.errors import InvalidInput, UnsupportedServer
from queuecore.steps import Command, pairs

T = TypeVar("T")
OLDEST_VERSION = (7, 0)


@dataclass(slots=True)
class Send:
    """Write these bytes to a node and read so many replies. Error replies come back as values."""

    node: Node
    payload: bytes
    replies: int
    blocks: float = 0


@dataclass(slots=True)
class Reconnect:
    """Close the idle links, which have probably failed too, and wait."""

    seconds: float


Wire: TypeAlias = Generator[Send | Reconnect, Any, T]


def ask(node: Node, *command: Any) -> Wire[Any]:
    (reply,) = yield Send(node, hiredis.pack_command(command), 1)
    return reply


class Topology:
    def __init__(self, address: Address) -> None:
        self.address = address
        # The first slot of each range, and its node. Replaced whole, since threads share it.
        self.ranges: tuple[list[int], list[Node]] | None = None
        self._seeds = list(address.nodes)

    def forget(self) -> None:
        self.ranges = None

    def learn(self) -> Wire[tuple[list[int], list[Node]]]:
        failure: Exception = redis.ConnectionError("no server answered")
        for seed in list(self._seeds):
            try:
                self.ranges = ranges = yield from self._learn_from(seed)
            except redis.RedisError as error:
                failure = error
                # A seed that hangs would otherwise delay every later attempt.
                self._seeds = [*(other for other in self._seeds if other != seed), seed]
            else:
                return ranges
        raise failure

    def _learn_from(self, seed: Node) -> Wire[tuple[list[int], list[Node]]]:
        if self.address.kind == "single":
            yield from self._greet(seed)
            return [0], [seed]
        if self.address.kind == "sentinel":
            service = self.address.service
            found = yield from ask(seed, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
            if not isinstance(found, list):
                raise redis.ConnectionError(f"Sentinel knows no service {service!r}")
            primary = (found[0], int(found[1]))
            if (yield from self._greet(primary))["role"] != "master":
                raise redis.ConnectionError("a failover is under way")
            return [0], [primary]
        yield from self._greet(seed)
        slots = yield from ask(seed, "CLUSTER", "SLOTS")
        if not slots or not isinstance(slots, list):
            raise redis.ConnectionError(f"{node_name(seed)} knows no cluster slots")
        slots.sort(key=lambda entry: entry[0])
        nodes = [(entry[2][0] or seed[0], entry[2][1]) for entry in slots]
        self._seeds = list(dict.fromkeys([*self._seeds, *nodes]))
        return [entry[0] for entry in slots], nodes

    def _greet(self, node: Node) -> Wire[dict[str, Any]]:
        """HELLO is the one source of the version that no ACL can deny."""
        reply = yield from ask(node, "HELLO", "2")
        need = "Queuedeck needs Redis 7.0 or later, or Valkey"
        if isinstance(reply, redis.ResponseError):
            if "unknown command" not in str(reply):
                raise redis.ConnectionError(str(reply))
            raise UnsupportedServer(
                f"The server at {node_name(node)} is older than Redis 6. {need}."
            )
        hello = pairs(reply)
        if tuple(int(part) for part in hello["version"].split(".")[:2]) < OLDEST_VERSION:
            server = f"{hello['server'].capitalize()} {hello['version']}"
            raise UnsupportedServer(f"The server at {node_name(node)} is {server}. {need}.")
        if hello["mode"] != "standalone" and self.address.kind == "single":
            raise UnsupportedServer(
                f"The server at {node_name(node)} runs in {hello['mode']} mode. "
                f"Start the URL with {self.address.scheme}+{hello['mode']}://."
            )
        return hello

    def node_for(self, key: str, ranges: tuple[list[int], list[Node]]) -> Node:
        starts, nodes = ranges
        if len(nodes) == 1:
            return nodes[0]
        return nodes[bisect_right(starts, key_slot(key.encode())) - 1]


def pack(commands: list[Command] | tuple[Command, ...]) -> bytes:
    try:
        if len(commands) == 1:
            return hiredis.pack_command(commands[0])
        return b"".join(map(hiredis.pack_command, commands))
    except UnicodeEncodeError:
        raise InvalidInput("The text holds half of a surrogate pair: not valid Unicode.") from None
