"""Carries an operation's requests to the right server, and resends them while it is away."""

from collections.abc import Sequence
from time import monotonic
from typing import Any, TypeVar

import redis

from queuecore.address import Address, Node
from queuecore.errors import (
    NotReplicated,
    QueueError,
    RedisFull,
    RedisRefused,
    RedisUnavailable,
)
from queuecore.scripts import SOURCES
from queuecore.steps import Command, Request, Steps
from queuecore.topology import Reconnect, Send, Topology, Wire, pack

T = TypeVar("T")

# Replies from a server that has lost its role or its slot, or that is not ready yet.
_PASSING = {
    *("READONLY", "MASTERDOWN", "UNBLOCKED", "NOREPLICAS", "BUSY"),
    *("MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN"),
}


class NotSent(redis.ConnectionError):
    """No link could be opened, or the server turned the request away: it did not run."""


def _code(error: Exception) -> str:
    return getattr(error, "status_code", None) or ""


def _translate(error: Exception) -> QueueError:
    code, text = _code(error), str(error).partition(" script: ")[0]
    if code == "OOM":
        return RedisFull()
    if code == "MISCONF":
        return RedisUnavailable(f"Redis cannot write to its disk, and refuses changes. {text}")
    if code == "NOPERM" or "can't run this command" in text or "ACL failure" in text:
        return RedisRefused(f"The Redis user lacks a permission: {text}")
    if code == "WRONGTYPE":
        return RedisRefused("A key of this queue is of the wrong type: another program wrote it.")
    return RedisRefused(f"Redis refused the command: {text}")


class Courier:
    def __init__(self, address: Address, retry_for: float) -> None:
        self.address = address
        self.topology = Topology(address)
        self.retry_for = retry_for

    def carry(self, steps: Steps[T]) -> Wire[T]:
        try:
            request = next(steps)
            while True:
                try:
                    replies = yield from self._deliver(request)
                except QueueError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(replies)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    def _deliver(self, request: Request) -> Wire[list[Any]]:
        started, failures, may_have_run = monotonic(), 0, False
        while True:
            ranges = None
            try:
                ranges = self.topology.ranges or (yield from self.topology.learn())
                if type(request.route) is str and not request.everywhere and request.node is None:
                    node = self.topology.node_for(request.route, ranges)
                    return (yield from self._send(node, request.commands, request))
                return (yield from self._spread(request, ranges))
            except redis.AuthenticationError:
                raise RedisUnavailable(
                    f"Redis at {self.address} refused the user name or password."
                ) from None
            except RedisFull as error:
                error.may_have_run = may_have_run
                raise
            except redis.RedisError as error:
                may_have_run |= ranges is not None and not isinstance(error, NotSent)
                self.topology.forget()
                # An idle link may simply have been closed, so that is always worth one resend.
                is_free = failures == 0 and not isinstance(error, redis.TimeoutError)
                if not is_free and monotonic() - started >= self.retry_for:
                    raise self._unavailable(error, may_have_run) from None
                yield Reconnect(min(0.01 * (2 ** min(failures, 8) - 1), 0.25))
                failures += 1

    def _unavailable(self, cause: Exception, may_have_run: bool) -> RedisUnavailable:
        reason = str(cause).rstrip(".") or "no reply in time"
        error = RedisUnavailable(f"Redis at {self.address} is not available: {reason}.")
        error.may_have_run = may_have_run
        return error

    def _spread(self, request: Request, ranges: tuple[list[int], list[Node]]) -> Wire[list[Any]]:
        primaries = sorted(set(ranges[1]))
        if request.node is not None:
            node = primaries[request.node % len(primaries)]
            return (yield from self._send(node, request.commands, request))
        replies: list[Any] = []
        if request.everywhere:
            for node in primaries:
                replies.append((yield from self._send(node, request.commands, request)))
            return replies
        shares: dict[Node, list[int]] = {}
        for index, key in enumerate(request.route):
            shares.setdefault(self.topology.node_for(key, ranges), []).append(index)
        replies = [None] * len(request.commands)
        for node, indexes in shares.items():
            share = yield from self._send(node, [request.commands[i] for i in indexes], request)
            for index, reply in zip(indexes, share, strict=True):
                replies[index] = reply
        return replies

    def _send(
        self, node: Node, commands: Sequence[Command], request: Request, load: bool = False
    ) -> Wire[list[Any]]:
        batch, skip, blocks = list(commands), 0, request.blocks
        if request.atomic:
            batch = [("MULTI",), *batch, ("EXEC",)]
        # A transaction must not find out halfway that its script is missing.
        if load or request.atomic:
            shas = {str(command[1]) for command in commands if command[0] == "EVALSHA"}
            batch[:0] = [("SCRIPT", "LOAD", SOURCES[sha]) for sha in shas]
            skip = len(shas)
        wanted = self.address.wait_replicas if request.durable else 0
        if wanted:
            blocks = self.address.wait_timeout
            batch.append(("WAIT", wanted, round(blocks * 1000)))

        replies: list[Any] = yield Send(node, pack(batch), len(batch), blocks)
        if request.atomic and isinstance(results := replies[-2 if wanted else -1], list):
            replies = [*replies[:skip], *results, *replies[len(batch) - bool(wanted) :]]
        for index, reply in enumerate(replies):
            if not isinstance(reply, Exception):
                continue
            if _code(reply) == "NOSCRIPT" and not load:
                return (yield from self._send(node, commands, request, load=True))
            if _code(reply) in _PASSING:
                raise (NotSent if index == skip else redis.ConnectionError)(str(reply))
            replies[index] = _translate(reply)
            if not request.keep_errors or request.atomic or index < skip:
                raise replies[index]
        if wanted and (confirmed := replies.pop()) < wanted:
            raise NotReplicated(
                f"The primary stored the jobs, but only {confirmed} of {wanted} replicas "
                f"confirmed them within {blocks:g} s. A failover now could lose them."
            )
        return replies[skip:] if skip else replies
