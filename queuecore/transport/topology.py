"""Which server holds a key: the only one, Sentinel's primary, or a node of a cluster."""

from bisect import bisect_right
from itertools import chain
from math import inf
from time import monotonic
from typing import Any, TypeAlias

import redis
from redis.crc import key_slot

from queuecore.errors import UnsupportedServer
from queuecore.transport.address import Address, Node, node_name
from queuecore.transport.steps import pairs
from queuecore.transport.wire import Wire, ask

OLDEST_VERSION = (7, 0)
RECHECK_SECONDS = 0.5
# The first slot of each range, and its node.
Ranges: TypeAlias = tuple[list[int], list[Node]]


class Topology:
    def __init__(self, address: Address) -> None:
        self.address = address
        # Replaced whole, since threads share it.
        self.ranges: Ranges | None = None
        self.recheck_at = inf
        self._seeds = list(address.nodes)

    def forget(self) -> None:
        self.ranges = None

    def learn(self) -> Wire[Ranges]:
        if known := self.ranges:
            return (yield from self._recheck(known))
        failure: Exception = redis.ConnectionError("no server answered")
        for seed in list(self._seeds):
            try:
                self.ranges = ranges = yield from self._learn_from(seed)
            except redis.RedisError as error:
                failure = error
                self._ask_last(seed)
            else:
                return ranges
        raise failure

    def _ask_last(self, seed: Node) -> None:
        """A seed that hangs would otherwise delay every later attempt."""
        self._seeds = [*(other for other in self._seeds if other != seed), seed]

    def _recheck(self, known: Ranges) -> Wire[Ranges]:
        """After a planned failover the old primary takes writes for ten seconds, and loses them.

        No error tells of that, so Sentinel is asked again and again.
        """
        self.recheck_at = monotonic() + RECHECK_SECONDS
        seed = self._seeds[0]
        try:
            primary = yield from self._ask_sentinel(seed)
        except redis.RedisError:
            # The primary serves on without Sentinel.
            self._ask_last(seed)
            self.recheck_at = monotonic() + 10 * RECHECK_SECONDS
            return known
        if [primary] == known[1]:
            return known
        self.forget()
        return (yield from self.learn())

    def _ask_sentinel(self, seed: Node) -> Wire[Node]:
        service = self.address.service
        found = yield from ask(seed, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        if isinstance(found, Exception):
            raise redis.ConnectionError(f"{node_name(seed)} does not answer as a Sentinel: {found}")
        if not found:
            raise redis.ConnectionError(f"Sentinel knows no service {service!r}")
        return found[0], int(found[1])

    def _learn_from(self, seed: Node) -> Wire[Ranges]:
        if self.address.kind == "single":
            yield from self._greet(seed)
            return [0], [seed]
        if self.address.kind == "sentinel":
            primary = yield from self._ask_sentinel(seed)
            if (yield from self._greet(primary))["role"] != "master":
                raise redis.ConnectionError("a failover is under way")
            self.recheck_at = monotonic() + RECHECK_SECONDS
            return [0], [primary]
        yield from self._greet(seed)
        slots = yield from ask(seed, "CLUSTER", "SLOTS")
        if not slots or isinstance(slots, Exception):
            cause = slots or "none is assigned"
            raise redis.ConnectionError(f"{node_name(seed)} lists no cluster slots: {cause}")
        slots.sort(key=lambda entry: entry[0])
        # Replicas are seeds too: one of them may be all that is left after some failovers.
        holders = [[(host or seed[0], port) for host, port, *_ in entry[2:]] for entry in slots]
        self._seeds = list(dict.fromkeys(chain(self._seeds, *holders)))
        return [entry[0] for entry in slots], [primary for primary, *_ in holders]

    def _greet(self, node: Node) -> Wire[dict[str, Any]]:
        """HELLO is the one source of the version that no ACL can deny."""
        reply = yield from ask(node, "HELLO", "2")
        server = f"The server at {node_name(node)}"
        need = "Queuedeck needs Redis 7.0 or later, or Valkey"
        if isinstance(reply, redis.ResponseError):
            if "unknown command" not in str(reply):
                raise redis.ConnectionError(str(reply))
            raise UnsupportedServer(f"{server} is older than Redis 6. {need}.")
        hello = pairs(reply)
        if tuple(int(part) for part in hello["version"].split(".")[:2]) < OLDEST_VERSION:
            name = f"{hello['server'].capitalize()} {hello['version']}"
            raise UnsupportedServer(f"{server} is {name}. {need}.")
        mode = hello["mode"]
        if mode != ("cluster" if self.address.kind == "cluster" else "standalone"):
            scheme = self.address.scheme + ("" if mode == "standalone" else f"+{mode}")
            raise UnsupportedServer(
                f"{server} runs in {mode} mode. Start the URL with {scheme}://."
            )
        return hello

    def node_for(self, key: str, ranges: Ranges) -> Node:
        starts, nodes = ranges
        if len(nodes) == 1:
            return nodes[0]
        return nodes[bisect_right(starts, slot_of(key)) - 1]


def slot_of(key: str) -> int:
    """The key's slot on a cluster."""
    return key_slot(key.encode())
