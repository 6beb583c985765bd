"""Plays one random sequence on two Redis servers and compares them after every step."""

import random
import time
from collections import Counter
from contextlib import ExitStack, closing

from queuecore import Connection
from tests.bullmq import comparing
from tests.bullmq.differences import differs_on_purpose
from tests.bullmq.engines import REFUSED, Alternating, Ours, Theirs
from tests.bullmq.moves import Moves
from tests.bullmq.stored import Stored
from tests.support.redis_server import RedisServer

BASE = "bull:jobs:"


class Side:
    """An engine on a Redis of its own, so that both sides use the very same keys."""

    def __init__(self, engine, client, began):
        self.engine = engine
        self.client = client
        self.began = began
        self.last_event = "0"
        self.stored = Stored(client, BASE)

    def play(self, message):
        if message["cmd"] == "elapse":
            result = self.client.zadd(BASE + "delayed", {message["jobId"]: message["at"] * 4096})
        else:
            result = self.engine.play(message)
        self.stored = Stored(self.client, BASE)
        return self.describe(message, result)

    def describe(self, message, result):
        """What must be the same on both sides after a step."""
        events = self.client.xrange(BASE + "events", f"({self.last_event}")
        self.last_event = events[-1][0] if events else self.last_event
        return {
            "result": comparing.comparable_result(message["cmd"], result),
            "events": comparing.comparable_events(events, self.began),
            **comparing.comparable_keys(self.stored, self.began),
        }


def wait_for_next_millisecond():
    """Finished jobs are ordered by their time, and "older than now" must mean every job."""
    start = time.time_ns() // 1_000_000
    while time.time_ns() // 1_000_000 == start:
        pass


def duel(node, theme, seed, steps, alternate, skip=differs_on_purpose):
    """Returns how often each command was played and not refused."""
    rng, began = random.Random(f"{theme} {seed}"), time.time() * 1000
    with ExitStack() as stack:
        servers = [stack.enter_context(RedisServer()) for _ in range(2)]
        stack.callback(node.close)
        theirs, mixed_in = (Theirs(node.at(server.url, "bull"), "jobs") for server in servers)
        # Both queues start as BullMQ makes them.
        assert theirs.queue.getVersion() == mixed_in.queue.getVersion()
        ours = Ours(stack.enter_context(closing(Connection(servers[1].url))).queue("jobs"))
        engine = Alternating(random.Random(seed), ours, mixed_in) if alternate else ours
        reference = Side(theirs, stack.enter_context(servers[0].client()), began)
        subject = Side(engine, stack.enter_context(servers[1].client()), began)
        return play_out(reference, subject, Moves(rng, theme), steps, skip)


def play_out(reference, subject, moves, steps, skip):
    played = Counter()
    for number in range(steps):
        while skip(message := moves.next(reference.stored), reference.stored):
            pass
        wait_for_next_millisecond()
        before = reference.stored
        expected, found = reference.play(message), subject.play(message)
        if found != expected:
            keys = comparing.comparable_keys(before, reference.began)
            raise AssertionError(report(number, message, keys, expected, found))
        played[message["cmd"]] += found["result"] != REFUSED
    return played


def report(number, message, before, expected, found):
    lines = [f"Step {number}: {message}"]
    if job := before.get(message.get("jobId")):
        lines.append(f"  the job before: {job}")
    for key in sorted(expected.keys() | found.keys()):
        theirs, ours = expected.get(key), found.get(key)
        if theirs == ours:
            continue
        lines.append(f"{key}:\n  before: {before.get(key)}")
        if isinstance(theirs, dict) and isinstance(ours, dict):
            same = {name for name in theirs if name in ours and theirs[name] == ours[name]}
            theirs, ours = ({n: side[n] for n in side.keys() - same} for side in (theirs, ours))
        lines += [f"  BullMQ: {theirs}", f"  ours:   {ours}"]
    return "\n".join(lines)
