"""Carries an operation's requests to the right server, and resends them while it is away."""

import re
from collections.abc import Sequence
from time import monotonic
from typing import Any, TypeVar

import redis

from queuecore.errors import (
    LoginRefused,
    NotReplicated,
    QueueError,
    RedisFull,
    RedisRefused,
    RedisUnavailable,
    UnsupportedQueue,
)
from queuecore.transport.address import Address, Node
from queuecore.transport.scripts import SOURCES, with_places
from queuecore.transport.steps import Command, Request, Steps, answered_by
from queuecore.transport.topology import Ranges, Topology
from queuecore.transport.wire import Reconnect, Send, Wire, pack

T = TypeVar("T")

# Redis keeps a receipt for ten minutes. Without it, a resent call would run twice.
RESEND_WITHIN = 540
_WITH_SOURCE = {"EVALSHA": "EVAL", "EVALSHA_RO": "EVAL_RO"}
_IN_SCRIPT = re.compile(r" script: (?P<sha>\w{40}), on (?P<line>@user_script:\d+)")
_MOVING = "the queue is being moved to another node"
# Replies from a server that has lost its role or its slot, or that is not ready yet. Each comes
# with its meaning, unless Redis's own words are clear.
_TRANSIENT = {
    **dict.fromkeys(("READONLY", "MASTERDOWN", "UNBLOCKED", "NOREPLICAS", "BUSY", "CLUSTERDOWN")),
    **dict.fromkeys(("MOVED", "ASK", "TRYAGAIN"), _MOVING),
}


class NotSent(redis.ConnectionError):
    """No link could be opened, or the server turned the request away: it did not run."""


class NotSentInTime(NotSent, redis.TimeoutError):
    """No link could be opened, because the server is silent."""


def _code(error: Exception) -> str:
    return getattr(error, "status_code", None) or ""


def _words(error: Exception) -> str:
    """Redis quotes the arguments of a command that it does not know, even those of AUTH."""
    return str(error).partition(" script: ")[0].partition(", with args beginning with")[0]


def _translate(error: Exception) -> QueueError:
    code, text, place = _code(error), _words(error), ""
    if found := _IN_SCRIPT.search(str(error)):
        text = re.sub(r"^user_script:\d+: ", "", text)
        place = with_places(found["sha"], f" (at {found['line']})")
    if code == "OOM":
        return RedisFull()
    if code == "CLASSIC":
        return UnsupportedQueue.named(text.removeprefix("CLASSIC "))
    if code == "MISCONF":
        return RedisUnavailable(f"Redis cannot write to its disk, and refuses changes. {text}")
    if code == "NOPERM" or "can't run this command" in text or "ACL failure" in text:
        return RedisRefused(f"The Redis user lacks a permission: {text}{place}")
    if code == "WRONGTYPE":
        problem = "A key of this queue is of the wrong type: another program wrote it"
        return RedisRefused(f"{problem}{place}.")
    return RedisRefused(f"Redis refused the command: {text}{place}")


def _with_source(command: Command) -> Command:
    """EVAL also caches the script, and needs no right to SCRIPT, which ACL users often lack."""
    name = _WITH_SOURCE.get(str(command[0]))
    return (name, SOURCES[str(command[1])], *command[2:]) if name else command


