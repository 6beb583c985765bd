"""Duels with every client that people run, and each kind of producer that it has.

Clients differ in the fields and events that they store, so these duels compare what a user sees:
which job a worker gets, and each job's state, place, data, attempts and outcome. One side is the
client alone. On the other, it adds the jobs, and it or our engine takes each other step.

For a longer search: QUEUEDECK_TEST_SEEDS=50 pytest tests/bullmq/test_peer_duels.py
"""

import json
import os
import random
import time
from contextlib import ExitStack, closing
from functools import partial

import pytest

from queuecore import Connection
from tests.bullmq.differences import any_has, differs_on_purpose
from tests.bullmq.duel import Side, play_out
from tests.bullmq.engines import REFUSED, Alternating, Ours, Theirs
from tests.bullmq.moves import FAILURE_FLAGS, STATES, Moves
from tests.bullmq.versions import ALL, NEW_NODE, PYTHON, VERSION_6
from tests.support.redis_server import RedisServer

SEEDS = range(int(os.environ.get("QUEUEDECK_TEST_SEEDS", "1")))
STEPS = 100
PRODUCERS = {
    "Queue": {"add": 14},
    "addBulk": {"add_bulk": 6},
    "FlowProducer": {"add_flow": 3},
    "worker only": {"add": 10, "add_bulk": 2},
    "skipMetasUpdate": {"add": 10, "add_bulk": 2},
}
OTHER_STEPS = {"claim": 16, "finish": 16, "change_one": 8, "change_many": 1, "elapse": 3}
OTHER_STEPS |= {"pause": 5, "edit": 3, "cancel": 3}
RIVALS = [
    (package, producer)
    for package in ALL
    for producer in PRODUCERS
    if producer != "skipMetasUpdate" or package in NEW_NODE
]


class PeerMoves(Moves):
    def __init__(self, rng, producer):
        super().__init__(rng, "pausing")
        self.weights = PRODUCERS[producer] | OTHER_STEPS

    def options(self):
        options = super().options()
        if ":" in options.get("jobId", ""):
            del options["jobId"]
        return options

    def _flow_node(self, depth):
        """Without the failure flags, whose meaning has changed between the versions."""
        node = super()._flow_node(depth)
        return node | {"opts": {k: v for k, v in node["opts"].items() if k not in FAILURE_FLAGS}}

    def edit(self):
        return {"cmd": "updateData", "jobId": self.job_in(), "data": self.data()}

    def cancel(self):
        """BullMQ has no cancel. To its workers, ours must be as good as a removal."""
        ids = self.stored.ids("waiting", "prioritized", "delayed")
        alone = [i for i in ids if i.isdecimal()]  # No flow has it, and no add will reuse its id.
        return alone and {"cmd": "cancel", "jobId": self.one(*sorted(alone))}


class Mixed(Alternating):
    def __init__(self, rng, ours, theirs, producer):
        super().__init__(rng, ours, theirs)
        self.ours, self.theirs, self.is_worker_only = ours, theirs, producer == "worker only"

    def play(self, message):
        name = message["cmd"]
        if name == "cancel" or (self.is_worker_only and name not in ("claim", "complete", "fail")):
            return self.ours.play(message)
        return self.theirs.play(message) if name.startswith("add") else super().play(message)


class Outwardly(Side):
    def describe(self, message, result):
        stored = self.stored
        seen = {state: stored.ids(state) for state in STATES}
        seen["waiting-children"] = sorted(stored.ids("waiting-children"))
        for job_id in [job_id for ids in seen.values() for job_id in ids]:
            job = stored.jobs[job_id]
            seen[job_id] = {
                "name": job["name"],
                "data": json.loads(job["data"]),
                "priority": job["priority"],
                "attempts": job.get("atm", "0"),
                # The Python client 2 encodes it twice when a job is completed by hand.
                "result": "returnvalue" in job,
                "failed": bool(job.get("failedReason")),
            }
        if message["cmd"] == "claim":
            result = result and (result["id"], result["data"])
        elif result != REFUSED:
            result = None
        return seen | {"result": result, "paused": "paused" in stored.keys.get("meta", ())}


def differs_from(package, producer, message, stored):
    """Where the clients differ from one another, we follow BullMQ 6 for Node."""
    name, text = message["cmd"], json.dumps(message)
    states_no_version = package == "pybullmq3" or producer in ("worker only", "skipMetasUpdate")
    if "paused" in stored.keys.get("meta", ()):
        if name == "clean" and package not in VERSION_6:  # It does not look in `paused`.
            return True
        # Our arrivals then join `paused` and theirs `wait`, so only those of one side keep order.
        keeps_order = name in ("resume", "updateData", "cancel") or "add" in name
        keeps_order |= name == "removeJob" and producer != "FlowProducer"
        if package in VERSION_6 and states_no_version and (not keeps_order or "lifo" in text):
            return True
    match name:
        case "changeDelay" if package in PYTHON:  # They have no such call.
            return True
        case "changePriority" if package == "pybullmq2":  # It always throws.
            return True
        case "changePriority" if package == "bullmq5.7":
            return message["lifo"] or not message["priority"]
        case "clean" if package in PYTHON and message["state"] == "waiting":  # It does nothing.
            return True
        case "retryJob" | "retryJobs" if package != "bullmq":
            one = stored.jobs.keys() & {message.get("jobId")}
            ids = one if name == "retryJob" else stored.ids(message["opts"]["state"])
            if any(stored.opts(i).get("lifo") for i in ids):
                return True
            if any_has(stored, ids, "priority", "parentKey"):
                return True
    # Completing a job by hand, that client takes `removeOnFail` for `removeOnComplete`.
    return (package == "pybullmq2" and "removeOn" in text) or differs_on_purpose(message, stored)


@pytest.fixture(scope="module")
def servers():
    with RedisServer() as first, RedisServer() as second:
        yield first, second


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("package", "producer"), RIVALS)
def test_against(peer, servers, package, producer, seed):
    rng, began = random.Random(f"{package} {producer} {seed}"), time.time() * 1000
    options = {"skipMetasUpdate": True} if producer == "skipMetasUpdate" else {}
    with ExitStack() as stack:
        clients = [stack.enter_context(server.client()) for server in servers]
        for client in clients:
            client.flushall()
        alone, mixed_in = (
            Theirs(peer(package).at(server.url, "bull"), "jobs", **options) for server in servers
        )
        ours = Ours(stack.enter_context(closing(Connection(servers[1].url))).queue("jobs"))
        reference = Outwardly(alone, clients[0], began)
        subject = Outwardly(Mixed(rng, ours, mixed_in, producer), clients[1], began)
        moves = PeerMoves(rng, producer)
        played = play_out(
            reference, subject, moves, STEPS, partial(differs_from, package, producer)
        )
    assert played["claim"] and played["complete"] + played["fail"]
