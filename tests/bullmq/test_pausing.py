"""No job is lost over a pause, whoever made the queue, pauses it, adds to it and resumes it."""

from itertools import count, product

import pytest

from queuecore import ops
from tests.bullmq.helpers import TIDIERS
from tests.bullmq.versions import ALL
from tests.queuecore.ops.helpers import claim, fill, finish_all
from tests.support import wait_until

NUMBERS = count()
CLIENTS = [(package, {}) for package in ALL]
CLIENTS += [(package, {"skipMetasUpdate": True}) for package in ("bullmq5", "bullmq")]


def add(theirs, flows, producer, name):
    if producer == "add":
        theirs.add(name, {})
    elif producer == "addBulk":
        theirs.addBulk([{"name": name, "data": {}}])
    else:
        flows.add({"name": name, "queueName": theirs.name, "data": {}})


@pytest.mark.parametrize("producer", ["add", "addBulk", "flow"])
@pytest.mark.parametrize(("package", "options"), CLIENTS, ids=str)
def test_no_job_is_lost(peer, connection, package, options, producer):
    bullmq, sides = peer(package), ("ours", "theirs")
    arrivals = [(), sides[:1], sides[1:], sides, sides[::-1]]
    for case in product([None, *sides], sides, arrivals, sides):
        maker, pauser, adders, resumer = case
        queue = connection.queue(f"q{next(NUMBERS)}")
        clients = {"ours": queue, "theirs": bullmq.queue(queue.name, **options)}

        def arrive(side, name, queue=queue, theirs=clients["theirs"]):
            queue.add(name) if side == "ours" else add(theirs, bullmq.flows, producer, name)
            return name

        names = [arrive(maker, f"backlog {n}") for n in range(2 if maker else 0)]
        clients[pauser].pause()
        names += [arrive(side, side) for side in adders]
        assert (claim(queue), queue.counts()["waiting"]) == ([], len(names)), case
        clients[resumer].resume()
        served = finish_all(queue)
        assert sorted(served) == sorted(names), case
        assert served[:2] == names[:2] or not maker, case


@pytest.mark.parametrize("package", ALL)
def test_a_queue_that_only_their_worker_has_opened(peer, queue, package):
    theirs = peer(package).queue("jobs", skipMetasUpdate=True)
    worker = theirs.worker("echo")
    queue.pause()
    fill(queue, 100)
    theirs.add("theirs", {})
    assert worker.ran() == []
    theirs.resume()
    wait_until(lambda: queue.counts()["completed"] == 101)


@pytest.mark.parametrize("rescuer", TIDIERS)
def test_what_the_python_clients_resume_leaves_behind_is_rescued(peer, queue, raw, deck, rescuer):
    """If it has also added a job, version 3 takes only 7,000 jobs out of `paused`."""
    raw.lpush(ops.ref(queue).key("wait"), *range(2, 10_002))
    queue.pause()
    peer("pybullmq3").queue("jobs").add("theirs", {})
    peer("pybullmq3").queue("jobs").resume()
    assert raw.llen(ops.ref(queue).key("paused")) == 3_000
    TIDIERS[rescuer](queue)
    assert sorted(map(int, raw.lrange(ops.ref(queue).key("wait"), 0, -1))) == list(range(1, 10_002))