class Sender:
    def __init__(self, address: Address, retry_for: float) -> None:
        self.address = address
        self.topology = Topology(address)
        self.retry_for = retry_for

    def carry(self, steps: Steps[T]) -> Wire[T]:
        return answered_by(steps, self._deliver)

    def _deliver(self, request: Request) -> Wire[list[Any]]:
        topology, deadline, failures, may_have_run = self.topology, 0.0, 0, False
        started = now = monotonic()
        while True:
            ranges = None
            try:
                known = topology.ranges if now < topology.recheck_at else None
                ranges = known or (yield from topology.learn())
                if type(request.route) is str and not request.everywhere and request.node is None:
                    node = topology.node_for(request.route, ranges)
                    return (yield from self._send(node, request.commands, request))
                return (yield from self._spread(request, ranges))
            except RedisUnavailable as error:
                error.may_have_run |= may_have_run
                raise
            except redis.AuthenticationError as error:
                raise self._unavailable(error, may_have_run) from None
            except redis.RedisError as error:
                turned_away = isinstance(error, NotSent | redis.BusyLoadingError)
                may_have_run |= ranges is not None and not turned_away
                topology.forget()
                # Counted from the first failure: a link that a firewall has silently dropped
                # uses up the whole timeout, and a new one may work at once.
                now = monotonic()
                deadline = deadline or now + self.retry_for
                # An idle link may simply have been closed, so that is always worth one resend.
                is_free = failures == 0 and not isinstance(error, redis.TimeoutError)
                is_too_old = may_have_run and now - started > RESEND_WITHIN and not request.blocks
                if is_too_old or (not is_free and now >= deadline):
                    raise self._unavailable(error, may_have_run) from None
                yield Reconnect(min(0.01 * (2 ** min(failures, 8) - 1), 0.25))
                failures += 1

    def _unavailable(self, cause: Exception, may_have_run: bool) -> RedisUnavailable:
        kind = RedisUnavailable
        if isinstance(cause, redis.AuthenticationError):
            kind, problem = LoginRefused, "refused the user name or password"
            if self.address.kind == "sentinel":
                problem += ". Sentinel's own go in sentinel_username and sentinel_password"
        else:
            is_silent = isinstance(cause, redis.TimeoutError)
            reason = "no reply in time" if is_silent else _words(cause).rstrip(". ")
            problem = f"is not available: {reason}"
        error = kind(f"Redis at {self.address} {problem}.")
        error.may_have_run = may_have_run
        return error

    def _spread(self, request: Request, ranges: Ranges) -> Wire[list[Any]]:
        primaries = sorted(set(ranges[1]))
        if request.node is not None:
            node = primaries[request.node % len(primaries)]
            return (yield from self._send(node, request.commands, request))
        replies: list[Any] = []
        if request.everywhere:
            for node in primaries:
                replies.append((yield from self._send(node, request.commands, request)))
            return replies
        if len(primaries) == 1:
            return (yield from self._send(primaries[0], request.commands, request))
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
        batch, blocks = list(commands), request.blocks
        # A transaction must not find out halfway that its script is missing.
        if load or request.atomic:
            batch = [_with_source(command) for command in batch]
        if request.atomic:
            batch = [("MULTI",), *batch, ("EXEC",)]
        wanted = self.address.wait_replicas if request.durable else 0
        if wanted:
            blocks = self.address.wait_timeout
            batch.append(("WAIT", wanted, round(blocks * 1000)))

        replies: list[Any] = yield Send(node, pack(batch), len(batch), blocks, bool(request.blocks))
        confirmed = replies.pop() if wanted else 0
        is_aborted = request.atomic and not isinstance(replies[-1], list)
        if request.atomic and not is_aborted:
            replies = replies[-1]
        for index, reply in enumerate(replies):
            if not isinstance(reply, Exception):
                continue
            code = _code(reply)
            if code == "NOSCRIPT" and not load:
                return (yield from self._send(node, commands, request, load=True))
            if code in _TRANSIENT:
                kind = NotSent if index == 0 or is_aborted else redis.ConnectionError
                raise kind(_TRANSIENT[code] or str(reply))
            replies[index] = _translate(reply)
            if not request.keep_errors or request.atomic:
                raise replies[index]
        if wanted:
            self._check_confirmed(confirmed)
        return replies

    def _check_confirmed(self, confirmed: int | Exception) -> None:
        wanted = self.address.wait_replicas
        if isinstance(confirmed, Exception):
            if _code(confirmed) in _TRANSIENT:
                # It is no longer the primary. The new one has the receipt, or lacks the jobs.
                raise redis.ConnectionError(str(confirmed))
            doubt = f"it refused to wait for replicas: {_words(confirmed)}"
        elif confirmed < wanted:
            seconds = self.address.wait_timeout
            doubt = f"only {confirmed} of {wanted} replicas confirmed them within {seconds:g} s"
        else:
            return
        # A primary without its replicas may be one that has been replaced.
        self.topology.forget()
        raise NotReplicated(
            f"The primary stored the jobs, but {doubt}. A failover now could lose them."
        )
